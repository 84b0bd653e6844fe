"""One wall-clock budget, and the deadlines within it. Reserves are set here and nowhere else."""

from collections.abc import Sequence
from dataclasses import dataclass

from handful.core.deadline import Deadline
from handful.core.devices import Device
from handful.core.errors import HandfulError
from handful.training.backends.base import GRACE

_LEAST_SECONDS = 2.0
_LEAST_TO_LOOK = 45.0
_FASTEST_SAVING = 200e6  # A disk that was quick once may not be again.
_IMAGES_A_ROOT_SECOND = 9
_CORES_A_GPU = 20
_LEAST_FITTING_SECONDS = 0.5
_FITTING_SECONDS = 4.0  # For a thousand images.


@dataclass
class Budget:
    """A run's time limit, and the deadline that it gives each phase.

    `weights` is always the bytes of the best checkpoints so far, which must still be saved.
    """

    total: float
    end: Deadline
    saving_speed: float = 80e6
    """Bytes a second: assumed, until checkpoints have been written."""
    fitting: float | None = None
    """Seconds for a `tune` to fit and cross-validate its predictor, in place of selection."""
    is_saved: bool = True
    """Whether the result's weights have to be written within the limit."""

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

    @property
    def for_students(self) -> float:
        """Seconds in which a student learns from the other learners, if there is to be one."""
        return 0.35 * self.total

    def reserve(self, weights: int, total: float) -> float:
        """The seconds that a limit of `total` would set aside after the soft end."""
        return (
            _for_last_checkpoints(total)
            + self._for_selection(total)
            + self._for_saving(weights, total)
        )

    def change_limit(self, total: float) -> None:
        self.end, self.total = self.end.earlier(self.total - total), total

    def plan_for_tuning(self, images: int, is_saved: bool, besides: float = 0.0) -> None:
        """A `tune` stacks nothing. Its fitting grows as the square of the number of `images`."""
        self.fitting = _LEAST_FITTING_SECONDS + _FITTING_SECONDS * (images / 1000) ** 2 + besides
        self.is_saved = is_saved

    def looking_end(self) -> Deadline | None:
        """When a `tune` must know how to look at images. None if it has no time to find out."""
        return self.end.earlier(self.end.left / 2) if self.end.left >= _LEAST_TO_LOOK else None

    def teaching_end(self) -> Deadline:
        """When a teacher must have answered the images that a student learns from."""
        return self.end.earlier(0.5 * self.end.left)

    def gathering_end(self) -> Deadline:
        """When validation makes do with the images at hand, however few."""
        return self.end.earlier(0.85 * self.end.left)

    def soft_end(self, weights: int) -> Deadline:
        """When workers aim to have sent their last checkpoints."""
        return self.training_end(weights).earlier(_for_last_checkpoints(self.total))

    def training_end(self, weights: int) -> Deadline:
        """When workers that still run are killed."""
        return self.selection_end(weights).earlier(self._for_selection(self.total))

    def selection_end(self, weights: int) -> Deadline:
        """When the winners must be chosen. What remains is for saving."""
        return self.end.earlier(self._for_saving(weights, self.total))

    def stacking_end(self, weights: int) -> Deadline:
        """When ensembles that are not yet fitted are skipped."""
        end = self.selection_end(weights)
        return end.earlier(min(1.0, end.left / 4))

    def stop_end(self, checks: float) -> Deadline:
        """When training ends if told to stop now. `checks` is what the last validations take."""
        return Deadline.after(2 * (checks + GRACE), self.end.clock)

    def validation_images(self, devices: Sequence[Device]) -> int:
        """How many images to validate on. Like the precision they buy, it grows as a root."""
        on_gpu = any(device.gpu is not None for device in devices)
        cores = _CORES_A_GPU if on_gpu else min(sum(device.cores for device in devices), 4)
        return int(min(1500, max(100, _IMAGES_A_ROOT_SECOND * (cores * self.total) ** 0.5)))

    def _for_saving(self, weights: int, total: float) -> float:
        writing = weights / min(self.saving_speed, _FASTEST_SAVING) if self.is_saved else 0.0
        return min(0.15 * total, 1.5) + writing

    def _for_selection(self, total: float) -> float:
        if self.fitting is not None:
            return min(0.4 * total, self.fitting)
        return min(0.25 * total, 5 + 0.02 * total, 60)


def _for_last_checkpoints(total: float) -> float:
    return min(0.1 * total, 2 + 0.005 * total)
