"""The GPU's branches, as far as they can be run without one."""

import json
from unittest import mock

import numpy as np
import pytest
import torch

from handful.core.devices import Device
from handful.core.errors import HandfulError
from handful.methods.encoders.execution import choose_precision, is_out_of_memory
from handful.methods.encoders.kernels import int8
from handful.methods.learners.device_check import check_device
from handful.methods.learners.network import NetworkLearner
from in_ci import skip_unless_in_ci
from support import handful_here, meta_fit, python_command, run, tiny

pytestmark = pytest.mark.slow


def test_every_learner_trains_and_embeds_on_fake_cuda_tensors():
    if torch.version.cuda is None or torch.__version__ < "2.9":
        skip_unless_in_ci("fake CUDA tensors need a CUDA build of torch 2.9 or later")
    result = run(python_command("import fake_cuda; fake_cuda.main()"))
    assert result.returncode == 0, result.stderr
    calls = json.loads(result.stdout)
    assert {own for own in calls if "TF32" in own} == {
        "bf16 pass, TF32 True",
        "fp32 pass, TF32 False",
    }
    assert calls.count("empty_cache") == 8  # Each learner ran out in training, and in embedding.
    assert (
        calls.count("side stream") == calls.count("wait_stream") == calls.count("record_stream") > 0
    )


@pytest.mark.parametrize(
    ("message", "is_memory"),
    [
        ("CUDA error: out of memory", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("GET was unable to find an engine to execute this computation", True),
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.", True),
        ("could not create a primitive", True),
        ("could not create a primitive descriptor for a convolution", False),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_each_library_s_way_of_running_out_of_memory_is_known(message, is_memory):
    assert is_out_of_memory(RuntimeError(message)) == is_memory


def test_the_check_passes_here_and_finds_a_device_that_computes_or_trains_wrongly(monkeypatch):
    assert check_device("cpu") < 0.05
    with monkeypatch.context() as patch:
        patch.setattr(NetworkLearner, "embed", lambda *_: np.random.default_rng().random((8, 9)))
        with pytest.raises(HandfulError, match="away from those in fp32"):
            check_device("cpu")
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda _: None)
    with pytest.raises(HandfulError, match="a training step went wrong"):
        check_device("cpu")


def test_the_doctor_shows_each_device_and_fails_for_a_broken_one(monkeypatch):
    monkeypatch.setattr("handful.cli.commands.doctor.visible_gpus", lambda: ("GPU-absent",))
    result = handful_here("doctor")
    assert result.returncode == 1
    assert "GPU GPU-absent: FAILED, this build of torch cannot use it" in result.stdout
    assert "trains in" in result.stdout.splitlines()[-1]
    assert ("int8 kernels" in result.stdout) == int8.is_available()
    assert f"torch {torch.__version__.partition('+')[0]}" in result.stdout
    assert "facebook/dinov2-small: " in result.stdout


@pytest.mark.parametrize(
    ("chip", "precision"),
    [
        ("gfx906:sramecc+", "fp32"),
        ("gfx1032", "fp32"),
        ("gfx90a:xnack-", "bf16"),
        ("gfx1100", "bf16"),
    ],
)
def test_rocm_uses_bf16_only_where_it_is_native(monkeypatch, chip, precision):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: mock.Mock(gcnArchName=chip))
    assert choose_precision("auto", torch.device("cuda")) == precision


def test_tf32_is_turned_off_and_back_for_a_caller_of_the_newer_setting():
    if torch.__version__ < "2.9":
        pytest.skip("fp32_precision came with torch 2.9")
    code = """import torch
from handful.methods.encoders.execution import without_tf32
conv, matmul = torch.backends.cudnn.conv, torch.backends.cuda.matmul
matmul.fp32_precision, torch.backends.cudnn.rnn.fp32_precision = "tf32", "ieee"
with without_tf32(torch.device("cuda"), "fp32"):
    print(conv.fp32_precision, matmul.fp32_precision)
print(conv.fp32_precision, matmul.fp32_precision)"""
    result = run(python_command(code))  # The setting cannot be undone.
    assert result.stdout == "ieee ieee\ntf32 tf32\n", result.stderr


@pytest.mark.parametrize("learners", [1, 2])
def test_workers_that_take_turns_on_a_gpu_free_its_memory(tmp_path, monkeypatch, learners):
    monkeypatch.setattr("support.Device", lambda *_: Device("GPU", 2, "0"))
    monkeypatch.setattr(torch.cuda, "empty_cache", freed := mock.Mock())
    meta_fit(tmp_path, [tiny(f"net{n}") for n in range(learners)], backend="inline")
    assert freed.call_count >= 4 if learners > 1 else not freed.called
