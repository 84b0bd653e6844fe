"""Finding devices, and sharing out their threads."""

import os

import pytest

from handful.core.devices import Device, detect_devices, visible_gpus


@pytest.mark.parametrize(
    ("visible", "gpus"),
    [(None, ("0", "1", "2")), ("", ()), ("-1", ()), ("2,0", ("2", "0")), ("1,7,0", ("1",))],
)
def test_visible_gpus_are_honoured(tmp_path, monkeypatch, visible, gpus):
    tool = tmp_path / "nvidia-smi"
    tool.write_text('#!/bin/sh\nfor n in 0 1 2; do echo "GPU $n: Mock"; done\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert visible_gpus() == gpus


def test_a_gpu_that_torch_cannot_use_is_not_planned_for(monkeypatch, capsys):
    monkeypatch.setattr("handful.core.devices.visible_gpus", lambda: ("GPU-absent",))
    assert detect_devices()[0].kind == "cpu"
    assert "cannot use the GPU" in capsys.readouterr().err


def test_threads_are_shared_out():
    assert [Device("CPU", 8).threads(workers) for workers in (1, 3, 20)] == [8, 2, 1]
    assert Device("GPU", 4, "0").threads(5) == 4
