"""The interface that every learner implements, ours and yours."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from ..core import settings as _settings
from ..core.arrays import Floats, Integers, Pixels, Tensors
from ..core.episodes import Episode


@dataclass(frozen=True)
class Setup:
    """What a learner is told besides its settings."""

    seed: int = 0
    device: str = "cpu"
    blueprint: dict[str, Any] | None = None
    """Set when a saved learner is being rebuilt. `load_state` follows, so fetch no weights."""


@dataclass(frozen=True)
class Step:
    """The outcome of training on one episode."""

    loss: float | None = None
    features: Floats | None = None
    """Features of base images, if the step computed any. A metric is learnt from recent ones."""
    class_ids: Integers | None = None
    """The class of each row of `features`."""
    done: bool = False
    """Further episodes would teach nothing."""


class Learner(ABC):
    """Embeds images and learns from episodes. It knows no pipe, clock or path."""

    Settings: ClassVar[type[_settings.Settings]] = _settings.Settings
    frozen: bool = False
    """True if training never changes `embed`, so that validation images are embedded once."""

    def __init__(self, settings: Any, setup: Setup) -> None:
        self.settings = settings
        self.setup = setup

    @abstractmethod
    def embed(self, images: Pixels) -> Floats:
        """Features, [n, dimensions]. An image's row must not depend on the other images."""

    @abstractmethod
    def train(self, episode: Episode, progress: float) -> Step:
        """Learn from an episode. `progress` runs from 0 to 1 over the learner's training time."""

    @abstractmethod
    def state(self) -> Tensors:
        """Every array that `embed` depends on."""

    @abstractmethod
    def load_state(self, state: Tensors) -> None:
        """Go back to what `state` returned."""

    def snapshot(self) -> Tensors:
        """Where training stands, with any optimiser, for a worker that takes over from this one."""
        return self.state()

    def load_snapshot(self, snapshot: Tensors) -> None:
        """Go on from `snapshot`. The best `state` so far has just been loaded."""
        self.load_state(snapshot)

    def blueprint(self) -> dict[str, Any]:
        """JSON data that is needed to rebuild the learner; it returns as `Setup.blueprint`."""
        return {}

    def shrink(self) -> bool:
        """Become cheaper, if possible. Called before training, while too slow for the budget."""
        return False
