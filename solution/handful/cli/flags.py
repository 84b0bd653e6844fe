"""What a command's flags say: how to read its files, and how to train."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import fields
from pathlib import Path
from typing import Any

from handful.sorting.boxes.reading import boxes_if_any
from handful.sorting.boxes.regions import labelled_crops
from handful.sorting.cluster.means import Means, means_on
from handful.sorting.images.decoding import decoding_from
from handful.sorting.images.items import Item, items_of
from handful.sorting.images.labels import labelled
from handful.sorting.learning.options import Options, Run
from handful_data.datasets import Dataset, DatasetPath
from handful_data.images.rasters import Decoding
from handful_data.layouts import read_datasets
from handful_data.tables.label_table import TableOptions


def places(arguments: Namespace, paths: Sequence[Path]) -> list[DatasetPath]:
    options = table_options(arguments)._asdict()
    return [DatasetPath(path, class_depth=arguments.class_depth, **options) for path in paths]


def table_options(arguments: Namespace) -> TableOptions:
    columns = arguments.image_column, arguments.label_column
    return TableOptions(*columns, arguments.encoding, tuple(arguments.keep_class))


def decoding_of(arguments: Namespace) -> Decoding:
    return decoding_from(arguments.pixel_range, arguments.page)


def boxes_of(arguments: Namespace) -> DatasetPath | None:
    return places(arguments, [arguments.boxes])[0] if arguments.boxes else None


def datasets_of(arguments: Namespace) -> list[Dataset]:
    return read_datasets(places(arguments, arguments.data), decoding_of(arguments))


def examples_of(arguments: Namespace) -> tuple[list[Item], list[Any]]:
    """The images and labels of `--support`, if it is given."""
    if not arguments.support:
        return [], []
    paths = getattr(arguments, "images", None) or getattr(arguments, "unlabelled", [])
    pile = items_of(places(arguments, paths))
    (support,) = places(arguments, [arguments.support])
    if getattr(arguments, "regions", None):  # The examples may then be boxes too.
        images = list(pile)
        if (frames := boxes_if_any(support, images, decoding_of(arguments))) is not None:
            return labelled(labelled_crops(frames), None)
        pile = iter(images)
    return labelled(support, None, pile=pile)


def means_of(
    arguments: Namespace, advice: str = "", verbose: bool = True
) -> AbstractContextManager[Means]:
    return means_on(arguments.backend, arguments.address, verbose, advice)


def run_of(arguments: Namespace) -> Run:
    given = vars(arguments)
    options = Options(**{own.name: given[own.name] for own in fields(Options) if own.name in given})
    return Run(options, given.get("out"), given.get("resume", False), arguments.started)
