"""`handful predict`: labels images, and writes a table, sorted folders, counts or a report."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from handful.api.predictor import Predictor
from handful.cli.flags import decoding_of, examples_of, means_of, places
from handful.cli.predictors import class_named, predictor_from
from handful.cli.reporting import report_file
from handful.core.errors import HandfulError
from handful.core.files import locked
from handful.sorting.boxes.regions import Regions
from handful.sorting.boxes.writing_back import LISTED, region_writer
from handful.sorting.cluster.means import Means
from handful.sorting.images.items import Item, items_of
from handful.sorting.outputs import new_table
from handful.sorting.pile.sorted_folders import check_destination
from handful.sorting.pile.strangers import warnings_about
from handful.sorting.predictor.answers import Prediction, Question
from handful.sorting.predictor.storage import check_predictor_folder
from handful.sorting.reports.estimate import estimate_as_json
from handful.sorting.reports.gallery import MARK, count_table
from handful.sorting.review import Review
from handful.sorting.students.route import Route, agreement_of, route_for
from handful_data.tables.label_table import ANSWER_COLUMNS, FAMILIARITY, UNKNOWN
from handful_data.tables.sheets import write_rows

_MOST_NEAREST = 10_000  # Each is a column, and spreadsheets have few more.
_ADVICE = "With --cascade, a quick student would answer the easy images."
_ANSWERED_BY = "predictor", "student"


def main(arguments: Namespace) -> None:
    _check(arguments)
    # It finds a wrong path before any work.
    pile = list(items_of(places(arguments, arguments.images)))
    if arguments.regions:
        _classify_regions(arguments, pile)
        return
    with ExitStack() as stack:
        stream: TextIO | None = None
        if pile and arguments.out:
            table = new_table(arguments.out, ANSWER_COLUMNS, "predictions", keep=True)
            stream = stack.enter_context(table)
        page = stack.enter_context(report_file(arguments, MARK))
        means = stack.enter_context(_means(arguments))
        predictor = _saved(arguments, pile, means) if arguments.save else predictor_from(arguments)
        question = _question(predictor, arguments)
        if not _reviews(arguments):
            if pile:
                answerer, question = predictor._answerer.asked(question)
                route = route_for(answerer, pile, question, means, _agreement(arguments))
                _stream(route, pile, question, stream or sys.stdout)
            return
        demands = arguments.accept, _may_miss(predictor, arguments.may_miss or ())
        review = Review(predictor._answerer, pile, question, *demands, means, _agreement(arguments))
        means.progress.close()
        _show(review, question, arguments, stream, page)
    if arguments.into:  # Last, so that a full disk does not cost the table too.
        review.sort_into(arguments.into, link=arguments.link)
        print(f"Sorted the images into {arguments.into}.", file=sys.stderr)


def _classify_regions(arguments: Namespace, frames: Sequence[Item]) -> None:
    for flag in ("into", "accept", "may_miss", "nearest", "json", "boxes"):
        if getattr(arguments, flag):
            raise HandfulError(f"--{flag.replace('_', '-')} does not go with --regions.")
    regions = Regions(places(arguments, [arguments.regions])[0], frames, decoding_of(arguments))
    with (
        region_writer(arguments.out, regions) as write,
        report_file(arguments, MARK) as page,
        _means(arguments) as means,
    ):
        pile, (images, labels) = regions.pile, examples_of(arguments)
        examples = regions.cut_out(images), labels
        if arguments.save:
            predictor = _saved(arguments, pile, means, examples)
        else:
            predictor = predictor_from(arguments, examples)
        answerer, question = predictor._answerer.asked(_question(predictor, arguments))
        if page or arguments.counts:
            review = Review(answerer, pile, question, None, None, means, _agreement(arguments))
            means.progress.close()
            _show(review, question, arguments, None, page, has_rows=False)
            route = review._route
        else:
            route = route_for(answerer, pile, question, means, _agreement(arguments))
        if arguments.out or not arguments.counts:
            listing = question._replace(top=max(question.top, LISTED))
            answers = regions.answered(route, listing)
            means.progress.close()
            write(answers, predictor.classes_.tolist(), question.top)
            familiarity = [own.familiarity for own in answers.values() if not own.is_example]
            is_said = answerer.novelty or page or arguments.counts
            for warning in () if is_said else warnings_about(np.array(familiarity)):
                print(warning, file=sys.stderr)


def _agreement(arguments: Namespace) -> float | None:
    return agreement_of(arguments.cascade, arguments.agreement)


def _means(arguments: Namespace) -> AbstractContextManager[Means]:
    """Rows that stream to a terminal show their own progress."""
    is_streamed = not (arguments.out or arguments.regions or _reviews(arguments))
    is_shown = is_streamed and sys.stdout.isatty()
    return means_of(arguments, "" if _agreement(arguments) else _ADVICE, not is_shown)


def _reviews(arguments: Namespace) -> bool:
    """Whether it needs the whole pile's answers at once."""
    flags = "into", "counts", "accept", "may_miss", "report", "json"
    return any(getattr(arguments, flag) for flag in flags)


def _check(arguments: Namespace) -> None:
    has_pile = arguments.images or arguments.regions
    if not has_pile and (_reviews(arguments) or not arguments.save):
        raise HandfulError("Name the images to label, or pass --save to keep the predictor.")
    if arguments.nearest > _MOST_NEAREST:
        raise HandfulError(f"--nearest is at most {_MOST_NEAREST}, not {arguments.nearest}.")
    if arguments.link and not arguments.into:
        raise HandfulError("--link needs --into, the folder for the links.")
    if arguments.classes and not arguments.support and (arguments.counts or arguments.accept):
        raise HandfulError("--counts and --accept need some examples, and not only --classes.")
    if arguments.save:
        check_predictor_folder(arguments.save)
    out, support = arguments.out, arguments.support
    for flag, path in (("--out", out), ("--report", arguments.report)):
        if has_pile and path and support and path.resolve() == support.resolve():
            raise HandfulError(f"{path} is the support table itself. Choose another {flag}.")
    if out and arguments.report and out.resolve() == arguments.report.resolve():
        raise HandfulError(f"--out and --report both name {out}. Choose another for one of them.")
    if arguments.into:
        folders = [support] if support and support.is_dir() else []
        check_destination(arguments.into, [*arguments.images, *folders])


def _saved(
    arguments: Namespace,
    pile: Sequence[Item],
    means: Means,
    examples: tuple[list[Item], list[Any]] | None = None,
) -> Predictor:
    """Commands that add to one predictor take turns, so that each starts from the last's result."""
    with locked(arguments.save) if arguments.save.is_dir() else nullcontext():
        predictor = predictor_from(arguments, examples)
        means.progress.expect(len(pile))
        predictor._answerer = predictor._answerer.for_pile(pile, means)
        predictor.save(arguments.save)
    print(f"Saved the predictor to {arguments.save}.", file=sys.stderr)
    return predictor


def _question(predictor: Predictor, arguments: Namespace) -> Question:
    rejecting = arguments.unknown or arguments.min_familiarity is not None
    rejecting |= predictor.normal is not None
    return Question(
        top=min(arguments.top, len(predictor.classes_)),
        nearest=arguments.nearest,
        unknown=UNKNOWN if rejecting or predictor._answerer.has_no_class else None,
        min_familiarity=arguments.min_familiarity if rejecting else 0,
    )


def _may_miss(predictor: Predictor, pairs: Iterable[Sequence[str]]) -> dict[Any, float]:
    try:
        return {class_named(predictor, name): float(share) for name, share in pairs}
    except ValueError as error:
        raise HandfulError("--may-miss takes a class and a share, such as: faulty 0.05") from error


def _stream(route: Route, pile: Sequence[Item], question: Question, out: TextIO) -> None:
    """Write each row as soon as it is known."""
    familiarity = list[float]()

    def noted(answer: Prediction) -> Prediction:
        familiarity.extend([answer.familiarity] * (answer.error is None and not answer.is_example))
        return answer

    _write_table(map(noted, route.explain(pile, question)), question, route, out)
    for warning in () if route.answerer.novelty else warnings_about(np.array(familiarity)):
        print(warning, file=sys.stderr)


def _show(
    review: Review,
    question: Question,
    arguments: Namespace,
    out: TextIO | None,
    page: Path | None,
    has_rows: bool = True,
) -> None:
    for warning in review.estimate.warnings:
        print(warning, file=sys.stderr, flush=True)
    marks = arguments.accept or arguments.may_miss
    # Someone who asked for folders or a page has no use for a terminal full of rows.
    if has_rows and out is None and not (arguments.json or arguments.counts):
        out = sys.stdout if marks or not sys.stdout.isatty() else None
    if out is not None:
        accepted = review.accepted.tolist() if marks else None
        _write_table(review.predictions, question, review._route, out, accepted)
    if page:
        page.write_text(review._page(), "utf-8", "backslashreplace")
    if arguments.json:
        print(json.dumps(_as_json(review, question, arguments.counts)))
    elif arguments.counts:
        print(counts := count_table(review.counts, review.estimate), flush=True)
        print(counts.note, file=sys.stderr)
    print(review._findings, file=sys.stderr)


def _write_table(
    answers: Iterable[Prediction],
    question: Question,
    route: Route,
    stream: TextIO,
    accepted: Sequence[bool] | None = None,
) -> None:
    columns = [*ANSWER_COLUMNS] + [FAMILIARITY] * (question.unknown is not None)
    columns += ["novelty"] * bool(route.answerer.novelty) + ["answered_by"] * bool(route.cascade)
    columns += [f"{key}_{n + 1}" for n in range(question.top) for key in ("label", "confidence")]
    columns += [f"nearest_{n + 1}" for n in range(question.nearest)]
    write_rows(stream, [columns + ["accepted"] * (accepted is not None)])
    total = unreadable = 0
    for total, answer in enumerate(answers, 1):
        cells = _cells(answer, question, bool(route.cascade))
        cells += [""] * (len(columns) - len(cells))
        write_rows(stream, [cells + (["yes" if accepted[total - 1] else "no"] if accepted else [])])
        unreadable += answer.error is not None
    route.means.progress.close()
    if unreadable:
        text = f"{unreadable} of {total} images were unreadable, and have no label."
        print(text, file=sys.stderr)


def _cells(answer: Prediction, question: Question, has_cascade: bool) -> list[str]:
    if answer.error is not None:
        return [answer.image]
    cells = [answer.image, answer.label, f"{answer.confidence:.4f}"]
    cells += [f"{answer.familiarity:.4f}"] * (question.unknown is not None)
    cells += [f"{answer.novelty:.4f}"] * (not math.isnan(answer.novelty))
    cells += [_ANSWERED_BY[answer.by_student]] * has_cascade
    for label, probability in answer.top:
        cells += [label, f"{probability:.4f}"]
    return cells + list(answer.nearest[: question.nearest])


def _as_json(review: Review, question: Question, with_counts: bool) -> dict[str, Any]:
    def number(value: float) -> float | None:
        return None if math.isnan(value) else value

    def row(answer: Prediction, accepted: bool) -> dict[str, Any]:
        top = [{"label": label, "confidence": chance} for label, chance in answer.top]
        lists = {"top": top, "nearest": answer.nearest[: question.nearest]}
        return {
            "path": answer.image,
            "label": answer.label,
            "confidence": number(answer.confidence),
            "familiarity": number(answer.familiarity),
            "accepted": accepted,
            "error": answer.error,
            **({"novelty": number(answer.novelty)} if review._answerer.novelty else {}),
            **({"answered_by": _ANSWERED_BY[answer.by_student]} if review._route.cascade else {}),
        } | {key: own for key, own in lists.items() if getattr(question, key)}

    rows = list(map(row, review.predictions, review.accepted.tolist()))
    accepted, readable = int(review.accepted.sum()), sum(one["error"] is None for one in rows)
    result = {"images": rows, "accepted": accepted, "to_check": readable - accepted}
    result |= {"warnings": review.estimate.warnings, "estimate": estimate_as_json(review.estimate)}
    result["more_checks"] = review.more_checks
    if with_counts:
        result["counts"] = [{"label": c, **asdict(count)} for c, count in review.counts.items()]
    return result
