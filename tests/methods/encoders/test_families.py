"""A tiny random model of each common family, against its library's own preprocessing and output."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from handful.methods.learners.base import Setup
from handful.model.member import build_learner
from networks import SMALL, saved
from support import class_images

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
