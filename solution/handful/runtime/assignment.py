"""Which device each learner runs on."""

from collections.abc import Sequence

from .placement import Device
from .trainee import Trainee

_WORTH_MOVING = 0.7  # A move must cut the load that the learner suffers to this share.


def lightest(
    trainee: Trainee, others: Sequence[Trainee], devices: Sequence[Device]
) -> Device | None:
    """Of the devices that meet its needs, the one where it would get the most done."""
    able = [device for device in devices if trainee.spec.needs.met_by(device)]
    return min(able, key=lambda device: _load(device, trainee, others), default=None)


def better(trainee: Trainee, others: Sequence[Trainee], devices: Sequence[Device]) -> Device | None:
    """A device that is worth a restart: one that has joined, or that others have left."""
    here, there = trainee.device, lightest(trainee, others, devices)
    if here is None or there is None:
        return None
    gain = _load(there, trainee, others) / _load(here, trainee, others)
    return there if gain <= _WORTH_MOVING else None


def _load(device: Device, trainee: Trainee, others: Sequence[Trainee]) -> float:
    beside = (other for other in others if other.device == device and other is not trainee)
    return (trainee.spec.share + sum(other.spec.share for other in beside)) / device.power
