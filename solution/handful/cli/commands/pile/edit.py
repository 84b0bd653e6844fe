"""`handful edit`: changes a saved predictor's examples and classes, or lists them."""

import sys
from argparse import Namespace
from contextlib import nullcontext

from handful.api.model import load_predictor
from handful.cli.predictors import allowed, class_named
from handful.core.files import locked
from handful_data.tables.sheets import write_rows


def main(arguments: Namespace) -> None:
    folder = arguments.predictor
    with locked(folder) if folder.is_dir() else nullcontext():
        predictor = load_predictor(folder, allow=allowed(arguments))
        if not any([arguments.relabel, arguments.remove, arguments.remove_class, arguments.rename]):
            write_rows(sys.stdout, [("path", "label"), *predictor.examples])
            return
        for image, label in arguments.relabel:
            predictor.relabel(image, class_named(predictor, label))
        classes = [class_named(predictor, name) for name in arguments.remove_class]
        predictor.remove(arguments.remove or None, classes=classes)
        predictor.rename(
            {class_named(predictor, a): class_named(predictor, b) for a, b in arguments.rename}
        )
        predictor.save(folder)
    counts = f"{len(predictor.examples)} examples of {len(predictor.classes_)} class"
    counts += "es" * (len(predictor.classes_) > 1)
    print(f"{folder} now has {counts}.")
