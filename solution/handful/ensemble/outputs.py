"""What the learners' best checkpoints made of the panel."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, gram_of
from ..core.choices import Mode
from ..heads.base import Tasks
from ..validation.episodes import EpisodeBatch, Role, ValidationEpisodes
from ..validation.scores import LogitTable, look_up
from .combiner import Combiner


@dataclass(frozen=True)
class ValidationOutputs:
    validation: ValidationEpisodes
    tables: Mapping[str, Mapping[Mode, LogitTable]]
    features: Mapping[str, Floats]

    @cached_property
    def grams(self) -> dict[str, Floats]:
        return {name: gram_of(features) for name, features in self.features.items()}

    def opinions(self, role: Role, mode: Mode) -> list["PanelOpinions"]:
        return [PanelOpinions(self, batch, mode) for batch in self.validation.batches[role, mode]]

    def logits(self, combiner: Combiner, role: Role, mode: Mode) -> list[Floats]:
        return [combiner.logits(opinions, mode) for opinions in self.opinions(role, mode)]

    def distinct_members(self) -> tuple[str, ...]:
        """The learners, less any that only repeats an earlier one."""
        kept: list[str] = []
        for name, gram in self.grams.items():
            if not any(np.allclose(gram, self.grams[other], atol=1e-5) for other in kept):
                kept.append(name)
        return tuple(kept)


@dataclass(frozen=True)
class PanelOpinions:
    outputs: ValidationOutputs
    batch: EpisodeBatch
    mode: Mode

    def scores(self, member: str) -> Floats:
        return look_up(self.outputs.tables[member][self.mode], self.batch)

    def tasks(self, member: str) -> Tasks:
        return self.batch.tasks(self.outputs.grams[member])
