"""The control file, through which a user steers a live run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..config.hyperparameters import read_values
from ..core.errors import HandfulError
from ..core.settings import Settings, nearest, parse_settings


class Orders(Settings):
    stop: bool = False
    drop: list[str] = []
    learning_rate: dict[str, Annotated[float, Field(gt=0)]] = {}
    time_limit: float | None = Field(default=None, gt=0)


class Control:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen = self._stamp()  # What an earlier run was told does not bind this one.

    def poll(self, learners: Mapping[str, Mapping[str, Any]]) -> Orders | None:
        """The orders, once after each change. `learners` gives each one's settings."""
        stamp, earlier = self._stamp(), self._seen
        self._seen = stamp
        if stamp is None or stamp == earlier:
            return None
        values = read_values(self._path, "control file")
        try:
            return _checked(parse_settings(Orders, values, ""), learners)
        except HandfulError as error:
            raise HandfulError(f"{self._path}: {error}") from None

    def _stamp(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        # Editors and shells empty a file before they write it.
        return (status.st_mtime_ns, status.st_size) if status.st_size else None


def _checked(orders: Orders, learners: Mapping[str, Mapping[str, Any]]) -> Orders:
    for name in (*orders.drop, *orders.learning_rate):
        if name not in learners:
            raise HandfulError(f"no learner is named {name!r}. {nearest(name, learners)}")
    for name in orders.learning_rate:
        if "learning_rate" not in learners[name]:
            raise HandfulError(f"{name} has no learning rate.")
    return orders
