"""The unzipped bundle under each edition's calling sequence."""

import json
import shutil
import sys
import sysconfig
import threading
import time
import zipfile
from argparse import Namespace

import numpy as np
import pytest

from handful.cli.commands.meta import bundle as bundling
from handful.hosts.torch_streams import to_pixels
from handful.model.config.hyperparameters import read_config
from networks import save_encoder
from support import HELPERS, environment_with, handful, handful_here, run, tiny, write_config


@pytest.fixture(scope="module")
def submission(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    shutil.copy(HELPERS / "tiny_learners.py", folder)
    learners = [tiny("warm", channels=[0, 1]), tiny("cool", channels=[1, 2])]
    config = write_config(folder, learners, max_steps=3, stackers=["mean"])
    result = handful_here(
        "bundle", "--config", config, "--time-limit", 200, "--out", folder / "entry.zip"
    )
    assert result.returncode == 0, result.stderr
    shutil.unpack_archive(folder / "entry.zip", folder / "entry")
    return folder / "entry"


@pytest.fixture
def host(request, submission, tmp_path):
    """Runs the host where Handful is absent, or where another version of it is installed."""
    (tmp_path / "site" / "handful").mkdir(parents=True)
    (tmp_path / "site" / "handful" / "__init__.py").write_text("raise ImportError('version 0.0')")
    (tmp_path / "model_dir").mkdir()
    # With -S, the libraries are there but not the hook that an editable install of ours adds.
    path = [sysconfig.get_path("purelib")]
    path += [str(tmp_path / "site")] if request.param == "another version" else []
    script = shutil.copy(HELPERS / "organisers_host.py", tmp_path)

    def call(edition, phase):
        command = [sys.executable, "-S", script, edition, phase, submission, "model_dir"]
        result = run(command, cwd=tmp_path, env=environment_with(*path))
        assert result.returncode == 0, result.stderr

    return call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "edition", "phase"),
    [
        pytest.param("absent", "2020", "train", marks=pytest.mark.exhaustive),
        ("another version", "2021", "train-batches"),
    ],
    indirect=["host"],
)
def test_the_tensorflow_editions(host, edition, phase):
    """Each value occurs once: finding the code, the order of saving and the stream are apart."""
    host(edition, phase)
    host(edition, "test")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "streams"),
    [
        ("absent", "one-dataset"),
        pytest.param("another version", "two-datasets", marks=pytest.mark.exhaustive),
        pytest.param("absent", "validation", marks=pytest.mark.exhaustive),
        ("another version", "batches"),
    ],
    indirect=["host"],
)
def test_the_2022_edition(host, streams, tmp_path):
    host("2022", streams)
    training = json.loads((tmp_path / "model_dir" / "training.json").read_text())
    classes = 2 if streams in ("one-dataset", "batches") else 5
    assert f"{20 * classes} images of {classes} classes" in training["validation"]
    assert training["time_limit"] == 200


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_2022_images_of_any_channels_become_rgb(channels):
    images = np.full((2, channels, 3, 5), 0.2, np.float32)
    images[:, -1] = 1 if channels in (2, 4) else 0.2
    np.testing.assert_array_equal(to_pixels(images), np.full((2, 3, 5, 3), 51))


@pytest.mark.slow
def test_the_model_waits_for_a_code_folder_that_is_still_being_copied(submission, tmp_path):
    code = tmp_path / "code_dir"
    code.mkdir()
    shutil.copy(submission / "model.py", code)

    def slowly(source, target):
        time.sleep(0.015)
        shutil.copy(source, target)

    arguments = submission / "handful", code / "handful"
    copying = threading.Thread(
        target=shutil.copytree, args=arguments, kwargs={"copy_function": slowly}
    )
    copying.start()
    result = run([sys.executable, "-c", "import model; model.MyLearner()"], cwd=code)
    copying.join()
    assert result.returncode == 0, result.stderr


def test_a_bundle_has_what_the_platform_looks_for(submission):
    names = {path.name for path in submission.iterdir()}
    assert {"model.py", "metadata", "config.gin", "config.json", "tiny_learners.py"} <= names


def test_weights_travel_in_the_bundle_and_a_large_one_is_warned_of(tmp_path, monkeypatch, capsys):
    save_encoder("test_resnet.r160_in1k", tmp_path / "mine")
    config = write_config(
        tmp_path, [{"name": "net", "kind": "pretrained", "settings": {"encoder": "mine"}}]
    )
    monkeypatch.setattr(bundling, "CODALAB_LIMIT", 1000)
    options = {"part": "submission", "platform": "codalab", "preset": None, "time_limit": None}
    bundling.main(Namespace(out=tmp_path / "entry.zip", config=config, weights=True, **options))
    assert "300 MB" in capsys.readouterr().err
    shutil.unpack_archive(tmp_path / "entry.zip", tmp_path / "entry")
    (spec,) = read_config(tmp_path / "entry" / "hyperparameters.json5").learners
    assert spec.settings["encoder"] == str(tmp_path / "entry" / "weights" / "1-mine")


@pytest.mark.parametrize(
    ("platform", "names"), [("codalab", ["net"]), ("codabench", ["big", "net"])]
)
def test_a_spare_learner_stays_out_of_a_bundle_that_it_would_make_too_large(
    tmp_path, encoder_folder, monkeypatch, platform, names
):
    big = {
        "name": "big",
        "kind": "pretrained",
        "spare": 9,
        "settings": {"encoder": str(encoder_folder)},
    }
    config = write_config(tmp_path, [big, {"name": "net", "kind": "convnet"}])
    monkeypatch.setattr(bundling, "CODALAB_LIMIT", 1000)
    flags = "--config", config, "--weights", "--platform", platform
    told = handful_here("bundle", *flags, "--out", tmp_path / "entry.zip").stderr
    assert ("big is left out" in told) == (platform == "codalab")
    shutil.unpack_archive(tmp_path / "entry.zip", tmp_path / "entry")
    specs = read_config(tmp_path / "entry" / "hyperparameters.json5").learners
    assert [spec.name for spec in specs] == names
    assert (tmp_path / "entry" / "weights").exists() == ("big" in names)


def test_weights_that_would_not_fit_in_the_bundle_are_not_downloaded(tmp_path, monkeypatch):
    big = {"name": "big", "kind": "pretrained", "spare": 9, "settings": {"encoder": "some/giant"}}
    config = write_config(tmp_path, [big, {"name": "net", "kind": "convnet"}])
    monkeypatch.setattr(
        "huggingface_hub.get_hf_file_metadata", lambda *_, **__: Namespace(size=10**9)
    )
    told = handful_here("bundle", "--config", config, "--out", tmp_path / "entry.zip").stderr
    assert "big is left out. Its weights would pass CodaLab's limit" in told


def test_a_bundle_takes_what_a_learner_imports_from_beside_it_and_no_more(tmp_path):
    learner = "from tiny_learners import Tiny\ndef later():\n    import kit.tools"
    files = {"mine.py": learner, "kit/tools.py": "import deep", "deep.py": "", "diary.py": ""}
    (tmp_path / "kit").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    config = write_config(tmp_path, [{"name": "one", "kind": "mine:Tiny"}])
    assert handful("bundle", "--config", config, "--out", tmp_path / "entry.zip").returncode == 0
    packed = set(zipfile.ZipFile(tmp_path / "entry.zip").namelist())
    assert packed & files.keys() == files.keys() - {"diary.py"}


def test_a_bundle_never_replaces_another_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "mine.zip", "w") as archive:
        archive.writestr("thesis", "years of work")
    result = handful_here("bundle", "--no-weights", "--out", tmp_path / "mine.zip")
    assert (result.returncode, "mine.zip" in result.stderr) == (2, True)
    assert zipfile.ZipFile(tmp_path / "mine.zip").namelist() == ["thesis"]
