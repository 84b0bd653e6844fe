"""`handful evaluate`: on episodes, against a fixed support set, or on that set alone."""

import json
import logging
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from handful.cli.flags import datasets_of, examples_of
from handful.cli.predictors import model_from, predictor_from
from handful.cli.reporting import report_file, show_estimate
from handful.core.choices import Mode
from handful.core.errors import HandfulError
from handful.methods.validation.intervals import wilson
from handful.sorting.images.items import file_item
from handful.sorting.learning.base_classes import image_side
from handful.sorting.learning.episodes import answer_tasks
from handful.sorting.reports.estimate import format_recall
from handful.sorting.reports.evaluation_page import MARK, Confusion, Mistake, render
from handful_data.datasets import Dataset
from handful_data.images.reading import resize_smooth
from handful_data.sampler import TaskSampler, TaskShape
from handful_data.splits import unseen_classes
from handful_data.tables.label_table import UNKNOWN
from handful_ingestion.driver.model_folder import read_model_record
from handful_scoring.metrics import TaskResult, estimate

log = logging.getLogger(__name__)


def main(arguments: Namespace) -> None:
    fixed = arguments.support or arguments.predictor
    if fixed and (arguments.ways or arguments.shots or arguments.queries or arguments.episodes):
        raise HandfulError(
            "--ways, --shots, --queries and --episodes shape episodes, and against a fixed support "
            "set there are none."
        )
    if not (arguments.data or fixed):
        raise HandfulError("Name the datasets to score on, or pass --support for an estimate.")
    if not arguments.data:
        _estimate(arguments)
        return
    datasets, confusion = datasets_of(arguments), Confusion()
    with report_file(arguments, MARK) as page:
        scores = (_against_support if fixed else _on_episodes)(arguments, datasets, confusion)
        over = f"{confusion.counts.total()} images" if fixed else f"{scores['episodes']} episodes"
        headline = f"{scores['accuracy']:.2%} ± {scores['ci95']:.2%}"
        if fixed:  # Near 100%, the interval of a few images is far from symmetric.
            low, high = wilson(scores["accuracy"], confusion.counts.total())
            headline = f"{scores['accuracy']:.2%} ({low:.2%} to {high:.2%})"
        if page:
            lead = f"Accuracy and its 95% interval over {over}."
            page.write_text(render(headline, lead, confusion), "utf-8", "backslashreplace")
    if arguments.json:
        print(json.dumps(scores | {"recall": confusion.recall}))
        return
    print(f"Accuracy: {headline} over {over}")
    print(f"Normalized accuracy: {scores['normalized_accuracy']:.2%}")
    print("\n".join(format_recall(confusion.recall)))


def _estimate(arguments: Namespace) -> None:
    if arguments.mode not in (None, "auto", "independent"):
        raise HandfulError("An estimate is for images that are judged alone: leave out --mode.")
    with report_file(arguments, MARK) as page:
        examples = examples_of(arguments)
        show_estimate(predictor_from(arguments, examples), examples[0], arguments, page)


def _on_episodes(
    arguments: Namespace, datasets: Sequence[Dataset], confusion: Confusion
) -> dict[str, Any]:
    model = model_from(arguments)
    record = read_model_record(arguments.model) if arguments.model else {}
    trained_on = (record | model.history).get("datasets", [])
    sets = [unseen_classes(dataset, trained_on) for dataset in datasets]
    shape = TaskShape(arguments.ways or (5, 5), arguments.shots or (1, 1), arguments.queries or 19)
    sampler = TaskSampler("test", sets, shape, image_side(sets), resize_smooth)
    sampler.warn_of_small_classes()
    by_name = {dataset.name: dataset for dataset in datasets}
    several = sum(bool(classes.names) for classes in sets) > 1
    names = [f"{s.dataset.name}: {name}" if several else name for s in sets for name in s.names]
    tasks, results = sampler.take(arguments.episodes or 600, arguments.seed), []
    mode: Mode = "independent" if arguments.mode in (None, "auto") else arguments.mode
    for task, rows in answer_tasks(model, tasks, mode):
        truth, answers = task.query_labels, rows.argmax(axis=1)
        results.append(TaskResult(task.dataset, task.ways, task.shots, truth, answers))
        named = [names[class_id] for class_id in task.class_ids]
        pairs = [(named[t], named[a]) for t, a in np.stack([truth, answers], axis=1).tolist()]
        confusion.counts.update(pairs)
        for place in np.flatnonzero(truth != answers).tolist() if arguments.report else ():
            dataset, file = by_name[task.dataset], task.files[place - len(truth)]
            item = replace(file_item(dataset.files, file), decoding=dataset.decoding)
            confusion.add_mistake(Mistake(item, *pairs[place], rows[place].max()))
    accuracy = estimate([result.accuracy for result in results])
    return {
        "accuracy": accuracy.mean,
        "normalized_accuracy": estimate([result.normalized_accuracy for result in results]).mean,
        "ci95": accuracy.ci95,
        "episodes": accuracy.count,
    }


def _against_support(
    arguments: Namespace, datasets: Sequence[Dataset], confusion: Confusion
) -> dict[str, Any]:
    predictor = predictor_from(arguments)
    known = set(map(str, predictor.classes_))
    foreign = sorted({name for dataset in datasets for name in dataset.classes} - known)
    if predictor.normal is not None:  # Its right answer for any other class is unknown.
        known.add(UNKNOWN)
    elif foreign:
        log.warning("Left out, since the support set lacks them: %s", ", ".join(foreign))
    queries = [
        (
            replace(file_item(dataset.files, file), decoding=predictor._support.decoding),
            name if name in known else UNKNOWN,
        )
        for dataset in datasets
        for name, files in dataset.classes.items()
        for file in (files if name in known or predictor.normal is not None else ())
    ]
    examples = 0
    answers = predictor.explain([item for item, _ in queries])
    for (item, truth), answer in zip(queries, answers, strict=True):
        examples += answer.is_example
        if answer.error is None:
            confusion.counts[truth, str(answer.label)] += 1
            if truth != str(answer.label):
                confusion.add_mistake(Mistake(item, truth, str(answer.label), answer.confidence))
    if examples:
        log.warning("%d of the images are in the support set, which flatters the score.", examples)
    if not (total := confusion.counts.total()):
        raise HandfulError("The data has no readable image of a class in the support set.")
    right, chance = sum(confusion.counts[name, name] for name in confusion.totals), 1 / len(known)
    interval = wilson(right / total, total)
    return {
        "accuracy": right / total,
        "normalized_accuracy": (fmean(confusion.recall.values()) - chance) / (1 - chance),
        "ci95": max(abs(end - right / total) for end in interval),
        "episodes": 1,
    }
