"""Opens a saved model, or makes one from a pretrained encoder with no training."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ..core.arrays import pack_tensors
from ..core.choices import PRECISIONS
from ..core.errors import HandfulError
from ..core.settings import one_of
from ..ensemble.combiner import Calibration, Combiner
from ..heads.kernel_ridge import KernelRidge
from ..heads.readout import Readout
from ..heads.ridge import Ridge
from ..heads.soft_kmeans import SoftKMeans
from ..learners.base import Setup
from ..learners.registry import is_built_in
from ..learners.settings import ClassifierSettings
from ..model.member import Member, build_learner
from ..model.model import MetaModel
from ..model.storage import load_model

AnyPath = str | os.PathLike[str]
ENCODER = "facebook/dinov2-small"
# Means over the valid classes of the benchmark's datasets. The support set corrects them.
_READOUT = Readout(
    None,
    {"independent": Ridge(), "joint": SoftKMeans(), "balanced": KernelRidge()},
    {"independent": 10.0, "joint": 0.5, "balanced": 0.8},
)
_CALIBRATIONS = (
    Calibration(1.0, -0.02, 0.3),
    Calibration(1.0, 0.2, 0.28),
    Calibration(0.95, 0.37, 0.27),
    Calibration(0.95, 0.49, 0.25),
)


def open_model(
    path: AnyPath | None, encoder: AnyPath | None, precision: str | None, allow: Collection[str]
) -> MetaModel:
    if path is not None and encoder is not None:
        raise HandfulError("A saved model has its own encoders: give a model or an encoder.")
    if path is not None:
        return with_precision(load_model(Path(path), allow), precision)
    return _untrained(str(encoder or ENCODER), precision)


def with_precision(model: MetaModel, precision: str | None) -> MetaModel:
    if precision is None:
        return model
    change = {"precision": one_of(precision, PRECISIONS, "precision")}
    members = {
        name: replace(m, settings=m.settings | change) if is_built_in(m.kind) else m
        for name, m in model.members.items()
    }
    return replace(model, members=members)


@lru_cache(maxsize=1)  # So that each fold of a cross-validation finds its images embedded.
def _untrained(encoder: str, precision: str | None) -> MetaModel:
    settings = ClassifierSettings(encoder=encoder, resolution=[224], trainable_stages=0)
    learner = build_learner("pretrained", settings.model_dump(), Setup())
    weights = pack_tensors(learner.state())
    member = Member("pretrained", settings.model_dump(), learner.blueprint(), weights, _READOUT)
    winner = Combiner("single", ("encoder",), calibrations=_CALIBRATIONS)
    model = MetaModel({"encoder": member}, dict.fromkeys(_READOUT.heads, winner), {}, winner)
    return with_precision(model, precision)
