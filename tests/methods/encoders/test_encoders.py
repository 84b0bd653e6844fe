"""Encoders from each library, on small networks made here."""

import shutil

import numpy as np
import pytest

from handful.core.errors import HandfulError
from handful.methods.learners.base import Setup
from handful.model.member import build_learner
from networks import QUICK, TIMM, TRANSFORMERS, save_encoder, saved, train
from support import class_images


@pytest.mark.parametrize("name", [*TRANSFORMERS, *TIMM])
def test_a_local_encoder_tunes_its_last_stage_and_is_rebuilt_without_its_folder(tmp_path, name):
    encoder = save_encoder(name, tmp_path / "encoder")
    settings = QUICK | {"encoder": encoder, "trainable_stages": 1, "layers": [-2, -1]}
    learner = build_learner("pretrained", settings | {"rotation_loss": 0.5}, Setup())
    before = learner.state()
    train(learner, 3)
    changed = [not np.array_equal(before[key], array) for key, array in learner.state().items()]
    assert any(changed)
    assert not any(changed[: len(changed) // 3])

    shutil.rmtree(encoder)
    images = class_images(0)
    revived = saved("pretrained", settings, learner).rebuild("cpu")
    np.testing.assert_allclose(revived.embed(images), learner.embed(images), atol=1e-5)
    np.testing.assert_allclose(revived.embed(images[:1]), learner.embed(images)[:1], atol=0.02)


def test_stages_beyond_the_deepest_layer_are_neither_run_nor_counted():
    learner = build_learner("convnet", QUICK | {"layers": [-2], "trainable_stages": 1}, Setup())
    before = learner.state()
    train(learner, 2)
    changed = {key for key, array in learner.state().items() if (before[key] != array).any()}
    assert {key.split(".")[1] for key in changed} == {"2"}


def test_a_saved_blueprint_cannot_name_a_hub_or_a_file():
    for name, arguments in [("hf-hub:someone/model", {}), ("resnet18", {"checkpoint_path": "x"})]:
        encoder = {"library": "timm", "architecture": name, "model_args": arguments}
        with pytest.raises(HandfulError, match=r"no architecture|outside"):
            build_learner("pretrained", {"encoder": "x"}, Setup(blueprint={"encoder": encoder}))
