"""Opens the model or the predictor that a command's flags name."""

import os
import sys
from argparse import Namespace

from ..api.loading import open_model
from ..api.model import Model, load_predictor
from ..api.predictor import Predictor
from ..core.errors import HandfulError
from ..inputs.images import labelled
from ..model.model import MetaModel


def model_from(arguments: Namespace) -> MetaModel:
    return open_model(arguments.model, arguments.encoder, arguments.precision, allowed(arguments))


def allowed(arguments: Namespace) -> list[str]:
    if arguments.allow and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return list(arguments.allow)


def predictor_from(arguments: Namespace) -> Predictor:
    """From `--support`, from `--predictor`, or from both: the examples are then added."""
    if not (arguments.support or arguments.predictor):
        raise HandfulError("Pass --support with the labelled examples, or a saved --predictor.")
    examples = arguments.support and labelled(arguments.support, None)
    if arguments.predictor is None:
        model = Model(model_from(arguments))
        return model.fit(*examples, mode=arguments.mode or "independent")
    if arguments.model or arguments.encoder:
        raise HandfulError("A saved predictor has its own model: leave out --model and --encoder.")
    options = {"mode": arguments.mode, "precision": arguments.precision}
    predictor = load_predictor(arguments.predictor, allow=allowed(arguments), **options)
    return predictor.add(*examples) if examples else predictor
