"""Takes a dataset's classes from its folders."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from .errors import InputError
from .files import Files
from .terminal import printable_logger
from .text import tidy

_SPLIT_WORDS = {
    "train": re.compile("(meta)?train(ing)?(set|data|images?|imgs)?"),
    "valid": re.compile("(meta)?(val|valid|validation|dev)(set|data|images?|imgs)?"),
    "test": re.compile("(meta)?(test(ing)?|eval(uation)?|holdout)(set|data|images?|imgs)?"),
}
_PART = re.compile(r"(fold|split|part|batch|set)[\W_]*(\d+|[a-z])", re.IGNORECASE)
_MOST_BESIDE_SPLITS = 2  # Such as `ground_truth` or `seg_pred`.
DOUBTFUL, UNKNOWN, RECORD = "_doubtful", "_unknown", ".handful-sorted.json"
"""What Handful adds beside the classes when it sorts images into folders."""

log = printable_logger(__name__)


class ClassFolders:
    """The folders of images at the top of a dataset, below any that only wrap them."""

    def __init__(self, files: Files, images: Sequence[str]) -> None:
        self._files = files
        # What lies below the doubtful folder is no class, even if nothing has been accepted.
        inner = re.compile(f"((^|/){DOUBTFUL})/.*", re.DOTALL)
        folders = {inner.sub(r"\1", posixpath.dirname(name)) for name in images if "/" in name}
        root = posixpath.commonpath(folders) if folders else ""
        if len(folders) == 1:  # A lone class is still a class.
            root = posixpath.dirname(root)
        self.root = f"{root}/" if root else ""
        self.classes: dict[str, list[str]] = {}
        self._loose = []
        for name in images:
            if len(parts := self._parts(name)) > 1:
                self.classes.setdefault(tidy(parts[0]), []).append(name)
            else:
                self._loose.append(name)
        is_sorted = DOUBTFUL in self.classes or files.has(self.root + RECORD)
        self._own = [name for name in (DOUBTFUL, UNKNOWN) if is_sorted and name in self.classes]
        for name in self._own:
            del self.classes[name]

    @property
    def are_splits(self) -> bool:
        kinds = list(map(_split_of, self.classes))
        if len(set(kinds) - {None}) > 1:
            return kinds.count(None) <= _MOST_BESIDE_SPLITS
        named = any(kinds) or all(map(_PART.fullmatch, self.classes))
        return named and bool(self._shared_subfolders())

    def read(self) -> Mapping[str, list[str]]:
        """Each class's files. It says what it leaves out or joins."""
        path = self._files.path
        if self.are_splits:
            example = os.path.join(path, self.root, max(self.classes, key=_is_train))
            raise InputError(
                f"The folders of {path} ({', '.join(self.classes)}) are splits, not classes. "
                f"Give one of them, such as {example}."
            )
        if not self.classes:
            return {}
        tops = {parts[0] for parts in map(self._parts, self._files.names) if len(parts) > 1}
        spellings = sorted(map(tidy, tops.difference(self._own)))
        if self._own:
            log.warning("Left out of %s, being no class: %s", path, " and ".join(self._own))
        if bare := sorted(set(spellings) - self.classes.keys()):
            log.warning("These folders of %s hold no images: %s", path, ", ".join(bare))
        if twins := sorted({one for one, other in pairwise(spellings) if one == other}):
            text = "Folders of %s that differ only in spaces or accents are one class: %s"
            log.warning(text, path, ", ".join(twins))
        if self._loose:
            text = "Left out of %s, being in no class's folder: %s and %d more."
            log.warning(text, path, self._loose[0], len(self._loose) - 1)
        if shared := self._shared_subfolders():
            log.warning(
                "The classes of %s are its folders, such as %s. If you mean the folders within "
                "them, such as %s, give one of the outer ones.",
                *(path, next(iter(self.classes)), min(shared)),
            )
        return self.classes

    def _shared_subfolders(self) -> set[str]:
        """Those that every class has, if each has nothing but subfolders, and two at least."""
        below = [
            {tidy(parts[1]) if len(parts) > 2 else "" for parts in map(self._parts, names)}
            for names in self.classes.values()
        ]
        shared = set.intersection(*below) if len(below) > 1 else set()
        return shared if len(shared) > 1 and not any("" in own for own in below) else set()

    def _parts(self, name: str) -> list[str]:
        return name.removeprefix(self.root).split("/") if name.startswith(self.root) else [name]


def _split_of(folder: str) -> str | None:
    """By any word of its name, as in `seg_train`, `TrainImages` or `val2017`."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder)]
    return next((s for s, word in _SPLIT_WORDS.items() if any(map(word.fullmatch, words))), None)


def _is_train(folder: str) -> bool:
    return _split_of(folder) == "train"
