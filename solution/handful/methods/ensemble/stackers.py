"""The four stackers. Each asks of a (query, class) pair whether it is the true one.

A row holds what every learner thinks of that one pair, so no stacker knows a class's position
or the number of ways. Libraries fit them, and the results are plain arrays. The code that applies
them takes its array library as `xp`: NumPy, or torch while an ONNX export traces it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.core.arrays import Floats, Tensors, pack_tensors
from handful.core.plugins import import_class
from . import trees

_LEAST = -12.0


class Stacker(ABC):
    """A binary classifier of (query, class) pairs, by which several learners answer as one.

    Implement both methods, and list the subclass in a hyperparameter file's `stackers` as
    `"module:Class"`. For L learners, a row has 3 L columns: each one's log-probability of the
    class, then each one's probability, then each one's lead over its best other class.
    """

    @abstractmethod
    def fit(self, rows: Floats, targets: Floats, seed: int) -> Tensors:
        """Learn from rows [pairs, 3 L] whose `targets` are 1 for the true class and otherwise 0.

        Return every NumPy array that `log_odds` needs, by name. A model saves these.
        """

    @abstractmethod
    def log_odds(self, state: Tensors, rows: Floats) -> Floats:
        """Return each row's finite log-odds, [pairs], given the `state` that `fit` returned."""


@dataclass(frozen=True)
class Stacking:
    """How to fit a stacker, and how to apply it."""

    fit: Callable[[Floats, Floats, int], Tensors]
    """From rows, 0 or 1 targets and a seed."""
    log_odds: Callable[[Tensors, Floats, Any], Floats]
    """From the fitted arrays, rows and `xp`."""


def pair_rows(logits: Floats, xp: Any = np) -> Floats:
    """Log-probabilities [learners, ..., N] to [pairs, 3 * learners], in single precision."""
    clipped = logits.clip(min=_LEAST)
    best = xp.amax(clipped, axis=-1, keepdims=True)
    alone_on_top = (clipped == best) & ((clipped == best).sum(axis=-1, keepdims=True) == 1)
    second = xp.amax(xp.where(alone_on_top, _LEAST, clipped), axis=-1, keepdims=True)
    lead = clipped - xp.where(alone_on_top, second, best)
    columns = xp.concatenate([clipped, xp.exp(clipped), lead])
    rows: Floats = xp.asarray(columns.reshape(len(columns), -1).T, dtype=xp.float32)
    return rows


def _fit_glm(rows: Floats, targets: Floats, seed: int) -> Tensors:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=0.1, solver="newton-cholesky").fit(rows.astype(float), targets)
    return {"weights": model.coef_[0], "bias": model.intercept_}


def _glm(state: Tensors, rows: Floats, xp: Any) -> Floats:
    # No matrix product: ONNX Runtime gets that of a transposed matrix and a vector wrong.
    log_odds: Floats = (rows * state["weights"]).sum(axis=1) + state["bias"]
    return log_odds


def _fit_naive_bayes(rows: Floats, targets: Floats, seed: int) -> Tensors:
    from sklearn.naive_bayes import GaussianNB

    model = GaussianNB(var_smoothing=1e-3).fit(rows.astype(float), targets)
    variances = np.maximum(model.var_, 1e-9)
    return {"means": model.theta_, "variances": variances, "priors": model.class_prior_}


def _naive_bayes(state: Tensors, rows: Floats, xp: Any) -> Floats:
    squares = (rows[:, None, :] - state["means"]) ** 2 / state["variances"]
    joint = xp.log(state["priors"]) - (squares + xp.log(state["variances"])).sum(axis=2) / 2
    log_odds: Floats = joint[:, 1] - joint[:, 0]
    return log_odds


def _fit_random_forest(rows: Floats, targets: Floats, seed: int) -> Tensors:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(
        40, max_depth=trees.MAX_DEPTH, min_samples_leaf=20, max_samples=0.4, random_state=seed
    )
    return trees.from_forest(forest.fit(rows, targets))


def _random_forest(state: Tensors, rows: Floats, xp: Any) -> Floats:
    probability = trees.sum_of_trees(state, rows, xp).clip(1e-4, 1 - 1e-4)
    log_odds: Floats = xp.log(probability / (1 - probability))
    return log_odds


def _fit_gbm(rows: Floats, targets: Floats, seed: int) -> Tensors:
    import lightgbm

    settings = {
        "objective": "binary",
        "learning_rate": 0.15,
        "num_leaves": 8,
        "max_depth": trees.MAX_DEPTH,
        "min_data_in_leaf": 40,
        "lambda_l2": 5.0,
        # More belief from a learner never counts against a class.
        "monotone_constraints": [1] * rows.shape[1],
        "seed": seed % 2**31,
        "num_threads": 1,
        "verbosity": -1,
    }
    return trees.from_booster(lightgbm.train(settings, lightgbm.Dataset(rows, targets), 50))


STACKERS = {
    "glm": Stacking(_fit_glm, _glm),
    "naive_bayes": Stacking(_fit_naive_bayes, _naive_bayes),
    "random_forest": Stacking(_fit_random_forest, _random_forest),
    "gbm": Stacking(_fit_gbm, trees.sum_of_trees),
}


def stacking_of(kind: str) -> Stacking:
    """A built-in stacker, or the user's `module:Class`."""
    if kind in STACKERS:
        return STACKERS[kind]
    own: Stacker = import_class(kind, Stacker)()

    def fit(rows: Floats, targets: Floats, seed: int) -> Tensors:
        state = own.fit(rows, targets, seed)
        pack_tensors(state)  # What cannot be saved must fail now, while others can still win.
        return state

    return Stacking(fit, lambda state, rows, _: np.asarray(own.log_odds(state, rows)))
