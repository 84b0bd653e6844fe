"""The commands and their flags."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from handful.core.choices import BACKENDS, LOOKS, MODES, PRECISIONS, PREDICTOR_MODES
from handful.core.version import __version__
from handful_ingestion import options

_IMAGES, _DATA = "files, folders or zips", "dataset folders or zips"
_SUPPORT, _CACHE = "labelled examples: a folder, zip or table", "the feature cache's folder"


def _span(text: str) -> tuple[int, int]:
    low, dash, high = text.partition("-")
    try:
        bounds = int(low), int(high if dash else low)
    except ValueError:
        bounds = 0, 0
    if not 1 <= bounds[0] <= bounds[1]:
        raise argparse.ArgumentTypeError(f"expected a count or a range such as 2-20, not {text}")
    return bounds


def _ways(text: str) -> tuple[int, int]:
    if _span(text)[0] < 2:
        raise argparse.ArgumentTypeError("a task has at least 2 ways")
    return _span(text)


def _page(text: str) -> int | str:
    return text if text == "max" else options.count(text)


def _share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number between 0 and 1, not {text}")
    return float(text)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, not {text}")
    return int(text)


class _Flags:
    """Adds arguments to a command, or to one of its groups."""

    def __init__(self, parser: Any) -> None:
        self.parser, self.add = parser, parser.add_argument

    def path(self, name: str, kind: str | None, what: str, **more: Any) -> None:
        self.add(name, type=Path, metavar=kind, help=what, **more)

    def switch(self, name: str, what: str) -> None:
        self.add(name, action="store_true", help=what)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="handful", description="Recognise new image classes from a handful of examples."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(module: str, summary: str, *shared: Callable[[_Flags], None]) -> _Flags:
        name = module.rpartition(".")[2]
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(module=module)
        for add in shared:
            add(_Flags(own))
        return _Flags(own)

    _add_pile_commands(command)
    _add_meta_commands(command)
    check = command("check", "Audit datasets: counts, unreadable files and duplicates.", _reading)
    check.path("data", None, _DATA, nargs="+")
    check.switch("--json", "print every finding as JSON")
    command("doctor", "Show the libraries, weights and devices, and check each device.")
    return parser


def _add_pile_commands(command: Callable[..., _Flags]) -> None:
    summary = "Label images after a few labelled examples."
    predict = command("pile.predict", summary, _predictor, _marks, _mode, _classes, _backend)
    predict.path("images", None, _IMAGES, nargs="*")
    predict.path("--regions", "FILE", "a detector's boxes: classify each, and not whole images")
    predict.path("--out", "CSV", "or with --regions, JSON (default: standard output)")
    predict.path("--save", "DIR", "keep the predictor here")
    predict.switch("--unknown", "say so if no class fits")
    turned = "of the classes' own images that may be called unknown: false alarms (default: 0.1)"
    predict.add("--min-familiarity", type=_share, metavar="SHARE", help=turned)
    for flag, what in (("--top", "likeliest classes"), ("--nearest", "most similar examples")):
        predict.add(flag, type=options.count, default=0, metavar="K", help=f"list the {what}")
    pile = _Flags(predict.parser.add_argument_group("the whole pile"))
    pile.path("--into", "DIR", "copy the images, a folder a class")
    pile.switch("--link", "with --into: link instead of copying")
    pile.switch("--counts", "print each class's corrected share")
    accepted = "mark answers to accept unseen, of which this share is right (default: 0.95)"
    pile.add("--accept", type=_share, metavar="PRECISION", help=accepted)
    missed = "accept at most this share of a class as something else"
    pile.add("--may-miss", action="append", nargs=2, metavar=("CLASS", "SHARE"), help=missed)
    pile.switch("--cascade", "go faster: a quick student answers what it is sure of")
    kept = "a cascade in which this share of each class keeps its answer (default: 0.9)"
    pile.add("--agreement", type=_share, metavar="SHARE", help=kept)
    _outputs(pile, "the answers and counts", "a page of galleries")

    summary = "Find and count things in frames, after a few marked ones."
    find = command("pile.find", summary, _model, _backend)
    find.path("images", None, _IMAGES, nargs="*")
    find.path("--boxes", "FILE", "frames in which everything of interest is marked")
    find.path("--predictor", "DIR", "from `find --save` or `tune --boxes`")
    find.path("--save", "DIR", "keep the finder here")
    find.path("--out", "FILE", "a row for each thing: CSV, COCO's .json, or a folder for YOLO")
    find.path("--counts", "CSV", "write each frame's counts")
    find.path("--report", "HTML", "write a page that draws the finds")

    summary = "Label a pile on a page in your browser, helped by guesses."
    label = command("pile.label", summary, _predictor, _training, _backend)
    label.path("images", None, _IMAGES, nargs="+")
    label.path("--labels", "CSV", "default: labels.csv", default="labels.csv")
    label.add("--port", type=_port, default=0, help="default: any free one")
    label.add("--no-browser", dest="browser", action="store_false", help="only print the address")

    summary = "List the images most worth labelling next."
    suggest = command("pile.suggest", summary, _predictor, _marks, _classes, _seed)
    suggest.path("images", None, _IMAGES, nargs="+")
    amount = _Flags(suggest.parser.add_mutually_exclusive_group())
    amount.add("--count", type=options.count, default=20, help="default: 20")
    checks = "draw this many at random instead, whose labels check the answers"
    amount.add("--audit", type=options.count, metavar="N", help=checks)
    added = "if it is the --support table, rows are added to it (default: standard output)"
    suggest.path("--out", "CSV", added)

    summary = "Fine-tune on your own few examples and save the predictor."
    tune = command("pile.tune", summary, _run, _allow, _look)
    tune.path("support", None, _SUPPORT, nargs="?")
    tune.path("--boxes", "FILE", "marks on the examples; alone, the frames of a finder to tune")
    tune.path("--out", None, "the predictor's folder", required=True)
    tune.path("--unlabelled", "IMAGES", "learn from these too", nargs="+", default=[])
    tune.path("--model", None, "start from this one, from `handful fit`")
    _outputs(tune, "the estimate", "the estimate as a page")

    summary = "Teach one small, quick student to do what a predictor or a model does."
    distil = command("pile.distil", summary, _run, _allow, _cache)
    distil.path("teacher", None, "a predictor's folder, or a model's")
    distil.path("images", None, f"a pile of {_IMAGES}, or a model's base classes", nargs="+")
    distil.path("--out", None, "the student's folder", required=True)

    summary = "Change a saved predictor's examples and classes, or list them."
    edit = command("pile.edit", summary, _allow)
    edit.path("predictor", None, "the predictor's folder")
    for flag, action, count, name, what in (
        ("--relabel", "append", 2, ("IMAGE", "CLASS"), "give an example another class"),
        ("--remove", "extend", "+", "IMAGE", "forget these examples"),
        ("--remove-class", "extend", "+", "CLASS", "forget these classes"),
        ("--rename", "append", 2, ("OLD", "NEW"), "rename a class, or merge it into another"),
    ):
        edit.add(flag, action=action, nargs=count, metavar=name, default=[], help=what)

    export = command("pile.export", "Write a predictor as one ONNX file.", _predictor, _marks)
    export.path("--out", "ONNX", "the file", required=True)
    export.switch("--fallback", "if the winner cannot be, export the next best")
    alarms = "beside a normal class, the share of false alarms (default: 0.1)"
    export.add("--min-familiarity", type=_share, metavar="SHARE", help=alarms)

    summary = "Write images' features, for your own analysis."
    embed = command("pile.embed", summary, _model, _backend)
    embed.path("images", None, _IMAGES, nargs="+")
    embed.path("--out", "NPZ", "the file", required=True)

    cache = command("pile.cache", "Show where the feature cache is, and its size.")
    cache.path("--cache", "DIR", _CACHE)
    cache.switch("--clear", "empty it")


def _add_meta_commands(command: Callable[..., _Flags]) -> None:
    fit = command("meta.fit", "Meta-train on base classes and save the model.", _run, _leaderboard)
    fit.path("data", None, _DATA, nargs="+")
    fit.path("--out", None, "the model's folder", required=True)

    summary = "Score a model on episodes, or against a fixed support set."
    evaluate = command("meta.evaluate", summary, _predictor, _marks, _mode, _seed)
    evaluate.path("data", None, f"{_DATA} (none: estimate from --support)", nargs="*")
    _outputs(evaluate, "the scores", "a page of mistakes")
    evaluate.add("--ways", type=_ways, help="5, or a range such as 2-20")
    evaluate.add("--shots", type=_span, help="1, or a range such as 1-20")
    evaluate.add("--queries", type=options.count, help="a class (default: 19)")
    evaluate.add("--episodes", type=options.count, help="default: 600")

    summary = "Show a model's candidates, and why the winner won."
    leaderboard = command("meta.leaderboard", summary, _leaderboard)
    leaderboard.path("model", None, "its folder")
    leaderboard.add("--mode", choices=MODES, help="how queries are judged")

    summary = "Meta-train a submission and score it, as a competition does."
    run = command("meta.run", summary, _training)
    run.add("--data", "--meta_dataset_dir", type=Path, nargs="+", help=f"{_DATA}, or built in")
    names = "--submission", "--code_dir", "--submission_dir"
    run.add(*names, type=Path, metavar="DIR", help="a folder with model.py (default: Handful)")
    run.path("--out", None, "default: runs/latest")
    options.add_ingestion(theirs := options.add_shared(run.parser))
    options.add_scoring(theirs)
    options.add_switch(theirs, "open_browser")
    theirs.add_argument("--gin_config_path", metavar="FILE")

    summary = "Zip the submission, or a program that hosts a competition."
    bundle = command("meta.bundle", summary, _training)
    parts = ["submission", "ingestion", "scoring"]
    bundle.add("part", nargs="?", choices=parts, default=parts[0])
    bundle.path("--out", None, "the zip (default: <part>.zip)")
    inside = "include the pretrained weights in a submission (default: yes)"
    bundle.add("--weights", action=argparse.BooleanOptionalAction, help=inside)
    bundle.add("--protocol", choices=["2020", "2021", "2022"], default="2020")
    bundle.add("--platform", choices=["codalab", "codabench"], default="codalab")


def _outputs(flags: _Flags, as_json: str, as_page: str) -> None:
    flags.switch("--json", f"print {as_json} as JSON")
    flags.path("--report", "HTML", f"write {as_page}")


def _leaderboard(flags: _Flags) -> None:
    _outputs(flags, "the leaderboard", "it as a page, with learning curves")


def _reading(flags: _Flags) -> None:
    group = flags.parser.add_argument_group("reading files", "Needed only if a message asks.")
    add, column = group.add_argument, "the heading or number of the one that"
    add("--image-column", metavar="COLUMN", help=f"{column} names the images")
    add("--label-column", metavar="COLUMN", help=f"{column} has the classes")
    add("--encoding", help="of a table or of the names in a zip, such as cp1251")
    add("--class-depth", type=int, metavar="N", help="the level of folders that are the classes")
    odd = "a name that is a class as it stands, such as NA; repeat it, or use wildcards"
    add("--keep-class", action="append", default=[], metavar="NAME", help=odd)
    deep = "for images of more than 8 bits (default: chosen from the examples)"
    add("--pixel-range", type=float, nargs=2, metavar=("BLACK", "WHITE"), help=deep)
    add("--page", type=_page, metavar="N|max", help="of TIFF stacks, from 1")


def _backend(flags: _Flags) -> None:
    flags.add("--backend", choices=BACKENDS, default="local", help="default: local")
    cluster = "the Ray cluster to join (default: RAY_ADDRESS, or start one)"
    flags.add("--address", metavar="HOST:PORT", help=cluster)


def _run(flags: _Flags) -> None:
    _backend(flags)
    flags.switch("--resume", "go on with the run in --out")
    flags.add("--max-steps", type=options.count, help="episodes a learner, to repeat exactly")
    latency = "the most that the model may take to embed an image, on one core or GPU"
    flags.add("--latency-limit", type=options.positive, metavar="MS", help=latency)
    for add in (_training, _seed, _reading):
        add(flags)


def _training(flags: _Flags) -> None:
    flags.add("--time-limit", type=options.seconds, help="seconds, up to the saved model")
    one = _Flags(flags.parser.add_mutually_exclusive_group())
    one.add(
        "--preset",
        help="default, fast, best, scratch, demo, tune, finder, student, metadelta or metadelta++",
    )
    one.path("--config", None, "a hyperparameter file")


def _predictor(flags: _Flags) -> None:
    flags.path("--support", "DATA", _SUPPORT)
    flags.path("--predictor", "DIR", "from `tune` or `predict --save`")
    _look(flags)
    _model(flags)


def _model(flags: _Flags) -> None:
    flags.path("--model", None, "from `handful fit` (default: none needed)")
    flags.add("--encoder", help="with no --model: a pretrained encoder's name or folder")
    flags.add("--precision", choices=PRECISIONS)
    for add in (_cache, _allow, _reading):
        add(flags)


def _cache(flags: _Flags) -> None:
    one = _Flags(flags.parser.add_mutually_exclusive_group())
    one.path("--cache", "DIR", _CACHE)
    one.add("--no-cache", dest="cache", action="store_const", const=False, help="do without it")


def _marks(flags: _Flags) -> None:
    flags.path("--boxes", "FILE", "boxes or points that say where the examples' classes show")


def _look(flags: _Flags) -> None:
    how = "close finds small things in whole frames, but is slower (default: the examples decide)"
    flags.add("--look", choices=LOOKS, default="auto", help=how)


def _allow(flags: _Flags) -> None:
    flags.add("--allow", action="append", default=[], metavar="MODULE:CLASS", help="trust it")


def _classes(flags: _Flags) -> None:
    flags.add("--classes", nargs="+", metavar="NAME", help="read these, with or without examples")


def _seed(flags: _Flags) -> None:
    flags.add("--seed", type=options.seed, default=0, help="default: 0")


def _mode(flags: _Flags) -> None:
    how = "whether a pile teaches the classifier (default: auto, as far as it helps)"
    flags.add("--mode", choices=PREDICTOR_MODES, help=how)
