"""A head and a stacker of your own, which own_head.json5 names."""

from collections.abc import Callable

import numpy as np

import handful


class NearestNeighbours(handful.Head):
    """Scores a class by a soft maximum of the query's cosines to its examples."""

    sharpness: float = 10.0

    def fit(
        self, support: handful.SupportSets, mode: str
    ) -> Callable[[handful.QuerySets], np.ndarray]:
        return lambda queries: np.log(np.exp(self.sharpness * queries.to_support) @ support.labels)


class LeastSquares(handful.Stacker):
    """A linear regression from what the learners think of a class to whether it is the true one."""

    def fit(self, rows: np.ndarray, targets: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        return {"weights": np.linalg.lstsq(rows - rows.mean(axis=0), targets)[0]}

    def log_odds(self, state: dict[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows @ state["weights"])
