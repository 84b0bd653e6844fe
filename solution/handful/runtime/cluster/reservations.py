"""Reserves a device for each learner, as far as the cluster has them, while nodes come and go.

A device is one GPU with its share of a node's cores or, where there is no GPU, a node's free
cores. Each is a placement group, so other jobs keep off it while our learners take turns on it.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray._private.state import available_resources_per_node
from ray.util import placement_group, remove_placement_group

from ..placement import Device, Needs, check_needs
from .connection import answers

_GRANT_SECONDS = 5.0


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cores: int
    gpus: int

    @property
    def name(self) -> str:
        return f"{self.address.rpartition(':')[0]}/{self.id[:6]}"

    def offers(self, cores: float, gpus: float) -> list[Device]:
        """The devices that so many free cores and GPUs make."""
        whole = math.floor(cores)
        if count := min(math.floor(gpus), whole):
            each = max(1, min(self.cores // self.gpus, whole // count))
            return [Device(self.name, each, gpu="Ray's choice")] * count
        return [Device(self.name, whole)] if whole > 0 else []


@dataclass(frozen=True)
class Holding:
    node: Node
    group: Any


class Reservations:
    def __init__(self, learners: Mapping[str, Needs], most: int) -> None:
        self._learners, self._most = learners, most
        self._numbers = itertools.count()
        self.held: Mapping[Device, Holding] = {}
        """Replaced whole, so that other threads can read it."""

    def check_possible(self) -> None:
        offers = [device for node in _nodes() for device in node.offers(node.cores, node.gpus)]
        check_needs(self._learners, offers, "the Ray cluster")

    def drop_lost(self) -> None:
        """Ray takes 15 s or more to give a node up, so each is asked directly too."""
        nodes = list({holding.node for holding in self.held.values()} & set(_nodes()))
        with ThreadPoolExecutor(32) as pool:
            alive = set(itertools.compress(nodes, pool.map(_is_there, nodes)))
        lost = [holding for holding in self.held.values() if holding.node not in alive]
        self.held = {device: h for device, h in self.held.items() if h.node in alive}
        for holding in lost:
            remove_placement_group(holding.group)

    def top_up(self) -> None:
        asked = [(device, node, _ask(device, node)) for device, node in self._choose()]
        if not asked:
            return
        ready = [group.ready() for _, _, group in asked]
        granted, _ = ray.wait(ready, num_returns=len(ready), timeout=_GRANT_SECONDS)
        new = {}
        for (device, node, group), answer in zip(asked, ready, strict=True):
            if answer not in granted:  # Another job was quicker.
                remove_placement_group(group)
                continue
            if device.gpu is not None:
                device = replace(device, name=f"{device.name} GPU {next(self._numbers)}")
            new[device] = Holding(node, group)
        self.held = {**self.held, **new}

    def _choose(self) -> Iterator[tuple[Device, Node]]:
        """First a device for each learner that has none to run on, then more, up to one each."""
        ours = list(self.held)
        needs = sorted(self._learners.values(), key=lambda n: (n.gpu, n.cores), reverse=True)
        if len(ours) >= self._most and all(_can_run(need, ours) for need in needs):
            return
        free = sorted(self._free(), key=lambda offer: -offer[0].power)
        for spare, need in itertools.product((False, True), needs):
            if len(ours) < self._most if spare else not _can_run(need, ours):
                gpus_only = spare and any(device.gpu is not None for device in ours)
                for device, node in free:
                    if need.met_by(device) and not (gpus_only and device.gpu is None):
                        free.remove((device, node))
                        ours.append(device)
                        yield device, node
                        break

    def _free(self) -> Iterator[tuple[Device, Node]]:
        available = available_resources_per_node()
        for node in _nodes():
            ours = [device for device, holding in self.held.items() if holding.node == node]
            if any(device.gpu is None for device in ours):
                continue
            # What Ray reports lags behind our own reservations.
            left = available.get(node.id, {})
            cores = min(left.get("CPU", 0), node.cores - sum(device.cores for device in ours))
            offers = node.offers(cores, min(left.get("GPU", 0), node.gpus - len(ours)))
            if offers and answers(node.address):
                yield from ((device, node) for device in offers)


def _can_run(need: Needs, devices: Sequence[Device]) -> bool:
    return any(need.met_by(device) for device in devices)


def _is_there(node: Node) -> bool:
    return answers(node.address) or answers(node.address)  # One lost packet is no lost node.


def _nodes() -> list[Node]:
    return [
        Node(
            node["NodeID"],
            _address(node["NodeManagerAddress"], node["NodeManagerPort"]),
            *(int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU")),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _ask(device: Device, node: Node) -> Any:
    bundle = {"CPU": device.cores} | ({} if device.gpu is None else {"GPU": 1})
    return placement_group([bundle], bundle_label_selector=[{"ray.io/node-id": node.id}])
