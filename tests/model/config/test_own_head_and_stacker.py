"""A head and a stacker of the user's own, from the hyperparameter file to a saved model."""

import json
import shutil
import zipfile

import pytest

from support import ROOT, handful, tiny, write_config

pytestmark = pytest.mark.slow

HEAD, STACKER = "own_head:NearestNeighbours", "own_head:LeastSquares"
LEARNER = "--allow", "tiny_learners:Tiny"


@pytest.fixture(scope="module")
def fitted(dataset, tmp_path_factory):
    """A model and a bundle, whose module is then deleted."""
    folder = tmp_path_factory.mktemp("own")
    module = folder / "own_head.py"
    shutil.copy(ROOT / "examples" / module.name, module)
    learners = [
        tiny(name, channels=[n], noise=40) for n, name in enumerate(["red", "green", "blue"])
    ]
    heads = {"independent": {"kind": HEAD, "sharpness": {"min": 1, "max": 100}}}
    config = write_config(folder, learners, max_steps=0, heads=heads, stackers=[STACKER])
    for command in (("fit", dataset, "--out=model"), ("bundle", "--out=entry.zip")):
        result = handful(*command, "--config", config, cwd=folder)
        assert result.returncode == 0, result.stderr
    module.unlink()
    return folder


def test_they_are_searched_can_win_and_run_from_the_model_s_own_copy(dataset, fitted):
    manifest = json.loads((fitted / "model" / "model.json").read_text())
    assert manifest["winners"]["independent"]["kind"] == STACKER
    head = manifest["members"]["red"]["heads"]["independent"]
    assert (head["kind"], 1 <= head["sharpness"] <= 100) == (HEAD, True)
    flags = *LEARNER, "--allow", HEAD, "--allow", STACKER, "--episodes=20", "--json"
    result = handful("evaluate", dataset, "--model", fitted / "model", *flags)
    assert json.loads(result.stdout)["accuracy"] > 0.8


@pytest.mark.parametrize(("allowed", "refused"), [(HEAD, STACKER), (STACKER, HEAD)])
def test_each_must_be_allowed(dataset, fitted, allowed, refused):
    result = handful("evaluate", dataset, "--model", fitted / "model", *LEARNER, "--allow", allowed)
    assert (result.returncode, f"pass --allow {refused} (" in result.stderr) == (2, True)
    assert "the copy that the model holds" not in result.stderr


def test_their_module_goes_into_a_bundle(fitted):
    assert "own_head.py" in zipfile.ZipFile(fitted / "entry.zip").namelist()
