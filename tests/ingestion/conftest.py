"""One dataset, as class folders and as TFRecords."""

import pytest

from convert import write_records
from handful_ingestion.data.datasets import read_dataset
from handful_ingestion.data.splits import split_classes
from support import write_class_folders


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return read_dataset(write_class_folders(tmp_path_factory.mktemp("data") / "blocks", 30, 24))


@pytest.fixture(scope="module")
def records(original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    write_records(original, split_classes(original, 0, 5, 20), folder)
    return folder
