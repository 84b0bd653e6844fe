"""The interface that every learner implements, ours and yours."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from handful.core import settings as _settings
from handful.core.arrays import Floats, Integers, Pixels, Tensors
from handful.core.episodes import Episode


@dataclass(frozen=True)
class Setup:
    """The arguments of a `Learner` that Handful chooses, as opposed to its settings.

    Attributes:
        seed: The seed for all of the learner's random choices.
        device: Where to compute: "cpu", "cuda" (which stands for ROCm too) or "mps".
        blueprint: None for a new learner. When a saved one is rebuilt, what its `blueprint`
            returned; `load_state` follows, so no weights need to be fetched.
    """

    seed: int = 0
    device: str = "cpu"
    blueprint: dict[str, Any] | None = None


@dataclass(frozen=True)
class Step:
    """The result of `Learner.train` on one episode.

    Attributes:
        loss: The training loss, if any. NaN or infinity restores the best checkpoint.
        features: Features of training images, [n, dimensions], if the step computed any.
            With `class_ids`, recent ones are used to learn a metric on top of `embed`.
        class_ids: The class of each row of `features`, [n], as in `Episode.image_classes`.
        done: True to end training, because further episodes would teach nothing.
    """

    loss: float | None = None
    features: Floats | None = None
    class_ids: Integers | None = None
    done: bool = False


class Learner(ABC):
    """A trainable feature extractor. Handful adds the few-shot heads, validation and ensembling.

    Implement `embed`, `train`, `state` and `load_state`, and name the subclass in a hyperparameter
    file as `"kind": "module:Class"`. It is scored before any training, and then at intervals.

    Attributes:
        Settings: The subclass of `handful.Settings` that checks the file's `settings`.
        frozen: True if training never changes `embed`, so validation images are embedded once.
        settings: The constructor's first argument, an instance of `Settings`.
        setup: The constructor's second argument, a `handful.Setup`.
    """

    Settings: ClassVar[type[_settings.Settings]] = _settings.Settings
    frozen: bool = False

    def __init__(self, settings: Any, setup: Setup) -> None:
        self.settings = settings
        self.setup = setup

    @abstractmethod
    def embed(self, images: Pixels) -> Floats:
        """Map uint8 RGB images, [n, height, width, 3], to finite NumPy features, [n, dimensions].

        An image's row must not depend on the other images.
        """

    @abstractmethod
    def train(self, episode: Episode, progress: float) -> Step:
        """Learn from one `handful.Episode` of base classes, and return a `handful.Step`.

        `progress` is the share of the learner's training that has passed, from 0 to 1.
        """

    @abstractmethod
    def state(self) -> Tensors:
        """Return every NumPy array that `embed` depends on, by name. A model saves these."""

    @abstractmethod
    def load_state(self, state: Tensors) -> None:
        """Restore the arrays that `state` returned."""

    def embed_validation(self, images: Pixels) -> Floats:
        """As `embed`, for images that recur at every check. Unchanged work may be kept."""
        return self.embed(images)

    def embed_beside(self, images: Pixels, shared: dict[str, Any]) -> Floats:
        """As `embed`. Members that embed the same images can leave work in `shared`."""
        return self.embed(images)

    def snapshot(self) -> Tensors:
        """Return the named arrays needed to resume training, such as weights and an optimiser."""
        return self.state()

    def load_snapshot(self, snapshot: Tensors) -> None:
        """Resume from what `snapshot` returned. The best `state` so far has just been loaded."""
        self.load_state(snapshot)

    def blueprint(self) -> dict[str, Any]:
        """Return JSON data needed to rebuild the learner, which gets it as `Setup.blueprint`."""
        return {}

    def shrink(self) -> bool:
        """Make `embed` cheaper, or return False. Called before training, while it is too slow."""
        return False
