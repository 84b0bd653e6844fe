"""Reads a command's files as its flags say."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from handful_ingestion.data.datasets import Dataset, DatasetPath
from handful_ingestion.data.images.rasters import Decoding
from handful_ingestion.data.layouts import read_datasets

from ..api.decoding import decoding_from
from ..inputs.images import Picture, labelled


def places(arguments: Namespace, paths: Sequence[Path]) -> list[DatasetPath]:
    options = {key: getattr(arguments, key) for key in ("image_column", "label_column", "encoding")}
    return [DatasetPath(path, **options) for path in paths]


def decoding_of(arguments: Namespace) -> Decoding:
    return decoding_from(arguments.pixel_range, arguments.page)


def datasets_of(arguments: Namespace) -> list[Dataset]:
    return read_datasets(places(arguments, arguments.data), decoding_of(arguments))


def examples_of(arguments: Namespace) -> tuple[list[Picture], list[Any]]:
    """The images and labels of `--support`, if it is given."""
    return (
        labelled(places(arguments, [arguments.support])[0], None) if arguments.support else ([], [])
    )
