"""A tiny random model of each common family, against its library's own preprocessing and output."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from handful.core.errors import HandfulError
from handful.methods.encoders.image_text import read_names
from handful.methods.encoders.registry import build_backbone
from handful.methods.learners.base import Setup
from handful.model.member import build_learner
from networks import SMALL, saved
from support import class_images

pytestmark = pytest.mark.slow

SIDE = 64
INPUTS = {"image_mean": [0.1, 0.5, 0.7], "image_std": [0.6, 0.2, 0.4]}
VIT = SMALL | {"image_size": SIDE, "patch_size": 16, "intermediate_size": 32}
STAGES = {"depths": [1, 1, 1]}
WINDOWS = STAGES | {"image_size": SIDE, "embed_dim": 8, "num_heads": [1, 2, 2], "window_size": 4}
TRANSFORMERS = {
    "vit": VIT,
    "deit": VIT,
    "beit": VIT | {"use_absolute_position_embeddings": True},
    "vit_mae": VIT,
    "dinov2": SMALL | {"image_size": SIDE, "patch_size": 16},
    "dinov2_with_registers": SMALL | {"image_size": SIDE, "patch_size": 16},
    "dinov3_vit": VIT | {"num_register_tokens": 2},
    "clip_vision_model": VIT,
    "siglip_vision_model": VIT,
    "siglip2_vision_model": SMALL | {"patch_size": 16, "num_patches": 16, "intermediate_size": 32},
    "swin": WINDOWS,
    "swinv2": WINDOWS,
    "mobilevit": {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7, "image_size": SIDE},
    "convnext": STAGES | {"hidden_sizes": [8, 16, 24], "num_stages": 3},
    "resnet": STAGES | {"embedding_size": 8, "hidden_sizes": [8, 16, 24]},
}
_SMALL_VIT = {"embed_dim": 16, "depth": 2, "num_heads": 2, "img_size": 56}
TIMM = {
    "vit_small_patch14_dinov2": _SMALL_VIT,
    "vit_small_patch14_reg4_dinov2": _SMALL_VIT,
    "eva02_tiny_patch14_224": _SMALL_VIT,
    "swin_tiny_patch4_window7_224": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2]}
    | {"img_size": 56},
    "convnext_atto": {"depths": [1, 1, 1, 1], "dims": [8, 8, 16, 16]},
}


def check(folder, side, theirs):
    """`theirs` maps Pillow images of that side to the last layer's output."""
    settings = {"encoder": str(folder), "trainable_stages": 0, "precision": "fp32"}
    learner = build_learner("pretrained", settings | {"resolution": side}, Setup())
    images, encoder = class_images(0, 3, side=side), learner.encoder
    with torch.no_grad():
        parts = encoder._pool(theirs([Image.fromarray(image) for image in images]))
    expected = torch.cat([part / part.norm(dim=1, keepdim=True) for part in parts], 1)
    np.testing.assert_allclose(learner.embed(images), expected / len(parts) ** 0.5, atol=2e-3)
    for other in ({}, {"resolution": 32}):  # The default is 128.
        learner = build_learner("pretrained", settings | other, Setup())
        again = saved("pretrained", settings, learner).rebuild("cpu")
        np.testing.assert_allclose(learner.embed(images), again.embed(images), atol=1e-5)


@pytest.mark.parametrize("family", TRANSFORMERS)
def test_transformers(tmp_path, family):
    config = transformers.AutoConfig.for_model(
        family, **TRANSFORMERS[family], initializer_range=0.2
    )
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(tmp_path)
    if family == "siglip2_vision_model":
        processor = transformers.Siglip2ImageProcessor(max_num_patches=16, **INPUTS)
    elif family == "mobilevit":  # It takes blue first, from 0 to 1.
        processor = transformers.MobileViTImageProcessor(do_resize=False, do_center_crop=False)
    else:
        processor = transformers.ViTImageProcessor(do_resize=False, **INPUTS)
    if "siglip" in family:  # As transformers 5 saves the processor of an image-text model.
        nested = {"image_processor": json.loads(processor.to_json_string())}
        (tmp_path / "processor_config.json").write_text(json.dumps(nested))
    else:
        processor.save_pretrained(tmp_path)
    model.config.mask_ratio = 0.0
    check(
        tmp_path, SIDE, lambda own: model(**processor(own, return_tensors="pt")).last_hidden_state
    )


@pytest.mark.parametrize("family", TIMM)
def test_timm(tmp_path, family):
    model = timm.create_model(family, **TIMM[family]).eval()
    timm.models._hub.save_for_hf(model, tmp_path, model_args=TIMM[family], safe_serialization=True)
    options = timm.data.resolve_model_data_config(model) | {
        "input_size": (3, 56, 56),
        "crop_pct": 1,
    }
    transform = timm.data.create_transform(**options)
    check(tmp_path, 56, lambda own: model.forward_features(torch.stack(list(map(transform, own)))))


def save_model(folder, family, **sizes):
    config = transformers.AutoConfig.for_model(family, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def test_only_patches_count_as_patches(tmp_path):
    backbone = build_backbone(save_model(tmp_path, "deit", **VIT), None)
    for own in (backbone, build_backbone("", backbone.blueprint)):
        tokens = own.last_output(torch.zeros(1, 3, SIDE, SIDE)).shape[1]
        assert tokens - own.prefix_tokens == (SIDE // 16) ** 2


def test_a_saved_configuration_keeps_its_rates_and_names_no_path(tmp_path):
    name = save_model(tmp_path, "swin", **WINDOWS, drop_path_rate=0.3)
    config = build_backbone(name, None).blueprint["config"]
    assert (config["drop_path_rate"], name in json.dumps(config)) == (0.3, False)


def test_a_model_whose_processor_does_more_than_scale_colours_is_refused(tmp_path):
    transformers.SuperPointImageProcessor(do_grayscale=True).save_pretrained(tmp_path)
    with pytest.raises(HandfulError, match="does more to pixels than scale"):
        build_backbone(save_model(tmp_path, "vit", **VIT), None)


def test_names_are_not_read_without_the_tokenizers_files(tmp_path):
    towers = {"vision_config": TRANSFORMERS["siglip2_vision_model"]}
    towers["text_config"] = SMALL | {"vocab_size": 99, "intermediate_size": 32}
    with pytest.raises(HandfulError, match="HANDFUL_NAMES_ENCODER"):
        read_names(save_model(tmp_path, "siglip2", **towers), ["cat", "dog"])


def test_a_timm_model_with_two_branches_embeds(tmp_path):
    family, sizes = "crossvit_tiny_240", {"embed_dim": [6, 12], "depth": [[1, 1, 0]] * 2}
    model = timm.create_model(family, **sizes).eval()
    timm.models._hub.save_for_hf(model, tmp_path, model_args=sizes, safe_serialization=True)
    transform = timm.data.create_transform((3, 240, 240), crop_pct=1)
    check(
        tmp_path,
        240,
        lambda own: model.forward_head(
            model.forward_features(torch.stack(list(map(transform, own)))), pre_logits=True
        ),
    )
