"""Digests of all that a result in the cache depends on."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib import metadata

from handful.core.arrays import pack_tensors
from handful.core.devices import own_device
from handful.model.member import Member
from handful.sorting.images.items import Item

_PIPELINE = "0.1.0/2"  # Change it whenever a file becomes other pixels, or pixels other features.
_LIBRARIES = "torch", "timm", "transformers", "pillow", "pillow-heif", "tifffile", "imagecodecs"


def fingerprint(member: Member) -> bytes:
    """All that a member's features depend on, besides the pixels."""
    from handful.methods.encoders.execution import arithmetic  # It imports torch.

    numbers = arithmetic(member.settings.get("precision", "auto"), own_device().kind)
    metric = member.readout.metric
    whitening = metric and hashlib.sha256(pack_tensors(asdict(metric))).hexdigest()
    return digest(member.kind, member.settings, member.blueprint, member.sha256, whitening, numbers)


def decoding_facts(item: Item) -> tuple[object, ...]:
    return item.decoding.ranges, item.decoding.page, item.decoding.by_brightest


def key_of(item: Item, kind: str) -> bytes | None:
    """For a result of that `kind`, if there is one, and the item is `identified`."""
    return digest(item.digest, decoding_facts(item), kind)[:16] if kind and item.digest else None


def digest(*facts: object) -> bytes:
    return hashlib.sha256(json.dumps([_versions(), facts], sort_keys=True).encode()).digest()


@cache
def _versions() -> dict[str, str]:
    versions = {"handful": _PIPELINE}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
