"""The commands and their flags."""

import argparse
from pathlib import Path

from handful.core.choices import BACKENDS, MODES, PRECISIONS
from handful.core.version import __version__
from handful_ingestion import options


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


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="handful", description="Recognise new image classes from a handful of examples."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(module: str, summary: str) -> argparse.ArgumentParser:
        name = module.rpartition(".")[2]
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(module=module)
        return own

    run = command("meta.run", "Meta-train a submission and score it, as a competition does.")
    run.add_argument(
        "--data",
        "--meta_dataset_dir",
        type=Path,
        nargs="+",
        help="folders or zips (default: built in)",
    )
    run.add_argument(
        "--submission",
        "--code_dir",
        "--submission_dir",
        type=Path,
        metavar="DIR",
        help="a folder with model.py (default: Handful)",
    )
    run.add_argument("--out", type=Path, help="default: runs/latest")
    _add_training(run)
    theirs = options.add_shared(run)
    options.add_ingestion(theirs)
    options.add_scoring(theirs)
    options.add_switch(theirs, "open_browser")
    theirs.add_argument("--gin_config_path", metavar="FILE")

    fit = command("meta.fit", "Meta-train on base classes and save the model.")
    fit.add_argument("data", type=Path, nargs="+", help="dataset folders or zips")
    fit.add_argument("--out", type=Path, required=True, help="the model's folder")
    _add_leaderboard(fit)
    _add_run(fit)

    tune = command("pile.tune", "Fine-tune on your own few examples and save the predictor.")
    tune.add_argument("support", type=Path, help="labelled examples: a folder, zip or table")
    tune.add_argument("--out", type=Path, required=True, help="the predictor's folder")
    tune.add_argument(
        "--unlabelled",
        type=Path,
        nargs="+",
        default=[],
        metavar="IMAGES",
        help="learn from these too",
    )
    tune.add_argument("--model", type=Path, help="start from this one, from `handful fit`")
    _add_allow(tune)
    tune.add_argument("--json", action="store_true", help="print the estimate as JSON")
    tune.add_argument("--report", type=Path, metavar="HTML", help="write the estimate as a page")
    _add_run(tune)

    predict = command("pile.predict", "Label images after a few labelled examples.")
    predict.add_argument("images", type=Path, nargs="*", help="files, folders or zips")
    _add_predictor(predict)
    _add_mode(predict)
    predict.add_argument("--out", type=Path, metavar="CSV", help="default: standard output")
    predict.add_argument("--save", type=Path, metavar="DIR", help="keep the predictor here")
    predict.add_argument("--unknown", action="store_true", help="say so if no class fits")
    predict.add_argument(
        "--min-familiarity",
        type=_share,
        metavar="SHARE",
        help="of the classes' own images that --unknown may turn away (default: 0.1)",
    )
    for flag, what in (("--top", "likeliest classes"), ("--nearest", "most similar examples")):
        predict.add_argument(
            flag, type=options.count, default=0, metavar="K", help=f"list the {what}"
        )

    pile = predict.add_argument_group("the whole pile")
    pile.add_argument("--into", type=Path, metavar="DIR", help="copy the images, a folder a class")
    pile.add_argument("--link", action="store_true", help="with --into: link instead of copying")
    pile.add_argument("--counts", action="store_true", help="print each class's corrected share")
    pile.add_argument(
        "--accept",
        type=_share,
        metavar="PRECISION",
        help="mark answers to accept unseen, of which this share is right, such as 0.95",
    )
    pile.add_argument("--report", type=Path, metavar="HTML", help="write a page of galleries")
    pile.add_argument("--json", action="store_true", help="print the answers and counts as JSON")

    label = command("pile.label", "Label a pile on a page in your browser, helped by guesses.")
    label.add_argument("images", type=Path, nargs="+", help="files, folders or zips")
    label.add_argument(
        "--labels", type=Path, default="labels.csv", metavar="CSV", help="default: labels.csv"
    )
    label.add_argument("--port", type=_port, default=0, help="default: any free one")
    label.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the address"
    )
    _add_predictor(label)
    _add_training(label)

    suggest = command("pile.suggest", "List the images most worth labelling next.")
    suggest.add_argument("images", type=Path, nargs="+", help="files, folders or zips")
    _add_predictor(suggest)
    suggest.add_argument("--count", type=options.count, default=20, help="default: 20")
    suggest.add_argument(
        "--out",
        type=Path,
        metavar="CSV",
        help="if it is the --support table, rows are added to it (default: standard output)",
    )
    _add_seed(suggest)
    suggest.set_defaults(mode="independent")

    for namer in (predict, suggest):
        namer.add_argument(
            "--classes",
            nargs="+",
            metavar="NAME",
            help="read these names, with or without examples",
        )

    edit = command("pile.edit", "Change a saved predictor's examples and classes, or list them.")
    edit.add_argument("predictor", type=Path, help="the predictor's folder")
    for flag, action, count, name, what in (
        ("--relabel", "append", 2, ("IMAGE", "CLASS"), "give an example another class"),
        ("--remove", "extend", "+", "IMAGE", "forget these examples"),
        ("--remove-class", "extend", "+", "CLASS", "forget these classes"),
        ("--rename", "append", 2, ("OLD", "NEW"), "rename a class, or merge it into another"),
    ):
        edit.add_argument(flag, action=action, nargs=count, metavar=name, default=[], help=what)
    _add_allow(edit)

    embed = command("pile.embed", "Write images' features, for your own analysis.")
    embed.add_argument("images", type=Path, nargs="+", help="files, folders or zips")
    embed.add_argument("--out", type=Path, required=True, metavar="NPZ")
    _add_model(embed)

    cache = command("pile.cache", "Show where the feature cache is, and its size.")
    cache.add_argument("--clear", action="store_true", help="empty it")

    evaluate = command(
        "meta.evaluate", "Score a model on episodes, or against a fixed support set."
    )
    evaluate.add_argument(
        "data", type=Path, nargs="*", help="dataset folders or zips (none: estimate from --support)"
    )
    _add_predictor(evaluate)
    _add_mode(evaluate)
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")
    evaluate.add_argument("--report", type=Path, metavar="HTML", help="write a page of mistakes")
    evaluate.add_argument("--ways", type=_ways, help="5, or a range such as 2-20")
    evaluate.add_argument("--shots", type=_span, help="1, or a range such as 1-20")
    evaluate.add_argument("--queries", type=options.count, help="a class (default: 19)")
    evaluate.add_argument("--episodes", type=options.count, help="default: 600")
    _add_seed(evaluate)

    check = command("check", "Audit datasets: counts, unreadable files and duplicates.")
    check.add_argument("data", type=Path, nargs="+", help="dataset folders or zips")
    check.add_argument("--json", action="store_true", help="print every finding as JSON")

    export = command("pile.export", "Write a predictor as one ONNX file.")
    _add_predictor(export)
    export.add_argument("--out", type=Path, required=True, metavar="ONNX")
    export.add_argument(
        "--fallback", action="store_true", help="if the winner cannot be, export the next best"
    )
    export.set_defaults(mode="independent")

    for reader in (fit, tune, predict, label, suggest, embed, evaluate, check, export):
        _add_reading(reader)
    for user in (predict, label, suggest, embed, evaluate, export, cache):
        places = user.add_mutually_exclusive_group()
        places.add_argument("--cache", type=Path, metavar="DIR", help="the feature cache's folder")
        if user is not cache:
            places.add_argument(
                "--no-cache", dest="cache", action="store_const", const=False, help="do without it"
            )

    command("doctor", "Show the libraries, weights and devices, and check each device.")

    leaderboard = command("meta.leaderboard", "Show a model's candidates, and why the winner won.")
    leaderboard.add_argument("model", type=Path, help="the model's folder")
    _add_mode(leaderboard)
    _add_leaderboard(leaderboard)

    bundle = command("meta.bundle", "Zip the submission, or a program that hosts a competition.")
    bundle.add_argument(
        "part", nargs="?", choices=["submission", "ingestion", "scoring"], default="submission"
    )
    bundle.add_argument("--out", type=Path, help="the zip (default: <part>.zip)")
    bundle.add_argument("--weights", action="store_true", help="include the pretrained weights")
    bundle.add_argument("--protocol", choices=["2020", "2021", "2022"], default="2020")
    bundle.add_argument("--platform", choices=["codalab", "codabench"], default="codalab")
    _add_training(bundle)
    return parser


def _add_leaderboard(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the leaderboard as JSON")
    parser.add_argument(
        "--report", type=Path, metavar="HTML", help="write it as a page, with learning curves"
    )


def _add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files", "Needed only if a message asks for them.")
    for flag, what in (
        ("--image-column", "names the images"),
        ("--label-column", "has the classes"),
    ):
        group.add_argument(
            flag, metavar="COLUMN", help=f"the heading or number of the one that {what}"
        )
    group.add_argument("--encoding", help="of a table or of the names in a zip, such as cp1251")
    group.add_argument(
        "--pixel-range",
        type=float,
        nargs=2,
        metavar=("BLACK", "WHITE"),
        help="for images of more than 8 bits (default: chosen from the examples)",
    )
    group.add_argument("--page", type=_page, metavar="N|max", help="of TIFF stacks, from 1")


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=BACKENDS, default="local", help="default: local")
    parser.add_argument(
        "--address",
        metavar="HOST:PORT",
        help="the Ray cluster to join (default: RAY_ADDRESS, or start one)",
    )
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    parser.add_argument(
        "--max-steps", type=options.count, help="episodes a learner, for runs that repeat exactly"
    )
    parser.add_argument(
        "--latency-limit",
        type=options.positive,
        metavar="MS",
        help="the most that the model may take to embed an image, on one core or GPU",
    )
    _add_training(parser)
    _add_seed(parser)


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--time-limit", type=options.seconds, help="seconds, up to the saved model")
    configs = parser.add_mutually_exclusive_group()
    configs.add_argument(
        "--preset", help="default, fast, best, scratch, demo, tune, metadelta or metadelta++"
    )
    configs.add_argument("--config", type=Path, help="a hyperparameter file")


def _add_predictor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--support", type=Path, metavar="DATA", help="labelled examples: a folder, zip or table"
    )
    parser.add_argument(
        "--predictor", type=Path, metavar="DIR", help="from `tune` or `predict --save`"
    )
    _add_model(parser)


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, help="from `handful fit` (default: none needed)")
    parser.add_argument("--encoder", help="with no --model: a pretrained encoder's name or folder")
    parser.add_argument("--precision", choices=PRECISIONS)
    _add_allow(parser)


def _add_allow(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow", action="append", default=[], metavar="MODULE:CLASS", help="trust this class"
    )


def _add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=options.seed, default=0, help="default: 0")


def _add_mode(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mode", choices=MODES, help="how queries are judged")
