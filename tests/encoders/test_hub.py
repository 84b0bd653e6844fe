"""Weights in the download cache."""

import hashlib
import shutil

import huggingface_hub.constants
import pytest

from handful.core.errors import HandfulError
from handful.encoders import transformers_models
from handful.encoders.hub import needs_download
from handful.encoders.registry import build_backbone

NAME = "someone/encoder"


@pytest.fixture
def blob(encoder_folder, tmp_path, monkeypatch):
    """The weights of `NAME`, in a cache that is laid out as the Hub's client does it."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    root = tmp_path / "models--someone--encoder"
    snapshot = shutil.copytree(encoder_folder, root / "snapshots" / ("0" * 40))
    (snapshot / "preprocessor_config.json").write_text("{}")
    for folder in ("refs", "blobs"):
        (root / folder).mkdir()
    (root / "refs" / "main").write_text(snapshot.name)
    weights = snapshot / "model.safetensors"
    blob = weights.rename(root / "blobs" / hashlib.sha256(weights.read_bytes()).hexdigest())
    weights.symlink_to(blob)
    return blob


@pytest.mark.parametrize(
    "load", [lambda name: build_backbone(name, None), transformers_models.fetch]
)
def test_weights_that_changed_in_the_cache_are_refused(blob, load):
    assert len(load(NAME).stages) == 2
    blob.write_bytes(blob.read_bytes()[:-400] + bytes(400))
    with pytest.raises(HandfulError, match=f"{blob} are damaged"):
        load(NAME)


def test_only_what_is_not_at_hand_can_be_a_stalled_download(blob, encoder_folder):
    names = NAME, "convnet", str(encoder_folder), "someone/other"
    assert list(map(needs_download, names)) == [False, False, False, True]
