"""What runs on a node. Ray keeps its processes between tasks, so each loads its work once."""

import os
import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from handful.core.arrays import Tensors
from handful.model.stored_code import make_importable
from handful.sorting.images.items import Item
from .parcels import Parcel, Root

Row = dict[str, Any]
"""A batch's number, and its pickled `Parcel` or `Outcome`."""


class Shipment(NamedTuple):
    """Work as it travels, with the code of any classes of a user's own that it needs."""

    pickled: bytes
    code: Mapping[str, Tensors]


class Outcome(NamedTuple):
    """A result for each item of a batch, or None where there is none."""

    results: Sequence[Any] = ()
    failure: str = ""


def has_file(parcel: Parcel) -> bool:
    return all(parcel.unpacked())


def pack(row: Row, roots: Collection[Root]) -> Row:
    parcel: Parcel = pickle.loads(row["content"])
    return row | {"content": pickle.dumps(parcel.with_contents(roots))}


def work_on(row: Row, shipment: Sequence[Any], cores: int) -> Row:
    """`shipment` holds a reference, which Ray would otherwise resolve for every task."""
    try:
        work, items = _loaded(shipment[0], cores), pickle.loads(row["content"]).unpacked()
        results = iter(work(list(filter(None, items))))
        outcome = Outcome([item and next(results) for item in items])
    except Exception as error:  # A node may lack a library, or memory.
        outcome = Outcome(failure=f"{type(error).__name__}: {error}")
    return row | {"content": pickle.dumps(outcome)}


@lru_cache(2)  # A cascade has a student and a teacher.
def _loaded(reference: Any, cores: int) -> Callable[[Sequence[Item]], Sequence[Any]]:
    import ray

    os.environ["OMP_NUM_THREADS"] = str(cores)  # For torch, which is yet to be imported.
    shipment: Shipment = ray.get(reference)
    for kind, files in shipment.code.items():
        make_importable(kind, files.copy)
    work: Callable[[Sequence[Item]], Sequence[Any]] = pickle.loads(shipment.pickled)
    return work
