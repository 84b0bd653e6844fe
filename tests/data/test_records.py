"""Reading Meta-Dataset's specs and TFRecords."""

import json
import shutil

import pytest

from convert import write_records
from handful_data.datasets import read_dataset
from handful_data.errors import InputError
from handful_data.layouts import read_datasets
from handful_data.splits import split_classes


def bilevel(spec):
    counts = spec.pop("classes_per_split")
    spec["superclasses_per_split"] = {split: count // 3 for split, count in counts.items()}
    spec["classes_per_superclass"] = {str(n): 3 for n in range(sum(counts.values()) // 3)}
    return spec | {"__class__": "BiLevelDatasetSpecification"}


def hierarchical(spec):
    """Each split is a graph whose leaves are its classes, in no order. Roots have counts too."""
    ids, graphs, sizes = iter(spec["class_names"]), {}, {}
    for split, count in spec.pop("classes_per_split").items():
        own = [next(ids) for _ in range(count)][::-1]
        sizes[split] = {spec["class_names"][n]: spec["images_per_class"][n] for n in own}
        graphs[split] = [{"wn_id": name, "children_ids": []} for name in sizes[split]]
        if own:
            graphs[split].insert(0, {"wn_id": split, "children_ids": list(sizes[split])})
            sizes[split][split] = sum(sizes[split].values())
    changes = {"split_subgraphs": graphs, "images_per_class": sizes}
    return spec | changes | {"__class__": "HierarchicalDatasetSpecification"}


@pytest.mark.parametrize("form", [dict, bilevel, hierarchical])
@pytest.mark.parametrize("offset", [False, True])
def test_records_of_any_spec_and_numbering_hold_the_same_images(original, tmp_path, form, offset):
    splits = split_classes(original, 0, 5, 20)
    write_records(original, splits, tmp_path, offset=offset)
    for path in tmp_path.glob("*/dataset_spec.json"):
        path.write_text(json.dumps(form(json.loads(path.read_text()))))
    assert (tmp_path / "meta_test" / "24.tfrecords").exists() == offset
    train, test = read_datasets([tmp_path])
    assert train.declared_splits == {**splits, "test": []}
    assert test.declared_splits == {"train": [], "valid": [], "test": splits["test"]}
    for dataset in (train, test):
        for name, files in dataset.classes.items():
            assert dataset.image(files[-1]) == original.image(original.classes[name][-1])


@pytest.mark.parametrize("value", [3.5, "3", None, -1, True])
@pytest.mark.parametrize(
    ("form", "table", "key"),
    [
        (dict, "classes_per_split", "TEST"),
        (dict, "images_per_class", "0"),
        (bilevel, "superclasses_per_split", "TEST"),
        (bilevel, "classes_per_superclass", "0"),
    ],
)
def test_a_bad_count_in_a_spec_is_named(records, tmp_path, form, table, key, value):
    folder = shutil.copytree(records / "meta_test", tmp_path / "copy")
    spec = form(json.loads((folder / "dataset_spec.json").read_text()))
    spec[table][key] = value
    (folder / "dataset_spec.json").write_text(json.dumps(spec))
    with pytest.raises(InputError, match=f"{table}.{key} must be a whole number .* not {value!r}"):
        read_dataset(folder)


def test_damaged_records_are_named(records, tmp_path):
    folder = shutil.copytree(records / "meta_test", tmp_path / "copy")
    (folder / "0.tfrecords").write_bytes((folder / "0.tfrecords").read_bytes()[:-30])
    with pytest.raises(InputError, match=r"0\.tfrecords/23: the file has fewer whole records"):
        read_dataset(folder).image("0.tfrecords/23")
    (folder / "2.tfrecords").unlink()
    with pytest.raises(InputError, match=r"2\.tfrecords is missing"):
        read_dataset(folder)
