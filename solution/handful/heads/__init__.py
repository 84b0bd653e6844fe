"""Heads: from a task's features to class logits, for many tasks at once."""

from typing import Any

from ..core.errors import HandfulError
from ..core.settings import Space, nearest, parse_space
from .base import Head
from .kernel_ridge import KernelRidge
from .lda import ShrinkageLda
from .prototypes import Prototypes
from .ridge import Ridge
from .self_training import SelfTraining
from .soft_kmeans import SoftKMeans

HEADS: dict[str, type[Head]] = {
    head.kind: head
    for head in (Prototypes, Ridge, ShrinkageLda, SoftKMeans, SelfTraining, KernelRidge)
}


def parse_head(values: dict[str, Any], where: str) -> Space[Head]:
    """Read {"kind": ..., <its settings or ranges>}."""
    settings = dict(values)
    kind = settings.pop("kind", None)
    if not isinstance(kind, str) or kind not in HEADS:
        raise HandfulError(f"{where}kind: {kind!r} is not a head. {nearest(kind, HEADS)}")
    return parse_space(HEADS[kind], settings, where)


def dump_head(head: Head) -> dict[str, Any]:
    return {"kind": head.kind, **head.model_dump()}
