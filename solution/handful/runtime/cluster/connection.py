"""Joins a cluster, or starts a private Ray that stays on this machine."""

import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from unittest import mock
from urllib.parse import urlsplit

from ...errors import HandfulError
from ..backend import worker_environment
from ..placement import detect_devices

LOOPBACK = "127.0.0.1"
# Ray reads these as it is imported.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_RUNTIME_ENV_IGNORE_GITIGNORE": "1",
}
# Otherwise Ray turns 127.0.0.1 into the machine's outer address, and listens on every interface.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
NO_TPU = {"TPU": 0}  # Looking for one asks a cloud's metadata server.
_CONNECT_SECONDS = 3.0
_LONGEST_TEMP_PATH = 24  # Ray's sockets lie deep inside it, and their paths have 107 bytes.


def answers(address: str) -> bool:
    """Whether anything listens at `host:port`."""
    parts = urlsplit(f"//{address}")
    try:
        socket.create_connection((parts.hostname, parts.port or 0), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True


@contextmanager
def connected(address: str | None, modules: Sequence[str]) -> Iterator[str]:
    """Gives the head's address. The process must end with the block, as nothing is undone."""
    os.environ.update(QUIET)
    if address is not None:
        yield _join(address, modules)
        return
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
    folder = tempfile.mkdtemp(prefix="ray-", dir=None if short else "/tmp")
    try:
        yield _start_own(folder)
    finally:
        _end_descendants()
        shutil.rmtree(folder, ignore_errors=True)


def _join(address: str, modules: Sequence[str]) -> str:
    if address != "auto":
        if _host_of(address) in (LOOPBACK, "localhost", "::1"):
            os.environ.update(ON_LOOPBACK)
        if not answers(address):  # Ray itself would try for ten minutes.
            raise HandfulError(f"No Ray cluster answers at {address}")
    import ray
    from ray._private.services import find_node_ids

    if not find_node_ids():
        raise HandfulError(
            "This machine is not a node of a Ray cluster. Run on the head, or first join with "
            f"`ray start --address={address} --num-cpus=0`"
        )
    # Before an actor imports NumPy, which is before it could set them itself.
    code = {"py_modules": list(modules), "env_vars": worker_environment(1)}
    try:
        ray.init(
            address, runtime_env=code | {"excludes": ["__pycache__"]}, logging_level=logging.ERROR
        )
    except Exception as error:  # A missing token, another version of Ray or of Python, and more.
        cause = " ".join(str(error).split()).rstrip(".")
        raise HandfulError(f"Cannot join the Ray cluster at {address}: {cause}") from error
    return str(ray.get_runtime_context().gcs_address)


def _host_of(address: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname
    raise HandfulError(f"A Ray address is HOST:PORT, as `ray start` prints it, not {address!r}")


def _start_own(folder: str) -> str:
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    path = {"PYTHONPATH": os.pathsep.join(sys.path), "RAY_TMPDIR": folder}
    os.environ.update(ON_LOOPBACK | token | path | worker_environment(1))
    devices = detect_devices()
    import ray

    with without_api_server():
        ray.init(
            "local",
            num_cpus=sum(device.cores for device in devices),
            num_gpus=sum(device.gpu is not None for device in devices),
            resources=NO_TPU,
            include_dashboard=False,
            _node_ip_address=LOOPBACK,
            _temp_dir=folder,
            logging_level=logging.ERROR,
        )
    return str(ray.get_runtime_context().gcs_address)


@contextmanager
def without_api_server() -> Iterator[None]:
    """It asks clouds' metadata servers who we are, even with the dashboard and statistics off.

    No setting stops that. Should Ray rename the method, this raises and nothing is started.
    """
    with mock.patch("ray._private.node.Node.start_api_server"):
        yield


def _end_descendants() -> None:
    """`ray.shutdown` takes seconds, and waits for workers that may be stalled."""
    import psutil

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(psutil.Process().children(), 0.5)
