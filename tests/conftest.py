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

# A test is `slow`, and `make test-quick` leaves it out, if its id holds one of these.
SLOW = (
    # Browsers, Ray, TensorFlow, ONNX exports, real weights and installations.
    "tests/page/",
    "test_improving.py",
    "test_cluster.py",
    "test_piles_on_ray.py",
    "a_students_export",
    "[ray",
    "reaches_a_node",
    "all_select_the_same_model",
    "test_run.py::test_guessing",
    "test_run.py::test_labels_in_place",
    "test_run.py::test_a_broken_submission",
    "test_hosting.py::test_bundled",
    "test_hosting.py::test_the_2022",
    "test_hosting.py::test_2021",
    "test_submission.py::test_the_",
    "test_allocator.py",
    "test_export.py",
    "test_close_look.py",
    "test_looking_closely.py",
    "test_contract.py",
    "saved_and_exported",
    "test_default_encoder.py",
    "test_portable.py",
    "test_wheel.py",
    # Many processes, or ones that import torch.
    "test_hygiene.py",
    "test_live_runs.py",
    "test_faults.py",
    "test_gpus.py",
    "test_kernels.py",
    "test_task_tuning.py",
    "a_killed_run_resumes",
    "an_unfinished_",
    "a_kill_at_any_point",
    "does_not_fit_in_memory",
    "reproduce",
    "[portable",
    "test_backends.py::test_a_killed_learner",
    "take_turns_on_one_core",
    "a_spare_learner_gets",
    "a_copy_that_dies",
    "back_ends_agree",
    "test_own_head_and_stacker.py",
    # Much data or training.
    "test_presets.py::test_each_learner",
    "test_estimate.py::test_the_interval",
    "a_pile_of_thousands",
    "training_from_scratch",
    "the_embedded_dataset",
    "differ_by_a_trifle",
    "test_meta_learner.py::test_for_new_domains",
    "test_meta_learner.py::test_selection_keeps",
    "test_photo_commands.py",
    "test_cache.py",
    "test_finding.py",
    "test_marks.py",
    "test_families.py",
    "any_edit_to_a_predictor",
    "every_ensemble_survives",
    "self_training_is_safe",
    "one_visible_folder",
    "copies_are_found_among_many",
    "a_dataset_of_tiny_classes",
    "of_thousands_of_examples",
)

# Further cases of exports, editions and clusters, for which CI has no time: see `make test-all`.
EXHAUSTIVE = (
    *(f"winner_exports[{kind}]" for kind in ("joined", "glm", "naive_bayes", "random_forest")),
    "test_an_untrained_encoder_exports",
    "its_export_answers_as_it_does[taught_by_a_pile]",
    "its_export_answers_as_it_does[with_examples_of_no_class]",
    "its_export_answers_as_it_does[meta_trained]",
    "test_the_tensorflow_editions[absent-2020",
    "test_the_2022_edition[absent-validation]",
    "test_the_2022_edition[another version-two-datasets]",
    "a_random_submission_at_chance[2020",
    "leaves_nothing[stop]",
    "leaves_nothing[kill the driver]",
    "test_a_close_look_exports_beside_squares",
    "test_2021_scores_each_meta_dataset",
    "test_labels_in_place_of_scores",
    "test_gpus_are_preferred",
    "test_a_node_that_lacks_a_library",
)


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


@pytest.hookimpl(tryfirst=True)  # Before -m selects.
def pytest_collection_modifyitems(config, items):
    choice, kept, left_out = config.getoption("--wall-clock"), [], []
    for item in items:
        if any(part in item.nodeid for part in SLOW):
            item.add_marker("slow")
        if any(part in item.nodeid for part in EXHAUSTIVE):
            item.add_marker("exhaustive")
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
