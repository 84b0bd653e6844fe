"""Which device each learner runs on."""

from collections.abc import Sequence

from ..core.devices import WORTH_MOVING, Device
from .learner_state import LearnerState


def lightest(
    learner: LearnerState, others: Sequence[LearnerState], devices: Sequence[Device]
) -> Device | None:
    """Of the devices that it can use, the one where it would get the most done."""
    able = [device for device in devices if learner.can_use(device)]
    return min(able, key=lambda device: _load(device, learner, others), default=None)


def better(
    learner: LearnerState, others: Sequence[LearnerState], devices: Sequence[Device]
) -> Device | None:
    """A device that is worth a restart: one that has joined, or that others have left."""
    here, there = learner.device, lightest(learner, others, devices)
    if here is None or there is None:
        return None
    gain = _load(there, learner, others) / _load(here, learner, others)
    return there if gain <= WORTH_MOVING else None


def _load(device: Device, learner: LearnerState, others: Sequence[LearnerState]) -> float:
    beside = (other for other in others if other.device == device and other is not learner)
    return (learner.spec.share + sum(other.spec.share for other in beside)) / device.power
