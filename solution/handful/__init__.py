"""Handful: few-shot image classification within a wall-clock budget.

The names here are the public Python interface; the modules behind them may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .episodes import Episode
    from .errors import HandfulError
    from .frontend.api import MetaLearner, Model, load, load_predictor
    from .frontend.estimator import FewShotClassifier
    from .frontend.predictor import Prediction, Predictor
    from .learners.base import Learner, Setup, Step
    from .settings import Settings

__version__ = "0.1.0"
__all__ = [
    "Episode",
    "FewShotClassifier",
    "HandfulError",
    "Learner",
    "MetaLearner",
    "Model",
    "Prediction",
    "Predictor",
    "Settings",
    "Setup",
    "Step",
    "load",
    "load_predictor",
]

# Imported on first use, so that `handful --help` and each worker load only what they need.
_HOMES = {
    "Episode": ".episodes",
    "FewShotClassifier": ".frontend.estimator",
    "HandfulError": ".errors",
    "Learner": ".learners.base",
    "MetaLearner": ".frontend.api",
    "Model": ".frontend.api",
    "Prediction": ".frontend.predictor",
    "Predictor": ".frontend.predictor",
    "Settings": ".settings",
    "Setup": ".learners.base",
    "Step": ".learners.base",
    "load": ".frontend.api",
    "load_predictor": ".frontend.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'handful' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
