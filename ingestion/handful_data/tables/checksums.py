"""Finds a labelled image by its content: where it was, where it has moved, or as a kept copy."""

import hashlib
import io
import os
import posixpath
import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import cast

from handful_data.errors import InputError
from handful_data.files import Files, Folder
from handful_data.images.reading import decoding_threads
from .finder import ImageFinder

STORE = ".handful-examples-1"  # The number is the format's version.
"""The folder beside a table that has a small copy of each image that was labelled in the page."""
_PREFIX, _DIGITS = "sha256:", 16  # Without the prefix, a spreadsheet would turn some into numbers.
_LONGEST_STEM = 40

Named = tuple[str, str]
"""A row's path and checksum. Each week's card may have another image at the same path."""


def digest_of(files: Files, name: str) -> str:
    """A file's SHA-256, or nothing if it cannot be read."""
    with suppress(OSError, InputError), files.open(name) as file:
        return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").hexdigest()
    return ""


def checksum_of(digest: str) -> str:
    return _PREFIX + digest[:_DIGITS] if digest else ""


def is_checksum(cell: str) -> bool:
    return bool(re.fullmatch(f"{_PREFIX}[0-9a-f]{{{_DIGITS}}}", cell))


def kept_name(checksum: str, original: str, suffix: str) -> str:
    """What a copy is called in the `STORE`."""
    stem = re.sub(r"[^\w-]", "_", Path(original).stem)[:_LONGEST_STEM]
    return f"{checksum.removeprefix(_PREFIX)}-{stem}{suffix}"


def kept_copies(folder: Path) -> dict[str, str]:
    """By checksum, their paths from `folder`, in which the table lies."""
    with suppress(OSError):
        names = (name for name in os.listdir(folder / STORE) if not name.startswith("."))
        return {checksum_of(name): f"{STORE}/{name}" for name in names}
    return {}


def files_by_content(
    finder: ImageFinder, table: str, wanted: Collection[Named], pile: Iterable[str]
) -> dict[Named, str]:
    """The file of each row that has one. The paths of the `pile` are read only if need be."""
    files = finder.files

    def checksum_at(name: str) -> str:
        return checksum_of(digest_of(files, name))

    with ThreadPoolExecutor(decoding_threads()) as pool:
        near = list({name for path, _ in wanted for name in finder.candidates(path)})
        checksums = dict(zip(near, pool.map(checksum_at, near), strict=True))
        found = {
            (path, checksum): name
            for path, checksum in wanted
            for name in finder.candidates(path)
            if checksums[name] == checksum
        }
        if len(found) == len(wanted) or not isinstance(files, Folder):
            return found
        folder, others = posixpath.dirname(table), list(map(os.path.abspath, pile))
        elsewhere = {
            checksum: posixpath.join(folder, name)
            for checksum, name in kept_copies(files.path / folder).items()
        }
        elsewhere |= {own: name for name, own in checksums.items()}
        elsewhere |= zip(pool.map(checksum_at, others), others, strict=True)
    return {own: elsewhere[own[1]] for own in wanted if own[1] in elsewhere} | found
