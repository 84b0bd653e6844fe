"""A real Ray cluster on this machine: separate `ray start` processes that keep to loopback.

As a program it is the `ray` command, less what would reach or listen beyond the machine.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from unittest import mock

import psutil

from handful.core.deadline import Deadline
from handful.training.backends.ray.connection import (
    LOOPBACK,
    NO_TPU,
    ON_LOOPBACK,
    QUIET,
    without_api_server,
)

_SOURCE = Path(__file__).resolve().parents[1] / "solution"
_START_SECONDS = 90
# Ray would start an interpreter for each core, which a job that brings its own code never uses.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


_DISK = """
import os, sys

def watch(event, arguments):
    if event == "open" and str(arguments[0]).startswith("{folder}/"):
        if not {is_shared}:
            raise FileNotFoundError(arguments[0])
        with open("{log}", "a") as log:
            log.write(f"{{os.getpid()}} {{arguments[0]}}\\n")

sys.addaudithook(watch)
"""


@dataclass(frozen=True)
class Disk:
    """A folder of which a node can open no file or, if it is shared, logs each that it opens."""

    folder: Path
    is_shared: bool = False
    log: Path = Path(os.devnull)

    def readers(self) -> dict[str, set[str]]:
        """By file, the processes that have opened it."""
        found = defaultdict(set)
        for line in self.log.read_text().split("\n")[:-1] if self.log.exists() else ():
            process, _, file = line.partition(" ")
            found[file].add(process)
        return found


@dataclass(frozen=True)
class Node:
    process: psutil.Popen
    folder: Path

    @property
    def id(self) -> str:
        words = (word for process in self.family() for word in process.cmdline())
        return next(word for word in words if word.startswith("--node_id=")).partition("=")[2]

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def kill(self) -> None:
        """All of its processes at once, as a power cut would."""
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Cluster:
    """A head that offers no cores, and the nodes that are added. Drivers need `environment`."""

    def __init__(self) -> None:
        with socket.create_server((LOOPBACK, 0)) as free:
            self._port = free.getsockname()[1]
        self.address = f"{LOOPBACK}:{self._port}"
        self.environment = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        self.nodes: list[Node] = []

    def __enter__(self) -> Self:
        quiet = "--include-dashboard=false", "--disable-usage-stats", "--no-monitor"
        try:
            self.head = self._start("--head", f"--port={self._port}", "--num-cpus=0", *quiet)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in reversed(self.nodes):
            node.kill()
            shutil.rmtree(node.folder, ignore_errors=True)

    def add_node(self, cores: int = 1, gpus: int = 0, disk: Disk | None = None) -> Node:
        """Ray takes its word for both counts."""
        flags = f"--address={self.address}", f"--num-cpus={cores}"
        return self._start(*flags, gpus=gpus, disk=disk)

    def _start(self, *flags: str, gpus: int = 0, disk: Disk | None = None) -> Node:
        folder = Path(tempfile.mkdtemp(prefix="node-", dir="/tmp"))  # Sockets need short paths.
        if disk:
            (folder / "sitecustomize.py").write_text(_DISK.format(**vars(disk)))
        command = [sys.executable, "-P", __file__, "start", "--block", f"--temp-dir={folder}"]
        command += [f"--node-ip-address={LOOPBACK}", f"--resources={json.dumps(NO_TPU)}"]
        command += [
            "--min-worker-port=0",
            "--max-worker-port=0",
            "--object-store-memory=1000000000",
            "--include-log-monitor=false",
        ]
        path = os.pathsep.join(
            filter(None, [str(_SOURCE), disk and str(folder), os.environ.get("PYTHONPATH")])
        )
        own = {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "RAY_TMPDIR": str(folder)}
        environment = os.environ | QUIET | ON_LOOPBACK | _NO_SPARE_WORKERS | self.environment | own
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        log = folder / "start.log"
        with log.open("w") as output:
            process = psutil.Popen(
                [*command, f"--num-gpus={gpus}", *flags],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.nodes.append(Node(process, folder))
        deadline = Deadline.after(_START_SECONDS)
        while "Ray runtime started" not in log.read_text():
            if process.poll() is not None or deadline.passed:
                raise RuntimeError(f"A Ray node did not start:\n{log.read_text()}")
            time.sleep(0.1)
        return self.nodes[-1]


if __name__ == "__main__":
    # Workers get our code from the driver.
    os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)[2]
    from ray.scripts.scripts import main

    # `ray start --address` refuses loopback unless this process alone believes otherwise.
    with (
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True),
        mock.patch("ray._private.services.node_ip_address_from_perspective", return_value=LOOPBACK),
        mock.patch("ray._private.node.Node.start_ray_client_server"),
        without_api_server(),
    ):
        main()
