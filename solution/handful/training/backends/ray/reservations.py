"""A cluster's nodes, and the devices that a run has reserved on them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, compress, count
from typing import Any

import ray
from ray._private.state import available_resources_per_node
from ray.util import placement_group, remove_placement_group

from handful.core.devices import WORTH_MOVING, Device
from handful.training.backends.base import DeviceRequest
from .connection import is_listening

_RESERVE_SECONDS = 5.0


@dataclass(frozen=True)
class Node:
    """One machine of a Ray cluster."""

    id: str
    name: str
    address: str
    cores: int
    gpus: int

    def offers(self, cores: int, gpus: int) -> list[Device]:
        """The devices that so many free cores and GPUs make. A GPU's cores are kept for it."""
        if not self.gpus:
            return [Device(self.name, cores, host=self.name)] if cores > 0 else []
        usable = max(0, min(gpus, cores))
        each = max(1, min(self.cores // self.gpus, cores // max(1, usable)))
        return [Device(f"{self.name} GPU", each, gpu="Ray's choice", host=self.name)] * usable


def living_nodes() -> list[Node]:
    nodes = []
    for node in (node for node in ray.nodes() if node["Alive"]):
        key, host, port = node["NodeID"], node["NodeManagerAddress"], node["NodeManagerPort"]
        host = f"[{host}]" if ":" in host else host
        counts = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        nodes.append(Node(key, f"{host}/{key[:6]}", f"{host}:{port}", *counts))
    return nodes


class Reservations:
    """The devices that a run holds: one for each learner, the strongest that are free.

    Each is a Ray placement group, so other jobs keep off it while our learners take turns on it.
    """

    def __init__(self) -> None:
        self.wanted: Sequence[DeviceRequest] = ()
        self.held: Mapping[Device, Any] = {}
        """Each device's placement group. Replaced whole, so that other threads can read it."""

    def all_devices(self) -> list[Device]:
        """Every device that the living nodes have, whether or not it is free."""
        return [device for node in living_nodes() for device in node.offers(node.cores, node.gpus)]

    def drop_lost(self) -> None:
        """Drop the devices of dead nodes. Ray takes 15 s to notice, so each is asked directly."""
        hosts = {device.host for device in self.held}
        nodes = {node.name: node.address for node in living_nodes() if node.name in hosts}
        with ThreadPoolExecutor(32) as pool:
            alive = set(compress(nodes, pool.map(is_listening, nodes.values())))
        for device in [device for device in self.held if device.host not in alive]:
            self._drop(device)

    def drop_spare(self, in_use: Collection[Device]) -> None:
        """Give back the devices that learners have finished with, left or cannot use."""
        wanted = self.wanted
        useful = [device for device in self.held if any(r.met_by(device) for r in wanted)]
        useful.sort(key=lambda device: (-device.power, device not in in_use))
        for device in [device for device in self.held if device not in useful[: len(wanted)]]:
            others = [other for other in self.held if other != device]
            needed = any(r.met_by(device) and not any(map(r.met_by, others)) for r in wanted)
            if device not in in_use and not needed:
                self._drop(device)

    def top_up(self) -> None:
        """Reserve the free devices that would help a learner."""
        asked = [(device, _reserve(device, node)) for device, node in self._choose()]
        if not asked:
            return
        ready = [group.ready() for _, group in asked]
        placed, _ = ray.wait(ready, num_returns=len(ready), timeout=_RESERVE_SECONDS)
        held = dict(self.held)
        for (device, group), answer in zip(asked, ready, strict=True):
            if answer in placed:
                taken = {other.name for other in held}
                names = chain([device.name], (f"{device.name} #{n}" for n in count(2)))
                name = next(name for name in names if name not in taken)
                held[replace(device, name=name)] = group
            else:  # Another job was quicker.
                remove_placement_group(group)
        self.held = held

    def _drop(self, device: Device) -> None:
        dropped = self.held[device]
        self.held = {other: group for other, group in self.held.items() if other != device}
        remove_placement_group(dropped)

    def _choose(self) -> Iterator[tuple[Device, Node]]:
        ours, wanted = list(self.held), self.wanted
        for device, node in sorted(self._free(), key=lambda offer: -offer[0].power):
            suited = [request for request in wanted if request.met_by(device)]
            first = any(not any(map(request.met_by, ours)) for request in suited)
            as_good = sum(other.power > WORTH_MOVING * device.power for other in ours)
            # A learner is better off with turns on a GPU than with a few cores to itself.
            outclassed = any(other.power >= len(wanted) * device.power for other in ours)
            helps = first or (as_good < len(suited) and not outclassed)
            if helps and is_listening(node.address, tries=1):
                ours.append(device)
                yield device, node

    def _free(self) -> Iterator[tuple[Device, Node]]:
        available = available_resources_per_node()
        for node in living_nodes():
            ours = [device for device in self.held if device.host == node.name]
            # What Ray reports lags behind our own reservations.
            left = available.get(node.id, {})
            cores = min(int(left.get("CPU", 0)), node.cores - sum(device.cores for device in ours))
            gpus = min(int(left.get("GPU", 0)), node.gpus - len(ours))
            yield from ((device, node) for device in node.offers(cores, gpus))


def _reserve(device: Device, node: Node) -> Any:
    bundle = {"CPU": device.cores} | ({} if device.gpu is None else {"GPU": 1})
    return placement_group([bundle], bundle_label_selector=[{"ray.io/node-id": node.id}])
