"""Finds the image that a cell of a label table names."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from handful_data.errors import InputError
from handful_data.files import Files, Folder
from handful_data.images.formats import has_image_suffix, is_image
from handful_data.text import tidy
from .receipts import base_of

_KEY_PARTS = 3
_URL = re.compile(r"\w{2,}://|/data/(upload|local-files)/")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio adds it to each file's name.
_IMAGE_FOLDER = re.compile(r"([a-z]+[ _-]?)?(image|img|photo|picture|jpe?g)s?([ _-][^\W_]+)?", re.I)

_Key = tuple[str, ...]


class ImageFinder:
    """Looks first for the very path, and then for a file of that name or id near the table."""

    def __init__(self, files: Files, table: str) -> None:
        self.files, self._table = files, table
        self._folder = table[: table.rfind("/") + 1]
        self._near = [f"{self._folder}images/", self._folder]
        if isinstance(files, Folder):
            steps = range(1, len((files.path / self._folder).resolve().parts))
            self._far = [*(self._folder + "../" * step for step in steps), os.getcwd()]
            if base := base_of(files.path / table):
                self._near.insert(0, posixpath.join(self._folder, base).removesuffix("/."))
        else:
            self._far = [f"{above.as_posix()}/" for above in Path(self._folder).parents]
        self._known: dict[str, list[str]] = {}

    def candidates(self, cell: str) -> list[str]:
        """The files that it may name. There are several only if they fit it equally well."""
        if cell not in self._known:
            path = _path_of(cell)
            # A bare name says too little to be trusted in a folder far from the table.
            first, last = (self._far, []) if "/" in path else ([], self._far[-1:])
            self._known[cell] = (
                self._exactly(path, self._near + first)
                or self._below.find(path)
                or self._exactly(path, last)
                or self._beside.find(path)
            )
        return self._known[cell]

    def has_moved(self, cell: str, name: str) -> bool:
        """Whether the file was found in another place than the cell says or implies."""
        if "/" not in (path := _path_of(cell)):
            return name.startswith("../") and name in self._beside.find(path)
        return not tidy(f"/{name}").endswith("/" + tidy(path).lstrip("/"))

    def fit(self, cell: str) -> int:
        """How many of the folders that it names, from the innermost on, are those of its file."""
        return max((_shared_folders(cell, name) for name in self.candidates(cell)), default=0)

    def settle(self, labels: Mapping[str, str]) -> dict[str, list[str]]:
        """The `candidates` of a whole column, given its cells' labels, less the plainly worse."""
        found = {cell: self.candidates(cell) for cell in labels}
        covered = Counter(f for own in found.values() for f in set(map(posixpath.dirname, own)))
        table = Path(self._table).stem.casefold()

        def rank(name: str, cell: str) -> tuple[int, ...]:
            folder = posixpath.dirname(name)
            return (
                _shared_folders(cell, name),
                tidy(posixpath.basename(folder)) == labels[cell],
                covered[folder] == len(found),
                table in folder.casefold(),
                bool(_IMAGE_FOLDER.fullmatch(posixpath.basename(folder))),
            )

        for cell, names in found.items():
            if len(names) > 1:
                best = max(rank(name, cell) for name in names)
                found[cell] = [name for name in names if rank(name, cell) == best]
        return _without_neighbours(found)

    def _exactly(self, path: str, folders: Sequence[str]) -> list[str]:
        names = [posixpath.join(folder, path).removeprefix("./") for folder in folders]
        if not isinstance(self.files, Folder):  # On disk, `..` may leave a linked folder.
            names = list(map(posixpath.normpath, names))
        return next(([name] for name in names if path and self.files.has(name)), [])

    @cached_property
    def _below(self) -> "_Index":
        return _Index(self.files, [n for n in self.files.names if n.startswith(self._folder)])

    @cached_property
    def _beside(self) -> "_Index":
        """For a table with no image below it: `images/`, say, next to its own `annotations/`."""
        if self._below.has_images:
            return self._below
        if self._folder or not isinstance(self.files, Folder):
            return _Index(self.files, self.files.names)
        names, here = list[str](), self.files.path.resolve()
        with suppress(OSError, InputError):
            for folder in sorted(here.parent.iterdir()):
                if _IMAGE_FOLDER.fullmatch(folder.name) and folder != here and folder.is_dir():
                    names += [f"../{folder.name}/{name}" for name in Folder(folder).names]
        return _Index(self.files, names)


def path_within(folder: str, path: str) -> str:
    """A `folder` that ends in the file's own name is its whole path."""
    folder = folder.replace("\\", "/").rstrip("/")
    is_whole = f"/{folder}".endswith(f"/{path}")
    return folder if is_whole else f"{folder}/{path}" if folder else path


def _without_neighbours(found: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """A row of one camera's folder takes no file from the folder that others call by its name."""

    def claim(cell: str, name: str) -> tuple[str, int]:
        return posixpath.dirname(name), _path_of(cell).count("/")

    best = Counter[tuple[str, int]]()
    for cell, name in ((cell, name) for cell, names in found.items() for name in names):
        best[claim(cell, name)] = max(best[claim(cell, name)], _shared_folders(cell, name))
    return {
        cell: [name for name in names if _shared_folders(cell, name) == best[claim(cell, name)]]
        for cell, names in found.items()
    }


def _shared_folders(cell: str, name: str) -> int:
    return _shared_ends(posixpath.dirname(_path_of(cell)), posixpath.dirname(name))


@lru_cache(1024)
def _shared_ends(first: str, second: str) -> int:
    parts = ([_folded(part) for part in own.split("/")[::-1] if part] for own in (first, second))
    return sum(takewhile(bool, map(eq, *parts)))


class _Index:
    """Images by the ends of their paths, whatever their suffix, letter case and leading zeros."""

    def __init__(self, files: Files, names: Sequence[str]) -> None:
        self._names: dict[_Key, list[str]] = defaultdict(list)
        self._folders: set[str] = set()
        for name in (name for name in names if is_image(files, name)):
            self._folders.update(map(_folded, name.split("/")[:-1]))
            for key in _keys(name):
                self._names[key].append(name)

    @property
    def has_images(self) -> bool:
        return bool(self._names)

    def find(self, path: str) -> list[str]:
        folder, name = posixpath.split(path)
        # If we have a folder of that name, a file in another is not the one that is meant.
        fewest_parts = 1 + (_folded(posixpath.basename(folder)) in self._folders)
        for spelling in (name, _UPLOAD_PREFIX.sub("", name)) if name else ():
            for key in _keys(posixpath.join(folder, spelling)):
                if len(key) >= fewest_parts and key in self._names:
                    return _closest(self._names[key], spelling)
        return []


def _closest(names: list[str], spelling: str) -> list[str]:
    for form in (tidy, _folded, lambda name: _folded(_stem(name))):
        if same := [name for name in names if form(posixpath.basename(name)) == form(spelling)]:
            return same
    return names


def _keys(path: str) -> Iterator[_Key]:
    """Longest first."""
    *folders, stem = map(_folded, _stem(path).split("/")[-_KEY_PARTS:])
    stem = (stem.lstrip("0") or "0") if stem.isdigit() else stem  # A spreadsheet drops the zeros.
    return ((*folders[start:], stem) for start in range(len(folders) + 1))


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0] if has_image_suffix(name) else name


def _folded(name: str) -> str:
    return tidy(name).casefold().replace(" ", "_")


def _path_of(cell: str) -> str:
    if _URL.match(cell):
        cell = unquote(cell.rpartition("?d=")[2].partition("?")[0]).removeprefix("file://")
    return cell.replace("\\", "/").removeprefix("./")
