"""One wall-clock budget, and the deadlines within it. Reserves are set here and nowhere else."""

from dataclasses import dataclass, replace

from ..errors import HandfulError
from .deadline import Deadline
from .placement import Hardware

_LEAST_SECONDS = 2.0
_FASTEST_SAVING = 200e6  # A disk that was quick once may not be again.
_IMAGES_A_ROOT_SECOND = 14
_CORES_A_GPU = 20


@dataclass
class Budget:
    """Methods take the bytes of the checkpoints so far, since those must still be saved."""

    total: float
    end: Deadline
    saving_speed: float = 80e6
    """Bytes a second: assumed, until checkpoints have been written."""

    def __post_init__(self) -> None:
        if self.end.left < _LEAST_SECONDS:
            raise HandfulError(
                f"Only {self.end.left:.1f} s of the time limit is left after start-up, "
                "which is too little to score any learner. Raise the time limit."
            )

    @property
    def elapsed(self) -> float:
        return self.total - (self.end.at - self.end.clock())

    @property
    def slow_start(self) -> float:
        """Seconds after which a worker's start is taken to be waiting on a download."""
        return min(25.0, 0.4 * self.total)

    def reserve(self, weights: int, total: float) -> float:
        """The seconds after the soft end, under another limit."""
        other = replace(
            self, total=total, end=Deadline.after(total + _LEAST_SECONDS, self.end.clock)
        )
        return other.end.at - other.soft_end(weights).at

    def change_limit(self, total: float) -> None:
        self.end, self.total = self.end.earlier(self.total - total), total

    def panel_end(self) -> Deadline:
        """After this, the panel is made from the validation images at hand."""
        return self.end.earlier(0.85 * self.end.left)

    def soft_end(self, weights: int) -> Deadline:
        """Workers aim to have committed by now."""
        return self.training_end(weights).earlier(min(0.1 * self.total, 2 + 0.005 * self.total))

    def training_end(self, weights: int) -> Deadline:
        """Workers still running are killed."""
        reserve = min(0.25 * self.total, 5 + 0.012 * self.total, 60)
        return self.selection_end(weights).earlier(reserve)

    def selection_end(self, weights: int) -> Deadline:
        """Ensembles not yet fitted are skipped."""
        saving = weights / min(self.saving_speed, _FASTEST_SAVING)
        return self.end.earlier(min(0.15 * self.total, 1.5) + saving)

    def validation_images(self, hardware: Hardware) -> int:
        """Grows slower than the budget, as does the precision that more images buy."""
        cores = _CORES_A_GPU if hardware.gpus else min(hardware.cores, 4)
        return int(min(1500, max(100, _IMAGES_A_ROOT_SECOND * (cores * self.total) ** 0.5)))
