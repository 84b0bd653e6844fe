"""Blank patches that share their work."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from handful.methods.encoders.blanks import merges_of
from handful.methods.learners.base import Setup
from handful.model.member import build_learner


def specimen(seed, rows=4, columns=4, patch=32):
    """Noise in some patches, and white or black in the others."""
    random = np.random.default_rng(seed)
    kinds = random.choice(3, (rows, columns), p=[0.3, 0.6, 0.1]).repeat(patch, 0).repeat(patch, 1)
    noise = random.integers(0, 256, (*kinds.shape, 3))
    return np.choose(kinds[..., None], [noise, 255, 0]).astype(np.uint8)


@given(st.integers(0, 999), st.integers(1, 7), st.integers(1, 7), st.sampled_from([1, 0.01]))
def test_only_patches_that_are_the_same_merge_however_dim_the_image(seed, rows, columns, light):
    pixels = light * torch.tensor(specimen(seed, rows, columns, 4)).permute(2, 0, 1)[None].float()
    ((kept, bias, sources),) = merges_of(pixels, 4)
    if kept is not None:
        patches = torch.nn.functional.unfold(pixels, 4, stride=4)[0].T
        assert torch.equal(patches[kept[sources[0, 1:]] - 1], patches)
        assert torch.equal(sources[0, kept], torch.arange(len(kept)))
        assert bias.exp().sum().item() == pytest.approx(1 + rows * columns)


def test_a_blank_frame_keeps_a_quarter_of_its_tokens():
    pixels = torch.ones(1, 3, 64, 64)
    pixels[..., 0, 0] = 0
    assert len(merges_of(pixels, 4)[0].kept) == 1 + 64 + 1


def test_features_are_the_same_alone_in_a_batch_and_with_fixed_shapes(encoder_folder, monkeypatch):
    settings = {"encoder": str(encoder_folder), "resolution": 128, "trainable_stages": 0}
    settings |= {"precision": "fp32", "layers": [-2, -1], "pooling": "std"}
    plain, merging = (
        build_learner("pretrained", settings | {"merge_blanks": own}, Setup())
        for own in (False, True)
    )
    photo = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    images = np.stack([photo, *map(specimen, range(5))])
    features = merging.embed(images)
    gaps = np.abs(features - plain.embed(images)).max(axis=1)
    assert (gaps[0] < 1e-5, gaps[1:].max() > 1e-4) == (True, True)
    np.testing.assert_allclose([merging.embed(own[None])[0] for own in images], features, atol=1e-5)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)  # As in an export.
    np.testing.assert_allclose(merging.embed(images), features, atol=1e-5)
