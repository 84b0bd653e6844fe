"""Handful: few-shot image classification within a wall-clock budget.

The names here are the public Python interface; the modules behind them may change.
"""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .core.version import __version__ as __version__

if TYPE_CHECKING:
    from .api.boxes import crops as crops
    from .api.cache import clear_cache as clear_cache
    from .api.cache import set_cache as set_cache
    from .api.distilling import distil as distil
    from .api.estimator import FewShotClassifier as FewShotClassifier
    from .api.finder import Finder as Finder
    from .api.finder import Finds as Finds
    from .api.finder import load_finder as load_finder
    from .api.meta_learner import MetaLearner as MetaLearner
    from .api.model import Model as Model
    from .api.model import load as load
    from .api.model import load_predictor as load_predictor
    from .api.model import suggest as suggest
    from .api.predictor import Predictor as Predictor
    from .api.predictor import Scale as Scale
    from .api.tuning import tune as tune
    from .api.tuning import tune_finder as tune_finder
    from .core.episodes import Episode as Episode
    from .core.errors import HandfulError as HandfulError
    from .core.settings import Settings as Settings
    from .methods.ensemble.stackers import Stacker as Stacker
    from .methods.heads.base import Head as Head
    from .methods.heads.base import QuerySets as QuerySets
    from .methods.heads.base import SupportSets as SupportSets
    from .methods.learners.base import Learner as Learner
    from .methods.learners.base import Setup as Setup
    from .methods.learners.base import Step as Step
    from .model.estimate import Estimate as Estimate
    from .sorting.boxes.box import Box as Box
    from .sorting.images.decoding import DatasetPath as DatasetPath
    from .sorting.pile.suggestions import Suggestion as Suggestion
    from .sorting.predictor.answers import Prediction as Prediction
    from .sorting.review import Count as Count
    from .sorting.review import Review as Review
    from .sorting.students.distillation import Distillation as Distillation

# Each is imported on first use, so that `handful --help` and each worker load only what they need.
_HOMES = {
    alias.name: f".{node.module}"
    for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
    if isinstance(node, ast.ImportFrom) and node.level
    for alias in node.names
}
__all__ = sorted(_HOMES.keys() - {"__version__"})


def __dir__() -> list[str]:
    return list(_HOMES)  # So that help() and completion find the lazy names.


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'handful' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
