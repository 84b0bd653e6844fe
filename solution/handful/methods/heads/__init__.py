"""Heads: from a task's features to class logits, for many tasks at once."""

from typing import Any

from handful.core.errors import HandfulError
from handful.core.plugins import import_class, is_own
from handful.core.settings import Space, nearest, parse_space
from .base import Head
from .exact_transport import ExactTransport
from .kernel_ridge import KernelRidge
from .lda import ShrinkageLda
from .mct import MetaConfidence
from .prototypes import Prototypes
from .ridge import Ridge
from .self_training import SelfTraining
from .soft_kmeans import SoftKMeans

HEADS: dict[str, type[Head]] = {
    head.kind: head
    for head in (
        *(Prototypes, Ridge, ShrinkageLda),
        *(SoftKMeans, SelfTraining, KernelRidge, MetaConfidence, ExactTransport),
    )
}


def parse_head(values: dict[str, Any], where: str) -> Space[Head]:
    """Read {"kind": ..., <its settings or ranges>}. A kind of the user's own is imported."""
    settings = dict(values)
    kind = settings.pop("kind", None)
    if not isinstance(kind, str) or not (kind in HEADS or is_own(kind)):
        raise HandfulError(f"{where}kind: {kind!r} is not a head. {nearest(kind, HEADS)}")
    try:
        found = HEADS.get(kind) or import_class(kind, Head)
    except HandfulError as error:
        raise HandfulError(f"{where}kind: {error}") from None
    return parse_space(found, settings, where)


def kind_of(head: Head) -> str:
    """The name by which `parse_head` finds its class."""
    own = type(head)
    return head.kind if own in HEADS.values() else f"{own.__module__}:{own.__name__}"


def dump_head(head: Head) -> dict[str, Any]:
    return {"kind": kind_of(head), **head.model_dump(mode="json")}
