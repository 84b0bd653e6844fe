"""Bad input and full disks get one clear message, and names stay text."""

import json
import shutil
import subprocess

import pytest

import handful
from support import (
    ROOT,
    class_images,
    handful_command,
    handful_here,
    tiny,
    write_class_folders,
    write_config,
)

TINY = "tiny_learners:Tiny"


@pytest.fixture
def using(model_folder, tmp_path):
    few = write_class_folders(tmp_path / "few", 3, 4)
    return "--model", model_folder, "--allow", TINY, "--support", few


def refused(result, words):
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert words in result.stderr


@pytest.mark.parametrize("flags", [[], ["--out=/dev/full"]])
def test_output_to_a_full_device(using, flags):
    with open("/dev/full", "w") as full:
        command = handful_command("predict", *using, using[-1], *flags)
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    refused(result, "No space left")


def test_a_deeply_nested_model(model_folder, using, tmp_path):
    copy = shutil.copytree(model_folder, tmp_path / "model")
    (copy / "model.json").write_text('{"a":' * 100_000)
    refused(
        handful_here("evaluate", *using, "--model", copy), "model.json: it is nested too deeply"
    )


def places_in(value, path=()):
    """The path to each part of some JSON, but only to the first entry of each list."""
    yield path
    entries = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:1] if isinstance(value, list) else ())
    )
    for key, entry in entries:
        if key != "history":
            yield from places_in(entry, (*path, key))


@pytest.mark.slow
@pytest.mark.parametrize("wrong", ["text", -1, "DELETE"], ids=repr)
def test_any_edit_to_a_predictor_either_works_or_is_named(tmp_path, wrong):
    folder = shutil.copytree(ROOT / "tests/stored/2/predictor", tmp_path / "predictor")
    text, named = (folder / "predictor.json").read_text(), 0
    for *path, last in filter(None, places_in(json.loads(text))):
        record = parent = json.loads(text)
        for key in path:
            parent = parent[key]
        parent[last] = wrong
        if wrong == "DELETE":
            del parent[last]
        (folder / "predictor.json").write_text(json.dumps(record))
        try:
            predictor = handful.load_predictor(folder)
        except handful.HandfulError:
            named += 1
            continue
        answer = next(predictor.explain(class_images(0, 1), nearest=6))
        assert answer.label in predictor.classes_, (path, last)
    assert named > 20


@pytest.mark.parametrize("train", [[], ["class2", "class3"]])
def test_too_few_train_classes_name_the_splits(tmp_path, train):
    data = write_class_folders(tmp_path / "data", 4, 12)
    (data / "splits.json").write_text(json.dumps({"train": train, "test": ["class0", "class1"]}))
    config = write_config(tmp_path, [tiny("one")])
    refused(handful_here("fit", data, "--config", config, "--out", tmp_path / "m"), "splits.json")


def test_too_many_classes_are_refused_before_any_is_read(using, tmp_path):
    for number in range(2001):
        (tmp_path / "many" / str(number)).mkdir(parents=True)
        (tmp_path / "many" / str(number) / "0.png").touch()
    result = handful_here("evaluate", *using, "--support", tmp_path / "many")
    refused(result, "2001 classes, and the limit is 2000")


def test_control_characters_in_names_are_escaped(using, tmp_path, caplog):
    few, name = using[-1], "a\x1b[2J\x07\r\x9bz"
    (few / "class0").rename(few / name)
    (few / name / f"{name}.png").write_text("no image")
    for command in (
        ("check", few),
        ("predict", *using, few),
        ("evaluate", *using),
        ("check", name),
    ):
        result = handful_here(*command, cwd=tmp_path)
        assert r"a\x1b[2J\x07" in result.stdout + result.stderr
        assert not set("\x1b\x07\r\x9b") & set(result.stdout + result.stderr)
    handful.load(using[1], allow=TINY).fit(few)
    assert r"a\x1b[2J" in caplog.text
