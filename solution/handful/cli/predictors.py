"""Opens the model or the predictor that a command's flags name."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from handful.api.model import Model, load_predictor
from handful.api.predictor import Predictor
from handful.core.errors import HandfulError
from handful.model.model import MetaModel
from handful.sorting.boxes.marking import with_marks
from handful.sorting.images.items import Item
from handful.sorting.images.labels import check_class_count
from handful.sorting.predictor.answers import Question
from handful.sorting.predictor.close_look import FALSE_ALARMS, check_false_alarms
from handful.sorting.predictor.loading import open_model
from handful.sorting.predictor.looking import describe
from handful_data.text import tidy
from .flags import boxes_of, decoding_of, examples_of


def model_from(arguments: Namespace) -> MetaModel:
    return open_model(arguments.model, arguments.encoder, arguments.precision, allowed(arguments))


def allowed(arguments: Namespace) -> list[str]:
    if arguments.allow and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return list(arguments.allow)


def check_one_model(arguments: Namespace) -> None:
    if arguments.predictor and (arguments.model or arguments.encoder):
        raise HandfulError("A saved predictor has its own model: leave out --model and --encoder.")


def predictor_from(
    arguments: Namespace, examples: tuple[list[Item], list[Any]] | None = None
) -> Predictor:
    """From `--support`, whose `examples` may be at hand, from `--predictor`, or from both."""
    classes, mode = getattr(arguments, "classes", None), getattr(arguments, "mode", None)
    if not (arguments.support or arguments.predictor or classes):
        raise HandfulError("Pass --support with the labelled examples, or a saved --predictor.")
    images, labels = examples or examples_of(arguments)
    check_class_count(set(labels))  # Before the wait for a model.
    reading = {"pixel_range": arguments.pixel_range, "page": arguments.page}
    rate = getattr(arguments, "min_familiarity", None)
    if (boxes := boxes_of(arguments)) and not images:
        raise HandfulError("--boxes marks the examples, so it needs --support.")
    if arguments.predictor is None:
        images = with_marks(images, boxes, decoding_of(arguments), arguments.look)
        if len(set(labels)) == 1 and not classes:
            check_false_alarms(rate or FALSE_ALARMS, labels, labels[0])
        model, how = Model(model_from(arguments)), {"mode": mode or "auto", "look": arguments.look}
        return _ready(model.fit(images, labels, classes=classes, **how, **reading), images, rate)
    check_one_model(arguments)
    if classes:
        raise HandfulError("A saved predictor has its own classes: use --support with --classes.")
    options = {"mode": mode, "precision": arguments.precision, **reading}
    predictor = load_predictor(arguments.predictor, allow=allowed(arguments), **options)
    if arguments.look not in ("auto", predictor.look):
        raise HandfulError(
            f"A saved predictor keeps its own look, which is {predictor.look}. "
            "For another, fit it again with --support alone."
        )
    added = predictor.add(images, labels, boxes=boxes) if images else predictor
    return _ready(added, images, rate)


def _ready(predictor: Predictor, examples: Sequence[Item], rate: float | None) -> Predictor:
    """With that false-alarm rate, if it has a normal class. It says how it looks at images."""
    if predictor.normal is not None:
        predictor._answerer = predictor._answerer.asked(Question(min_familiarity=rate))[0]
    if text := describe(predictor._model, predictor._support, examples):
        print(text, file=sys.stderr)
    return predictor


def class_named(predictor: Predictor, name: str) -> Any:
    """A predictor from Python may have numbers as classes."""
    classes = {str(label): label for label in predictor.classes_.tolist()}
    if name in classes or isinstance(next(iter(classes.values())), str):
        return classes.get(name, tidy(name))
    return int(name) if name.isdecimal() else name
