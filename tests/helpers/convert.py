"""Writes datasets in the competitions' own formats."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from handful_data.datasets import SPLITS, Dataset
from handful_data.files import read_file
from handful_data.splits import ClassSet


def write_records(
    dataset: Dataset, splits: Mapping[str, Sequence[str]], out: Path, offset: bool = False
) -> None:
    """`meta_train/` and `meta_test/`. With `offset`, each spec lists every split."""
    import tensorflow as tf

    for folder, served in (("meta_train", ("train", "valid")), ("meta_test", ("test",))):
        listed = SPLITS if offset else served
        classes = dict(enumerate((split, name) for split in listed for name in splits[split]))
        spec = {
            "__class__": "DatasetSpecification",
            "name": dataset.name,
            "path": folder,
            "file_pattern": "{}.tfrecords",
            "classes_per_split": {s.upper(): len(splits[s]) * (s in listed) for s in SPLITS},
            "images_per_class": {n: len(dataset.classes[name]) for n, (_, name) in classes.items()},
            "class_names": {n: name for n, (_, name) in classes.items()},
        }
        (out / folder).mkdir(parents=True)
        (out / folder / "dataset_spec.json").write_text(json.dumps(spec, indent=2))
        for class_id, (split, name) in classes.items():
            if split in served:
                with tf.io.TFRecordWriter(str(out / folder / f"{class_id}.tfrecords")) as writer:
                    for file_name in dataset.classes[name]:
                        example = tf.train.Example()
                        fields = example.features.feature
                        fields["label"].int64_list.value.append(class_id)
                        fields["image"].bytes_list.value.append(read_file(dataset.files, file_name))
                        writer.write(example.SerializeToString())


def write_album(train: Mapping[str, ClassSet], test: Mapping[str, ClassSet], out: Path) -> None:
    """The 2022 folder, with one dataset for each set of classes."""
    (out / "info").mkdir(parents=True)
    lists = {"meta-train": list(train), "meta-test": list(test)}
    (out / "info" / "meta_splits.txt").write_text(json.dumps(lists))
    for folder, classes in {**train, **test}.items():
        (out / folder / "images").mkdir(parents=True)
        rows = [("FILE_NAME", "CATEGORY")]
        for name in classes.names:
            for file_name in classes.dataset.classes[name]:
                rows.append((f"{len(rows)}{Path(file_name).suffix}", name))
                image = read_file(classes.dataset.files, file_name)
                (out / folder / "images" / rows[-1][0]).write_bytes(image)
        with (out / folder / "labels.csv").open("w", newline="", encoding="utf-8") as table:
            csv.writer(table).writerows(rows)
        columns = {"image_column_name": "FILE_NAME", "category_column_name": "CATEGORY"}
        (out / folder / "info.json").write_text(json.dumps(columns))
