"""Reads and writes stored folders: JSON manifests and safetensors, with no pickle.

Data files are named by their content and manifests are replaced after them, so a write that
stops at any point leaves what was there before whole.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors.numpy
from pydantic import ValidationError

from handful.core.arrays import Tensors, pack_tensors
from handful.core.errors import HandfulError, trying_to
from handful.core.files import PARTIAL, writing
from .migrations import upgrade

VERSION = 3
_DATA_FILE = re.compile(r"handful-[0-9a-f]{20}\.safetensors")
_DAMAGE = LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RuntimeError


class FolderContents:
    """Files to be written together, in the order that they were added."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def add(self, data: bytes | Tensors, sha256: str | None = None) -> str:
        content = data if isinstance(data, bytes) else pack_tensors(data)
        name = _data_name(sha256 or hashlib.sha256(content).hexdigest())
        self.files[name] = content
        return name

    def add_json(
        self, name: str, form: str, record: Mapping[str, Any], version: int = VERSION
    ) -> None:
        versioned = {"format": form, "version": version, **record}
        self.files[name] = json.dumps(versioned, indent=1).encode()

    def write(self, folder: Path, at_hand: Mapping[str, Path] | None = None) -> None:
        """`at_hand` says where some of the data files already are, so that a link will do."""
        folder.mkdir(parents=True, exist_ok=True)
        copies = at_hand or {}
        with ExitStack() as stack:  # All are written, and then renamed in their own order.
            for name in reversed(self.files):
                if copies.get(name) != folder / name:
                    partial = stack.enter_context(writing(folder / name))
                    _write(partial, self.files[name], copies.get(name))
        for path in folder.iterdir():
            if is_data_file(path.name) and path.name not in self.files:
                with suppress(OSError):
                    path.unlink()


def is_data_file(name: str) -> bool:
    return name.endswith(PARTIAL) or bool(_DATA_FILE.fullmatch(name))


def read_json(folder: Path, name: str, form: str) -> dict[str, Any]:
    try:
        record = json.loads((folder / name).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        what = form.removeprefix("handful-")
        raise HandfulError(f"{folder} is not a saved {what}: it has no {name}.") from None
    except RecursionError:
        raise HandfulError(f"Cannot read {folder / name}: it is nested too deeply.") from None
    except (OSError, ValueError) as error:
        raise HandfulError(f"Cannot read {folder / name}: {error}") from error
    if not isinstance(record, dict) or record.get("format") != form:
        raise HandfulError(f"{folder / name} was not written by Handful.")
    if record.get("version") not in range(1, VERSION + 1):
        raise HandfulError(
            f"{folder / name} has format version {record.get('version')}, "
            f"and this Handful reads versions up to {VERSION}. Upgrade Handful."
        )
    with naming_damage(folder / name):
        return upgrade(record)


def read_data(folder: Path, name: str) -> bytes:
    if not _DATA_FILE.fullmatch(name):
        raise HandfulError(f"{folder} names {name!r}, which is not one of its files.")
    with trying_to(f"read {folder / name}"):
        content = (folder / name).read_bytes()
    if _data_name(hashlib.sha256(content).hexdigest()) != name:
        raise HandfulError(f"{folder / name} is damaged: its checksum does not match.")
    return content


def read_tensors(folder: Path, name: str | None) -> Tensors:
    return safetensors.numpy.load(read_data(folder, name)) if name else {}


@contextmanager
def naming_damage(manifest: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise HandfulError(f"{manifest} is damaged at {place}: {first['msg']}.") from error
    except _DAMAGE as error:
        cause = "it lacks " * isinstance(error, KeyError) + str(error).partition("\n")[0]
        raise HandfulError(f"{manifest} is damaged: {cause}") from error


def _data_name(sha256: str) -> str:
    return f"handful-{sha256[:20]}.safetensors"


def _write(path: Path, content: bytes, copy: Path | None) -> None:
    if copy is not None:
        with suppress(OSError):
            path.hardlink_to(copy)
            return
    path.write_bytes(content)
