import os
import runpy
import sys

import pytest
from hypothesis import settings

from convert import write_records
from driven_clock import DrivenClock
from handful.core.choices import MODES
from handful.model.storage import save_model
from handful_data.datasets import read_dataset
from handful_data.splits import split_classes
from support import QUICK_START, WITHOUT_KERAS, meta_fit, tiny, write_class_folders

# No process may reach a model hub, but for that of the test of the default encoder.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HANDFUL_CACHE"] = "off"  # Tests of the cache give it a folder of their own.
for name in (
    "HANDFUL_CONFIG",
    "HANDFUL_TIME_LIMIT",
    "HANDFUL_SEED",
    "HANDFUL_CACHE_GB",
    "RAY_ADDRESS",
):
    os.environ.pop(name, None)
# Tests run side by side, so an idle thread that spins takes its core from another test.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
sys.path.insert(0, str(WITHOUT_KERAS))
os.environ["PYTHONPATH"] = str(QUICK_START)
runpy.run_path(str(QUICK_START / "sitecustomize.py"))

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--wall-clock",
        choices=["without", "only"],
        help="leave out the tests that assert real time, or all the others",
    )


def pytest_ignore_collect(collection_path, config):
    """Spares the run of a few timed tests the imports of all the others."""
    if config.getoption("--wall-clock") == "only" and collection_path.match("test_*.py"):
        return b"mark.wall_clock" not in collection_path.read_bytes() or None
    return None


def pytest_collection_modifyitems(config, items):
    choice, kept, left_out = config.getoption("--wall-clock"), [], []
    for item in items:
        unwanted = "without" if item.get_closest_marker("wall_clock") else "only"
        (left_out if choice == unwanted else kept).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


@pytest.fixture
def clock(monkeypatch):
    return DrivenClock(monkeypatch)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """30 classes of 20 images, a folder each."""
    return write_class_folders(tmp_path_factory.mktemp("data") / "blocks", classes=30, images=20)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """A saved ensemble of two tiny learners, for every mode."""
    folder = tmp_path_factory.mktemp("saved")
    pair = [tiny("red", channels=[0]), tiny("rest", channels=[1, 2])]
    model = meta_fit(folder, pair, backend="inline", modes=MODES, stackers=["joined"])
    save_model(model, folder / "model")
    return folder / "model"


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    """A small DINOv2 with random weights, in the files that transformers saves."""
    import torch
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Dinov2Config(**sizes, image_size=64, patch_size=32, initializer_range=0.2)
    folder = tmp_path_factory.mktemp("encoder")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.Dinov2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    return read_dataset(write_class_folders(tmp_path_factory.mktemp("data") / "blocks", 30, 24))


@pytest.fixture(scope="session")
def records(original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    write_records(original, split_classes(original, 0, 5, 20), folder)
    return folder
