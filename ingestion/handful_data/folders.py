"""Takes a dataset's classes from its folders."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from . import labels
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
_CAMERA_FOLDER = re.compile(r"DCIM|\d{3}[A-Z_][A-Z\d_]{4}")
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
        return named and self._inner_classes() is not None

    def read(self, depth: int | None, kept: Sequence[str]) -> Mapping[str, list[str]]:
        """The files of each folder at that `depth`, from 1. It says what it leaves out or joins."""
        path, depth = self._files.path, depth or self._only_depth()
        folders, loose = defaultdict[str, list[str]](list), list(self._loose)
        for name in (name for held in self.classes.values() for name in held):
            parts = self._parts(name)
            (folders[parts[depth - 1]] if len(parts) > depth else loose).append(name)
        if not folders:
            return {}
        spellings = Counter(map(tidy, folders))
        respelt = labels.respellings(spellings, kept)
        classes = defaultdict[str, list[str]](list)
        for folder, held in folders.items():
            classes[respelt.get(tidy(folder), tidy(folder))] += held
        for name in [
            n for n in classes if labels.says_unlabelled(n) and not labels.is_kept(n, kept)
        ]:
            text = "Taking the folder %s of %s for images with no label. %s"
            log.warning(text, name, path, labels.how_to_keep(name))
            del classes[name]
        for name in (
            n for n in classes if labels.is_missing_value(n) and not labels.is_kept(n, kept)
        ):
            text = (
                "Taking the folder %s of %s for a class. If its images have no label, move it away."
            )
            log.warning(text, name, path)
        every = (parts for parts in map(self._parts, self._files.names) if len(parts) > depth)
        if self._own:
            log.warning("Left out of %s, being no class: %s", path, " and ".join(self._own))
        if bare := {tidy(p[depth - 1]) for p in every if p[0] not in self._own} - spellings.keys():
            log.warning("These folders of %s hold no images: %s", path, ", ".join(sorted(bare)))
        if twins := sorted(name for name, count in spellings.items() if count > 1):
            text = "Folders of %s that differ only in spaces or accents are one class: %s"
            log.warning(text, path, ", ".join(twins))
        if respelt:
            log.warning(labels.joined_note(path, respelt))
        if loose:
            text = "Left out of %s, being in no class's folder: %s and %d more."
            log.warning(text, path, loose[0], len(loose) - 1)
        return dict(classes)

    def _only_depth(self) -> int:
        """Raises InputError unless the top folders are plainly the classes."""
        path = self._files.path
        if self.are_splits:
            example = os.path.join(path, self.root, max(self.classes, key=_is_train))
            raise InputError(
                f"The folders of {path} ({', '.join(self.classes)}) are splits, not classes. "
                f"Give one of them, such as {example}."
            )
        if inner := self._inner_classes():
            raise InputError(
                f"Which folders of {path} are the classes? Give --class-depth 1 for those like "
                f"{next(iter(self.classes))}, or --class-depth {inner[0]} for those like "
                f"{inner[1]}, which recur within them."
            )
        return 1

    def _inner_classes(self) -> tuple[int, str] | None:
        """The deepest level whose folders could be the classes too, and one of those.

        Most images lie at or below it, and its names recur from one top folder to the next.
        """
        paths = Counter(
            tuple(self._parts(name)[:-1]) for held in self.classes.values() for name in held
        )
        for depth in range(max(map(len, paths), default=0), 1, -1):
            deep = [path for path in paths if len(path) >= depth and _may_be_class(path[depth - 1])]
            pairs = {(tidy(path[0]), tidy(path[depth - 1])) for path in deep}
            names = Counter(name for _, name in pairs)
            recurring = [name for name, count in names.items() if count > 1]
            if recurring and len(names) > 1 and 2 * sum(paths[own] for own in deep) > paths.total():
                return depth, min(recurring)
        return None

    def _parts(self, name: str) -> list[str]:
        return name.removeprefix(self.root).split("/") if name.startswith(self.root) else [name]


def _split_of(folder: str) -> str | None:
    """By any word of its name, as in `seg_train`, `TrainImages` or `val2017`."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder)]
    return next((s for s, word in _SPLIT_WORDS.items() if any(map(word.fullmatch, words))), None)


def _may_be_class(folder: str) -> bool:
    return not (_split_of(folder) or _PART.fullmatch(folder) or _CAMERA_FOLDER.fullmatch(folder))


def _is_train(folder: str) -> bool:
    return _split_of(folder) == "train"
