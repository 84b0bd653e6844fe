"""Reads a dataset: a folder a class or a label table, zipped or not, or TFRecords."""

import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial
from pathlib import Path

from PIL import Image

from .errors import InputError, NoLabelsError
from .files import Files, open_files, read_file
from .folders import ClassFolders
from .images.rasters import Decoding
from .images.reading import fit_decoding, read_image, read_sample
from .labels import almost_alike
from .listing import left_out, list_files
from .records import SPEC, read_records
from .tables.label_table import Labelled, LabelTable, TableOptions
from .tables.marked import Marked
from .tables.sheets import TABLE_SUFFIXES
from .terminal import printable_logger
from .text import read_json_object, tidy

SPLITS = ("train", "valid", "test")
_TABLE_STEMS = "labels", "metadata"

log = printable_logger(__name__)


@dataclass(frozen=True)
class DatasetPath(os.PathLike[str]):
    """A dataset's path, with what cannot be told from its files. It serves wherever a path does.

    Attributes:
        path: A folder, a zip or a label table.
        image_column, label_column: A heading of its table, or a column's number from 1.
        encoding: That of its table, or of the names in its zip, such as "cp1251".
        class_depth: Which level of folders are the classes, from 1.
        keep_classes: Names that are classes as they stand, such as "NA". They may have wildcards.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    image_column: str | int | None = None
    label_column: str | int | None = None
    encoding: str | None = None
    class_depth: int | None = None
    keep_classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        names = [self.keep_classes] if isinstance(self.keep_classes, str) else self.keep_classes
        object.__setattr__(self, "keep_classes", tuple(map(tidy, names)))

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "DatasetPath":
        return path if isinstance(path, cls) else cls(path)


@dataclass(frozen=True)
class Dataset:
    """A labelled image dataset: its files, its classes and any splits that it declares."""

    name: str
    files: Files
    classes: Mapping[str, list[str]]
    """Class name to file names, in order of first appearance."""
    declared_splits: Mapping[str, list[str]] | None
    groups: Mapping[str, str] = field(default_factory=dict)
    """For files whose table names one: the patient, site or video that they come from."""
    of_no_class: Sequence[str] = ()
    """The files that its table marks as of none of the classes."""
    drawn: Mapping[str, str] = field(default_factory=dict)
    """For files that were drawn for an audit, what their table says of the draw."""
    marks: Mapping[str, Sequence[Marked]] = field(default_factory=dict)
    """For files on which the labelling page has marked things, those boxes and points."""
    asked: Decoding = field(default_factory=Decoding)
    """What the user has set of its `decoding`."""

    @cached_property
    def decoding(self) -> Decoding:
        names = [name for held in self.classes.values() for name in held]
        return fit_decoding(self.asked, names, partial(read_sample, self.files))

    def image(self, file_name: str, side: int | None = None) -> Image.Image:
        return read_image(self.files, file_name, side, self.decoding)


def read_dataset(place: str | os.PathLike[str], pile: Iterable[str] = ()) -> Dataset:
    """`pile` has the paths among which a table's images may be, if they have moved."""
    given, path = DatasetPath.of(place), Path(place)
    if os.path.isfile(path / SPEC):
        return Dataset(path.resolve().name, *read_records(path))
    if (depth := given.class_depth) is not None and depth < 1:
        raise InputError(f"The depth of the classes' folders is a number from 1, not {depth}.")
    if os.path.isfile(path) and path.suffix.lower() in TABLE_SUFFIXES:
        files = open_files(path.parent)
        labelled = _open_table(files, path.name, given).read(pile)
        root, names = "", os.listdir(files.path)
    else:
        files = open_files(path, given.encoding)
        listing = list_files(files)
        for note in left_out(files, listing):
            log.warning(note)
        folders = ClassFolders(files, listing.images)
        if depth is None and (table := _choose_table(files, folders, len(listing.images), given)):
            labelled, root = table.read(pile), table.name
        else:
            labelled, root = (
                Labelled(dict(folders.read(depth, given.keep_classes)), {}),
                folders.root,
            )
        names = files.names
    if not (classes := labelled.classes):
        raise NoLabelsError(
            f"{path} holds no labelled images. Expected a folder of images for each class, "
            "or a table that names images and their classes."
        )
    if alike := [" and ".join(own) for own in almost_alike(classes)]:
        text = "These classes of %s are spelt almost alike, and are kept apart: %s"
        log.warning(text, path, "; ".join(alike[:10]))
    splits = None
    if declared := [n for n in _at_or_above(root, names) if _is_named(n, "splits.json")]:
        where = str(files.path / declared[0])
        listed = read_json_object(read_file(files, declared[0]), where)
        splits = _declared_splits(listed, where, classes)
    name = files.path.resolve().name if files.path.is_dir() else path.stem
    return Dataset(name, files, classes, splits, *labelled[1:])


def _at_or_above(root: str, names: Sequence[str]) -> list[str]:
    """The files beside the classes or in a folder that wraps them, innermost first."""
    near = [name for name in names if root.startswith(name[: name.rfind("/") + 1])]
    return sorted(near, key=lambda name: -name.count("/"))


def _is_named(name: str, *wanted: str) -> bool:
    return posixpath.basename(name).lower() in wanted


def _open_table(files: Files, name: str, given: DatasetPath) -> LabelTable:
    """Meta-Album's `info.json` names the columns, unless the user has."""
    info_name, info = posixpath.join(posixpath.dirname(name), "info.json"), {}
    if files.has(info_name):
        info = read_json_object(read_file(files, info_name), str(files.path / info_name))
    image = given.image_column or info.get("image_column_name")
    label = given.label_column or info.get("category_column_name")
    columns = (None if column is None else str(column) for column in (image, label))
    options = TableOptions(next(columns), next(columns), given.encoding, tuple(given.keep_classes))
    return LabelTable(files, name, options)


def _choose_table(
    files: Files, folders: ClassFolders, images: int, given: DatasetPath
) -> LabelTable | None:
    """The table that gives a folder's or a zip's classes, or None if its folders do."""
    usual = [stem + suffix for stem in _TABLE_STEMS for suffix in (".csv", ".tsv", ".xlsx")]
    near = [
        n for n in _at_or_above(folders.root, files.names) if n.lower().endswith(TABLE_SUFFIXES)
    ]
    named = [name for wanted in usual for name in near if _is_named(name, wanted)]
    nested = [name for name in files.names if _is_named(name, usual[0]) and name not in near]
    if len(folders.classes) > 1 and not folders.are_splits:
        for name in named or (nested if len(nested) == 1 else []):
            if table := _table_over_folders(files, name, images, given):
                return _unless_nested(table, folders, name in nested)
        return None
    tables, errors = list[LabelTable](), list[InputError]()
    for name in [*named, *(name for name in near if name not in named), *nested]:
        try:
            table = _open_table(files, name, given)
        except InputError as error:
            errors += [error] * (name in named)
            continue
        if name in named and not table.is_ours:
            return table
        if table.count_images() and not (name in nested and folders.are_splits):
            tables.append(table)
    tables = [table for table in tables if not table.is_ours] or tables
    if len(tables) > 1:
        raise InputError(f"Both {tables[0].where} and {tables[1].where} name images. Give one.")
    if errors and not (tables or folders.are_splits):
        raise errors[0]
    return next(iter(tables), None)


def _table_over_folders(
    files: Files, name: str, images: int, given: DatasetPath
) -> LabelTable | None:
    """The table, if it is plainly what labels the images, though they lie in several folders."""
    where, reason = files.path / name, "does not label its images"
    with suppress(InputError):
        table = _open_table(files, name, given)
        count, is_usual = table.count_images(), _is_named(name, "labels.csv")
        if table.is_ours:
            reason = "has Handful's own answers"
        elif (count and table.has_image_heading and table.has_label_heading) or (
            count > images / 2 and (table.has_label_heading or is_usual)
        ):
            return table
    text = "Taking the classes of %s from its folders: %s %s. To use the table, give its path."
    log.warning(text, files.path, where, reason)
    return None


def _unless_nested(table: LabelTable, folders: ClassFolders, is_nested: bool) -> LabelTable:
    if is_nested:
        raise InputError(
            f"There are both {table.where} and folders of images beside its own. "
            "Give the table or its folder, or move the table away."
        )
    example = next(iter(folders.classes))
    log.warning("Taking the classes from %s, not from folders such as %s.", table.where, example)
    return table


def _declared_splits(
    declared: Mapping[str, object], where: str, classes: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {split: [] for split in SPLITS}
    owners: dict[str, str] = {}
    for split, listed in declared.items():
        if split not in SPLITS or not isinstance(listed, list):
            raise InputError(
                f"{where}: expected lists of classes under train, valid and test, not {split!r}."
            )
        for name in dict.fromkeys(tidy(str(entry)) for entry in listed):
            if name not in classes:
                raise InputError(f"{where}: the {split} class {name!r:.80} is not in the dataset.")
            if owners.setdefault(name, split) != split:
                raise InputError(f"{where}: class {name!r} is in both {owners[name]} and {split}.")
            splits[split].append(name)
    return splits
