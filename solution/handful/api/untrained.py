"""The model that serves when there are no base classes: a pretrained encoder as it comes."""

from ..core.arrays import pack_tensors
from ..ensemble.combiner import Combiner, Expectation
from ..heads.kernel_ridge import KernelRidge
from ..heads.readout import Readout
from ..heads.ridge import Ridge
from ..heads.soft_kmeans import SoftKMeans
from ..learners.base import Setup
from ..learners.settings import ClassifierSettings
from ..model.member import Member, build_learner
from ..model.model import Model

ENCODER = "facebook/dinov2-small"
# Means over the valid classes of the benchmark's datasets. The support set corrects them.
_READOUT = Readout(
    None,
    {"independent": Ridge(), "joint": SoftKMeans(), "balanced": KernelRidge()},
    {"independent": 10.0, "joint": 0.5, "balanced": 0.8},
)
_EXPECTATIONS = (
    Expectation(1.0, -0.02, 0.3),
    Expectation(1.0, 0.2, 0.28),
    Expectation(0.95, 0.37, 0.27),
    Expectation(0.95, 0.49, 0.25),
)


def untrained_model(encoder: str) -> Model:
    settings = ClassifierSettings(
        encoder=encoder, resolution=[224], trainable_stages=0
    ).model_dump()
    learner = build_learner("pretrained", settings, Setup())
    weights = pack_tensors(learner.state())
    member = Member("pretrained", settings, learner.blueprint(), weights, _READOUT)
    winner = Combiner("single", ("encoder",), expectations=_EXPECTATIONS)
    return Model({"encoder": member}, dict.fromkeys(_READOUT.heads, winner), {}, winner)
