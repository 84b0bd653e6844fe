"""Jobs: all that differs between one kind of training and another, as the supervisor sees it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from handful.core.arrays import Pixels
from handful.core.episodes import Source
from .worker.messages import Role, Validation


@dataclass(frozen=True)
class Job:
    """What the learners train on, which worker trains them, and how they are scored."""

    source: Source
    worker: str
    """As `module:Class`."""
    validation: tuple[Validation, Pixels] | None = None
    """With its images. If None, both are gathered from the source's validation stream."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    """By learner."""
    first: Collection[str] = ()
    """The learners whose work has an end, and so comes before the others'."""

    def is_built_afresh(self, learner: str) -> bool:
        """Whether it loads its encoder, rather than starting from a member that has its weights."""
        return self.roles.get(learner, Role()).origin is None
