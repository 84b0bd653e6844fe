"""Which device each learner runs on."""

from collections.abc import Sequence

from ..core.devices import WORTH_MOVING, Device
from .learner_state import Trainee


def lightest(
    trainee: Trainee, others: Sequence[Trainee], devices: Sequence[Device]
) -> Device | None:
    """Of the devices that it can use, the one where it would get the most done."""
    able = [device for device in devices if trainee.can_use(device)]
    return min(able, key=lambda device: _load(device, trainee, others), default=None)


def better(trainee: Trainee, others: Sequence[Trainee], devices: Sequence[Device]) -> Device | None:
    """A device that is worth a restart: one that has joined, or that others have left."""
    here, there = trainee.device, lightest(trainee, others, devices)
    if here is None or there is None:
        return None
    gain = _load(there, trainee, others) / _load(here, trainee, others)
    return there if gain <= WORTH_MOVING else None


def _load(device: Device, trainee: Trainee, others: Sequence[Trainee]) -> float:
    beside = (other for other in others if other.device == device and other is not trainee)
    return (trainee.spec.share + sum(other.spec.share for other in beside)) / device.power
