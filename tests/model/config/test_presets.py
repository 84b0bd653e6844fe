"""Every preset's learners, as shipped but for small batches and stand-ins for the weights."""

from functools import cache

import numpy as np
import pytest
import timm
import transformers

from handful.methods.learners.base import Setup
from handful.model.config.hyperparameters import preset_path, read_config
from handful.model.member import build_learner
from networks import saved, train
from support import class_images, handful_here

PRESETS = sorted(path.stem for path in preset_path("default").parent.glob("*.json5"))
DINOV2_BLOCKS = {
    "facebook/dinov2-small": 12,
    "facebook/dinov2-base": 12,
    "facebook/dinov2-large": 24,
}
KNOWN = {*timm.list_pretrained(), *DINOV2_BLOCKS}


def save_stand_in(encoder, folder):
    """Narrow and random, but with the real encoder's stages, which the settings count."""
    if encoder.startswith("timm/"):
        name = encoder.removeprefix("timm/")
        assert name in timm.list_pretrained()
        sizes = {"layers": [1] * 4, "channels": [8] * 4} if "resnet" in name else {}
        model = timm.create_model(name, **sizes)
        timm.models._hub.save_for_hf(model, folder, model_args=sizes, safe_serialization=True)
    else:
        sizes = {"hidden_size": 8, "num_attention_heads": 1, "patch_size": 14}
        config = transformers.Dinov2Config(**sizes, num_hidden_layers=DINOV2_BLOCKS[encoder])
        transformers.Dinov2Model(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return cache(lambda encoder: save_stand_in(encoder, tmp_path_factory.mktemp("stand-in")))


def test_the_presets_are_those_that_the_help_names():
    told = handful_here("fit", "--help").stdout.replace(",", " ").split()
    assert len(PRESETS) == 10
    assert set(PRESETS) <= set(told)


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_each_learner_of_a_preset_is_built_trains_and_is_rebuilt(stand_in, preset):
    images = class_images(0, count=3)
    for spec in read_config(preset_path(preset)).learners:
        settings = spec.settings | {"batch_size": 8, "batches_an_episode": 1}
        if settings["encoder"] != "convnet":
            fallbacks = settings["fallback_encoders"]
            assert all(name.removeprefix("timm/") in KNOWN for name in fallbacks)
            settings["encoder"] = stand_in(settings["encoder"])
        learner = build_learner(spec.kind, settings, Setup())
        before = learner.embed(images)
        step = train(learner, 2)[-1]  # The first episode is the warm-up's.
        after = learner.embed(images)
        assert np.isfinite(step.features).all(), spec.name
        assert step.features.shape == (len(step.class_ids), after.shape[1]), spec.name
        assert np.array_equal(before, after) == (settings["trainable_stages"] == 0), spec.name
        rebuilt = saved(spec.kind, settings, learner).rebuild("cpu")
        np.testing.assert_allclose(rebuilt.embed(images), after, atol=1e-5, err_msg=spec.name)
