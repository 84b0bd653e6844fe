"""The GPU's branches, as far as they can be run without one."""

import json

import numpy as np
import pytest
import torch

from handful.core.errors import HandfulError
from handful.methods.encoders.execution import is_out_of_memory
from handful.methods.encoders.kernels import int8
from handful.methods.learners.device_check import check_device
from handful.methods.learners.network import NetworkLearner
from in_ci import skip_unless_in_ci
from support import handful_here, python_command, run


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
