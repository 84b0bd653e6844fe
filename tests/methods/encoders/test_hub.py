"""Weights in the download cache."""

import hashlib
import shutil
import sys
from unittest import mock

import huggingface_hub.constants
import pytest
import timm
import transformers
from safetensors.torch import save_file

from handful.core.errors import HandfulError
from handful.methods.encoders import timm_models, transformers_models
from handful.methods.encoders.hub import IMAGENET_INPUTS, needs_download
from handful.methods.encoders.registry import build_backbone
from networks import save_encoder
from support import handful_here, write_config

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
    link, blob = blob, blob.rename(blob.with_name("f" * 64))  # As the Hub's shared store has it.
    link.symlink_to(blob)
    assert len(load(NAME).stages) == 2
    blob.write_bytes(blob.read_bytes()[:-400] + bytes(400))
    with pytest.raises(HandfulError, match=f"{blob} are damaged"):
        load(NAME)


def test_only_what_is_not_at_hand_can_be_a_stalled_download(blob, encoder_folder):
    names = NAME, "convnet", str(encoder_folder), "someone/other"
    assert list(map(needs_download, names)) == [False, False, False, True]


def test_a_cache_that_transformers_filled_serves_offline(blob):
    next(blob.parents[1].glob("snapshots/*/preprocessor_config.json")).unlink()
    assert build_backbone(NAME, None).blueprint["mean"] == IMAGENET_INPUTS["mean"]


def test_a_revision_and_a_timm_repository_need_no_more_than_their_names(blob, tmp_path):
    root = blob.parents[1]
    save_encoder("test_vit.r160_in1k", root / "snapshots" / ("1" * 40))
    (root / "refs" / "other").write_text("1" * 40)
    names = NAME, f"{NAME}@other", f"hf-hub:{NAME}@{'1' * 40}"
    libraries = [build_backbone(name, None).blueprint["library"] for name in names]
    assert libraries == ["dinov2", "timm", "timm"]


def test_cached_weights_of_a_timm_model_that_first_came_as_npz_load(blob, tmp_path):
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    root = shutil.copytree(blob.parents[1], tmp_path / f"models--timm--{name}")
    (weights,) = root.glob("snapshots/*/model.safetensors")
    save_file((model := timm.create_model(name)).state_dict(), weights)
    assert timm_models.fetch(name).network.cls_token.equal(model.cls_token)


def test_sharded_weights_load_and_are_bundled_whole(blob, encoder_folder, tmp_path):
    (snapshot,) = blob.parents[1].glob("snapshots/*")
    (snapshot / "model.safetensors").unlink()
    model = transformers.AutoModel.from_pretrained(encoder_folder)
    model.save_pretrained(snapshot, max_shard_size="100kB")
    learner = {"name": "one", "kind": "pretrained", "settings": {"encoder": NAME}}
    flags = "--config", write_config(tmp_path, [learner]), "--out", tmp_path / "out.zip"
    assert handful_here("bundle", *flags).returncode == 0
    shutil.unpack_archive(tmp_path / "out.zip", tmp_path / "out")
    (folder,) = tmp_path.glob("out/weights/*")
    assert len(list(folder.glob("*.safetensors"))) > 1
    assert len(build_backbone(str(folder), None).stages) == 2


def test_a_model_that_cannot_be_loaded_is_tried_once(blob, monkeypatch):
    load = mock.Mock(side_effect=OSError("it is no model"))
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", load)
    with pytest.raises(OSError, match="no model"):
        transformers_models.fetch(NAME)
    assert load.call_count == 1


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    monkeypatch.delitem(sys.modules, "handful.methods.encoders.timm_models", raising=False)
    with pytest.raises(HandfulError, match=r"needs timm.*handful\[encoders\]"):
        build_backbone("convnext_atto", None)
