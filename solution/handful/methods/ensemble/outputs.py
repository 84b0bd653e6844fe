"""Each learner's features and logits on the validation episodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from handful.core.arrays import Floats
from handful.core.choices import Mode
from handful.methods.validation.episodes import EpisodeBatch, Role, ValidationEpisodes
from handful.methods.validation.scores import LogitTable, look_up
from .combiner import Combiner
from .fitted import FittedCombiner
from .image_sets import Features, ImageSets, Part


@dataclass(frozen=True)
class ValidationOutputs:
    """What the learners' best checkpoints reported, from which ensembles are fitted and scored."""

    validation: ValidationEpisodes
    tables: Mapping[str, Mapping[Mode, LogitTable]]
    features: Features

    @cached_property
    def images(self) -> ImageSets:
        return ImageSets.whole(self.features, len(self.validation.classes)).cached()

    @cached_property
    def swapped(self) -> "ValidationOutputs":
        """The same, with the stacking and the selection episodes in each other's role."""
        other: dict[Role, Role] = {"stop": "stop", "stack": "select", "select": "stack"}
        batches = {(other[role], m): own for (role, m), own in self.validation.batches.items()}
        return replace(self, validation=replace(self.validation, batches=batches))

    def member_logits(self, members: tuple[str, ...], batch: EpisodeBatch, mode: Mode) -> Floats:
        """[members, E, Q, N] log-probabilities, which the workers have already computed."""
        return np.stack([look_up(self.tables[member][mode], batch) for member in members])

    def logits(self, combiner: Combiner, role: Role, mode: Mode) -> list[Floats]:
        """The combiner's logits on each batch of that role's episodes."""

        def of(batch: EpisodeBatch) -> Floats:
            if combiner.head is None:
                logits = self.member_logits(combiner.members, batch, mode)
                return combiner.scale * combiner.blend(logits)
            support = self.images.at(batch.support_rows)
            fitted = FittedCombiner(combiner, {}, support, batch.support_labels, mode)
            return fitted.logits(self.images.at(batch.query_rows))

        return [of(batch) for batch in self.validation.batches[role, mode]]

    def distinct_members(self) -> tuple[str, ...]:
        """The learners, less any that only repeats an earlier one."""
        kept: dict[str, Floats] = {}
        for name in self.features:
            gram = self.images.gram(Part(name))
            if not any(np.allclose(gram, other, atol=1e-5) for other in kept.values()):
                kept[name] = gram
        return tuple(kept)
