"""A cluster's nodes, and the devices that they offer."""

from collections.abc import Mapping
from dataclasses import dataclass

import ray

from ...core.devices import Device, Needs, check_needs


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cores: int
    gpus: int

    def offers(self, cores: int, gpus: int) -> list[Device]:
        """The devices that so many free cores and GPUs make. A GPU's cores are kept for it."""
        name = f"{self.address.rpartition(':')[0]}/{self.id[:6]}"
        if not self.gpus:
            return [Device(name, cores, host=name)] if cores > 0 else []
        count = max(0, min(gpus, cores))
        each = max(1, min(self.cores // self.gpus, cores // max(1, count)))
        return [Device(f"{name} GPU", each, gpu="Ray's choice", host=name)] * count


def living_nodes() -> list[Node]:
    return [
        Node(
            node["NodeID"],
            _address(node["NodeManagerAddress"], node["NodeManagerPort"]),
            *(int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU")),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def check_possible(learners: Mapping[str, Needs]) -> None:
    offers = [device for node in living_nodes() for device in node.offers(node.cores, node.gpus)]
    check_needs(learners, offers, "the Ray cluster")


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
