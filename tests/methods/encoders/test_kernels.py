"""Our own architectures and their fast layers, in each precision and on each kind of CPU."""

import os
import threading

import numpy as np
import pytest
import timm
import torch
import transformers

from handful.methods.encoders.execution import choose_precision, run_in_batches
from handful.methods.encoders.kernels import fused, instructions, int8
from handful.methods.encoders.kernels.layers import self_attention
from handful.methods.encoders.registry import fetch_native
from handful.methods.learners.base import Setup
from handful.model.member import build_learner
from networks import QUICK, TRANSFORMERS, save_encoder, saved, train
from support import class_images, python_command, run, unseen_task

pytestmark = pytest.mark.slow


@pytest.fixture(params=["this CPU", "no oneDNN", "no VNNI", "no bf16", "bf16", "AMX"])
def any_cpu(request, monkeypatch):
    """Takes the routes of other CPUs. Torch emulates what this one lacks."""
    if request.param == "no oneDNN":
        for kernels in (fused, int8):
            monkeypatch.setattr(kernels, "is_available", lambda: False)
    elif request.param == "no VNNI":
        monkeypatch.setattr(instructions, "has_vnni", lambda: False)
    elif request.param != "this CPU":
        monkeypatch.setattr(instructions, "has_bf16", lambda: request.param != "no bf16")
        monkeypatch.setattr(instructions, "has_amx", lambda: request.param == "AMX")


@pytest.mark.skipif(not instructions.has_avx2(), reason="the fast kernels are for x86")
def test_under_onednn_s_cap_at_avx2_int8_is_used_and_does_not_overflow():
    code = """
from handful.methods.encoders.execution import arithmetic
from handful.methods.learners.device_check import check_device
print(*arithmetic("auto", "cpu"), check_device("cpu") < 0.05)"""
    result = run(python_command(code), env=os.environ | {"ONEDNN_MAX_CPU_ISA": "avx2"})
    assert result.stdout.split() == ["cpu", "int7", "False", "True"], result.stderr


@pytest.mark.parametrize("broken", [None, lambda inputs, *_: torch.zeros(4, 16)])
def test_private_operators_that_are_gone_or_have_changed_are_not_used(monkeypatch, broken):
    assert fused.is_available() == int8.is_available() == instructions.has_avx2()
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", broken)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", broken)
    for kernels in (fused, int8):
        monkeypatch.setattr(kernels, "is_available", kernels.is_available.__wrapped__)
        assert not kernels.is_available()
    assert choose_precision("auto", torch.device("cpu")) != "int8"


def test_embedding_keeps_to_a_container_s_quota(monkeypatch):
    def compute(part):
        seen.add((threading.get_ident(), torch.get_num_threads()))
        return torch.zeros(len(part), 1)

    seen, before = set(), torch.get_num_threads()
    monkeypatch.setattr("handful.methods.encoders.execution.count_cores", lambda: 1)
    torch.set_num_threads(16)
    run_in_batches(compute, class_images(0), 224, torch.device("cpu"))
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert ([threads for _, threads in seen], after) == ([1], 16)


@pytest.mark.usefixtures("any_cpu")
def test_attention_in_bf16_has_the_values_and_gradients_of_fp32():
    qkv = torch.randn(2, 9, 3, 4, 16, generator=torch.Generator().manual_seed(0))
    found = []
    for narrow in (False, True):
        with torch.autocast("cpu", torch.bfloat16, narrow):
            attended = self_attention(qkv.requires_grad_())
        found.append((attended, *torch.autograd.grad(attended.square().sum(), qkv)))
    torch.testing.assert_close(*found, atol=0.06, rtol=0.03)


@pytest.fixture(scope="module", params=["dinov2", "resnet18", "resnet50"])
def library_model(request, tmp_path_factory):
    """The folder that a library saved a model in, some pixels, and that model's output."""
    name, folder = request.param, tmp_path_factory.mktemp("library")
    if name == "dinov2":
        config = transformers.AutoConfig.for_model(name, **TRANSFORMERS[name])
        theirs = transformers.AutoModel.from_config(config)
    else:
        theirs = timm.create_model(name)
    random = torch.Generator().manual_seed(0)
    for tensor in theirs.state_dict().values():
        if tensor.ndim == 1:  # Gains, biases and running statistics all start out alike.
            tensor.uniform_(0.3, 0.8, generator=random)
    pixels = torch.randn(2, 3, 48, 48, generator=random)
    if name == "dinov2":
        theirs.save_pretrained(folder)
        expected = theirs.eval()(pixels).last_hidden_state
    else:
        timm.models._hub.save_for_hf(theirs, folder, safe_serialization=True)
        expected = theirs.eval().forward_features(pixels)
    return str(folder), pixels, expected.detach()


@pytest.mark.usefixtures("any_cpu")
def test_our_own_architectures_compute_what_their_libraries_do(library_model):
    folder, pixels, expected = library_model
    ours = fetch_native(folder).network.eval()
    for gradients in (True, False):  # Without them, normalisation is folded.
        with torch.set_grad_enabled(gradients):
            torch.testing.assert_close(ours(pixels), expected, atol=1e-3, rtol=1e-3)


def test_a_resnet_in_bf16_is_close_and_trains(tmp_path):
    timm.models._hub.save_for_hf(timm.create_model("resnet18"), tmp_path, safe_serialization=True)
    settings = QUICK | {"encoder": str(tmp_path), "trainable_stages": 1}
    learner = build_learner("pretrained", settings | {"precision": "bf16"}, Setup())
    assert all(np.isfinite(step.loss) for step in train(learner, 2))
    exact = saved("pretrained", settings | {"precision": "fp32"}, learner).rebuild("cpu")
    assert 0 < np.abs(learner.embed(class_images(0)) - exact.embed(class_images(0))).max() < 0.03


@pytest.mark.usefixtures("any_cpu")
@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_low_precision_is_close_the_same_alone_and_follows_training(tmp_path, precision):
    settings = QUICK | {"encoder": save_encoder("dinov2", tmp_path), "learning_rate": 0.01}
    learner = build_learner("pretrained", settings | {"precision": precision}, Setup())
    images = class_images(0, 150)
    before = learner.embed(images)
    train(learner, 4)
    low = learner.embed(images)
    exact = saved("pretrained", settings | {"precision": "fp32"}, learner).rebuild("cpu")
    assert 0 < np.abs(low - exact.embed(images)).max() < 0.02 < np.abs(low - before).max()
    np.testing.assert_allclose(
        learner.embed(images[:1]), low[:1], atol=1e-6 if precision == "int8" else 2e-3
    )


def test_bf16_trains_and_stays_close_to_fp32():
    images = unseen_task()[2]
    low, high = (
        build_learner("convnet", QUICK | {"precision": p}, Setup()) for p in ("bf16", "fp32")
    )
    assert 0 < np.abs(low.embed(images) - high.embed(images)).max() < 0.02
    assert np.isfinite([step.loss for step in train(low, 2)]).all()
