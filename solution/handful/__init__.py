"""Handful: few-shot image classification within a wall-clock budget.

The names here are the public Python interface; the modules behind them may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .core.version import __version__ as __version__

if TYPE_CHECKING:
    from .api.estimator import FewShotClassifier
    from .api.meta_learner import MetaLearner
    from .api.model import Model, load, load_predictor
    from .api.predictor import Prediction, Predictor
    from .core.episodes import Episode
    from .core.errors import HandfulError
    from .core.settings import Settings
    from .learners.base import Learner, Setup, Step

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
    "Episode": ".core.episodes",
    "FewShotClassifier": ".api.estimator",
    "HandfulError": ".core.errors",
    "Learner": ".learners.base",
    "MetaLearner": ".api.meta_learner",
    "Model": ".api.model",
    "Prediction": ".api.predictor",
    "Predictor": ".api.predictor",
    "Settings": ".core.settings",
    "Setup": ".learners.base",
    "Step": ".learners.base",
    "load": ".api.model",
    "load_predictor": ".api.model",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]  # So that help() and completion find the lazy names.


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'handful' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
