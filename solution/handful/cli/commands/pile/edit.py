"""`handful edit`: changes a saved predictor's examples and classes, or lists them."""

import sys
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

from handful.api.model import load_predictor
from handful.api.predictor import Predictor
from handful.cli.predictors import allowed
from handful.core.files import locked
from handful_data.tables.sheets import write_rows
from handful_data.text import tidy


def main(arguments: Namespace) -> None:
    folder = arguments.predictor
    with locked(folder) if folder.is_dir() else nullcontext():
        predictor = load_predictor(folder, allow=allowed(arguments))
        if not any([arguments.relabel, arguments.remove, arguments.remove_class, arguments.rename]):
            write_rows(sys.stdout, [("path", "label"), *predictor.examples])
            return
        for image, label in arguments.relabel:
            predictor.relabel(image, _class(predictor, label))
        classes = [_class(predictor, name) for name in arguments.remove_class]
        predictor.remove(arguments.remove or None, classes=classes)
        predictor.rename({_class(predictor, a): _class(predictor, b) for a, b in arguments.rename})
        predictor.save(folder)
    counts = f"{len(predictor.examples)} examples of {len(predictor.classes_)} classes"
    print(f"{folder} now has {counts}.")


def _class(predictor: Predictor, name: str) -> Any:
    """A predictor from Python may have numbers as classes."""
    classes = {str(label): label for label in predictor.classes_.tolist()}
    if name in classes or isinstance(next(iter(classes.values())), str):
        return classes.get(name, tidy(name))
    return int(name) if name.isdecimal() else name
