"""Finding devices, and sharing out their threads."""

import os

import pytest

from handful.core import gpus as probing
from handful.core.devices import Device, detect_devices, own_device
from handful.core.gpus import Check, visible_gpus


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


def test_a_gpu_that_fails_its_check_is_left_out_and_a_slow_one_is_not(monkeypatch, capsys):
    results = {"a": Check(0.01), "b": Check(fault="no kernel image"), "c": Check()}
    monkeypatch.setattr("handful.core.devices._faults", {})
    monkeypatch.setattr("handful.core.devices.check", lambda gpu, _: results[gpu])
    for visible, left in (("abc", ["a", "c"]), ("b", [None])):
        monkeypatch.setattr("handful.core.devices.visible_gpus", lambda own=visible: tuple(own))
        assert [device.gpu for device in detect_devices()] == left
        assert own_device().gpu == left[0]
    monkeypatch.setattr("handful.core.devices.visible_gpus", lambda: ("b", "a"))
    assert own_device().kind == "cpu"
    assert capsys.readouterr().err == "GPU b is left out: no kernel image.\n"


@pytest.mark.parametrize(("build", "gpus"), [({"hip": "6.4"}, ("0", "1")), ({"hip": None}, ())])
def test_amd_s_gpus_count_with_a_rocm_build(tmp_path, monkeypatch, build, gpus):
    for node, units in enumerate((0, 120, 120)):
        (tmp_path / str(node)).mkdir()
        (tmp_path / str(node) / "properties").write_text(f"cpu_cores_count 0\nsimd_count {units}\n")
    monkeypatch.setattr(probing, "_AMD_NODES", tmp_path)
    monkeypatch.setattr(probing, "_count_nvidia", lambda: 0)
    monkeypatch.setattr(probing, "_torch_build", lambda: build)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert visible_gpus() == gpus


def test_apple_s_gpu_is_offered_unless_it_is_turned_off(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert Device("GPU", 8, *visible_gpus()).kind == "mps"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert visible_gpus() == ()


def test_threads_are_shared_out():
    assert [Device("CPU", 8).threads(workers) for workers in (1, 3, 20)] == [8, 2, 1]
    assert Device("GPU", 4, "0").threads(5) == 4
