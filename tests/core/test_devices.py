"""Finding devices, and sharing out their threads."""

import os
import sys
from contextlib import nullcontext
from unittest import mock

import pytest

from handful.core import gpus as probing
from handful.core.devices import Device, detect_devices, own_device
from handful.core.gpus import Check, only_gpus, visible_gpus
from handful.training.backends.ray import connection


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


@pytest.mark.parametrize(
    ("script", "gpus", "said"),
    [
        ("echo 'GPU 0: Mock'", ("0",), ""),
        ("exec sleep 60", (), "did not answer"),
        ("echo 'Driver/library version mismatch'; exit 18", (), "version mismatch"),
    ],
)
def test_nvidia_smi_is_asked_once_and_its_failure_is_told(
    tmp_path, monkeypatch, capsys, script, gpus, said
):
    (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho >> {tmp_path}/calls\n{script}\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if "sleep" in script:
        monkeypatch.setattr(probing, "_LISTING_SECONDS", 1)
    assert visible_gpus() == visible_gpus() == gpus
    told = capsys.readouterr().err
    assert ((tmp_path / "calls").read_text(), told.count("\n"), said in told) == (
        "\n",
        bool(said),
        True,
    )


@pytest.mark.parametrize(
    ("hip", "masks", "gpus"),
    [
        ("6.4", {}, "012"),
        (None, {}, ""),
        ("6.4", {"HIP": "2,1", "CUDA": "0"}, "21"),
        ("6.4", {"ROCR": "1,2"}, "01"),
        ("6.4", {"ROCR": "1,2", "HIP": "1"}, "1"),
        ("6.4", {"ROCR": ""}, ""),
    ],
)
def test_amd_s_gpus_count_with_a_rocm_build_as_its_masks_say(
    tmp_path, monkeypatch, hip, masks, gpus
):
    for node, units in enumerate((0, 120, 120, 120)):
        (tmp_path / str(node)).mkdir()
        (tmp_path / str(node) / "properties").write_text(f"cpu_cores_count 0\nsimd_count {units}\n")
    monkeypatch.setattr(probing, "_AMD_NODES", tmp_path)
    monkeypatch.setattr(probing, "_count_nvidia", lambda _: 0)
    monkeypatch.setattr(probing, "_torch_build", lambda: {"hip": hip})
    with mock.patch.dict(
        os.environ, {f"{k}_VISIBLE_DEVICES": v for k, v in masks.items()}, clear=True
    ):
        assert visible_gpus() == tuple(gpus)
        for gpu in (*gpus, None):  # As each worker is started.
            os.environ.update(only_gpus(gpu))
            assert visible_gpus() == tuple(gpu or "")


def test_a_private_ray_sees_only_the_gpus_that_work(tmp_path, monkeypatch):
    seen = {}
    ray = mock.Mock(init=lambda _, **options: seen.update(options, **os.environ))
    working = [Device("GPU", 1, "0"), Device("GPU", 1, "2")]
    monkeypatch.setattr(connection, "detect_devices", lambda _: working)
    monkeypatch.setattr(connection, "without_api_server", nullcontext)
    with mock.patch.dict(os.environ), mock.patch.dict(sys.modules, ray=ray):
        connection.connect(mock.Mock(address=None, folder=str(tmp_path)))
    assert (seen["num_gpus"], seen["CUDA_VISIBLE_DEVICES"], seen["HIP_VISIBLE_DEVICES"]) == (
        2,
        "0,2",
        "0,2",
    )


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
