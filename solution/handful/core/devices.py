"""Devices, and what learners need of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import Field

from .errors import HandfulError
from .settings import Settings

_GPU_POWER = 200
_MOST_USEFUL_CORES = 32
WORTH_MOVING = 0.7
"""A move to another device must cut the load that a learner suffers to this share."""


@dataclass(frozen=True)
class Device:
    """A GPU with the cores that serve it, or a machine's cores."""

    name: str
    cores: int
    gpu: str | None = None
    """As `CUDA_VISIBLE_DEVICES` names it, on this machine."""
    host: str = ""

    @property
    def slots(self) -> int:
        """How many workers compute at once."""
        return self.cores if self.gpu is None else 1

    @property
    def kind(self) -> str:
        return "cpu" if self.gpu is None else "cuda"

    @property
    def power(self) -> int:
        """In cores: a guess that only has to put devices in order."""
        return min(self.cores, _MOST_USEFUL_CORES) if self.gpu is None else _GPU_POWER

    def threads(self, workers: int) -> int:
        """The threads that each of `workers` gets when they run together."""
        return self.cores // max(1, min(workers, self.slots))


class Needs(Settings):
    """The least that a learner's device must have."""

    cores: int = Field(default=1, ge=1)
    gpu: bool = False

    def met_by(self, device: Device) -> bool:
        return device.cores >= self.cores and (device.gpu is not None or not self.gpu)


def check_needs(learners: Mapping[str, Needs], devices: Sequence[Device], place: str) -> None:
    for name, needs in learners.items():
        if not any(map(needs.met_by, devices)):
            cores = "a core" if needs.cores == 1 else f"{needs.cores} cores"
            best = max(
                devices, key=lambda device: (device.gpu is not None, device.cores), default=None
            )
            has = "no cores" if best is None else f"at best {best.cores}"
            if best is not None and (needs.gpu or best.gpu is not None):
                has += " and no GPU" if best.gpu is None else " for a GPU"
            wanted = f"{cores} and a GPU" if needs.gpu else cores
            raise HandfulError(f"{name} needs {wanted}, but {place} offers {has}.")
