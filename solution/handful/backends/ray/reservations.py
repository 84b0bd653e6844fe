"""Holds a device for each learner, the strongest that are free, while nodes come and go.

Each is a placement group, so other jobs keep off it while our learners take turns on it.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray._private.state import available_resources_per_node
from ray.util import placement_group, remove_placement_group

from ...core.devices import WORTH_MOVING, Device, Needs
from .connection import answers
from .nodes import Node, living_nodes

_GRANT_SECONDS = 5.0


@dataclass(frozen=True)
class Holding:
    node: Node
    group: Any


class Reservations:
    def __init__(self) -> None:
        self.wanted: Sequence[Needs] = ()
        self.held: Mapping[Device, Holding] = {}
        """Replaced whole, so that other threads can read it."""

    def drop_lost(self) -> None:
        """Ray takes 15 s or more to give a node up, so each is asked directly too."""
        nodes = list({holding.node for holding in self.held.values()} & set(living_nodes()))
        with ThreadPoolExecutor(32) as pool:
            alive = set(itertools.compress(nodes, pool.map(_is_there, nodes)))
        self._drop([device for device, holding in self.held.items() if holding.node not in alive])

    def drop_spare(self, in_use: Collection[Device]) -> None:
        """Learners have finished, or have moved to stronger devices."""
        wanted = self.wanted
        ranked = sorted(self.held, key=lambda device: (-device.power, device not in in_use))
        for device in ranked[len(wanted) :]:
            others = [other for other in self.held if other != device]
            needed = any(n.met_by(device) and not any(map(n.met_by, others)) for n in wanted)
            if device not in in_use and not needed:
                self._drop([device])

    def top_up(self) -> None:
        asked = [(device, node, _ask(device, node)) for device, node in self._choose()]
        if not asked:
            return
        ready = [group.ready() for _, _, group in asked]
        granted, _ = ray.wait(ready, num_returns=len(ready), timeout=_GRANT_SECONDS)
        held = dict(self.held)
        for (device, node, group), answer in zip(asked, ready, strict=True):
            if answer in granted:
                names = (
                    f"{device.name} #{n}" if n > 1 else device.name for n in itertools.count(1)
                )
                name = next(name for name in names if all(name != other.name for other in held))
                held[replace(device, name=name)] = Holding(node, group)
            else:  # Another job was quicker.
                remove_placement_group(group)
        self.held = held

    def _drop(self, devices: Collection[Device]) -> None:
        groups = [self.held[device].group for device in devices]
        self.held = {device: h for device, h in self.held.items() if device not in devices}
        for group in groups:
            remove_placement_group(group)

    def _choose(self) -> Iterator[tuple[Device, Node]]:
        ours, wanted = list(self.held), self.wanted
        for device, node in sorted(self._free(), key=lambda offer: -offer[0].power):
            suited = [needs for needs in wanted if needs.met_by(device)]
            first = any(not any(map(needs.met_by, ours)) for needs in suited)
            as_good = sum(other.power > WORTH_MOVING * device.power for other in ours)
            # A learner is better off with turns on a GPU than with a few cores to itself.
            outclassed = any(other.power >= len(wanted) * device.power for other in ours)
            if (first or (as_good < len(suited) and not outclassed)) and answers(node.address):
                ours.append(device)
                yield device, node

    def _free(self) -> Iterator[tuple[Device, Node]]:
        available = available_resources_per_node()
        for node in living_nodes():
            ours = [device for device, holding in self.held.items() if holding.node == node]
            # What Ray reports lags behind our own reservations.
            left = available.get(node.id, {})
            cores = min(int(left.get("CPU", 0)), node.cores - sum(device.cores for device in ours))
            gpus = min(int(left.get("GPU", 0)), node.gpus - len(ours))
            yield from ((device, node) for device in node.offers(cores, gpus))


def _is_there(node: Node) -> bool:
    return answers(node.address) or answers(node.address)  # One lost packet is no lost node.


def _ask(device: Device, node: Node) -> Any:
    bundle = {"CPU": device.cores} | ({} if device.gpu is None else {"GPU": 1})
    return placement_group([bundle], bundle_label_selector=[{"ray.io/node-id": node.id}])
