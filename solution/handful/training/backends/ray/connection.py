"""The connection to Ray: joining a cluster, or starting a private Ray on this machine."""

import logging
import os
import secrets
import socket
import sys
from contextlib import AbstractContextManager, suppress
from unittest import mock
from urllib.parse import urlsplit

import psutil

from handful.core.devices import detect_devices
from handful.core.errors import HandfulError
from handful.core.gpus import only_gpus
from handful.training.backends.base import worker_environment
from .link import Connect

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
_THIS_MACHINE = (LOOPBACK, "localhost", "::1")
_CONNECT_SECONDS = 3.0


def connect(options: Connect) -> str:
    """Become Ray's driver, which changes this process for good, and return the head's address."""
    os.environ.update(QUIET)
    os.environ.pop("RAY_ADDRESS", None)  # `options.address` already reflects it.
    if options.address is None:
        _start_own(options)
    else:
        _join(head_for(options.address), options)
    import ray

    return str(ray.get_runtime_context().gcs_address)


def is_listening(address: str, tries: int = 2) -> bool:
    """Whether anything listens at `host:port`. One lost packet is no lost node, hence `tries`."""
    for _ in range(tries):
        with suppress(OSError), socket.create_connection(_split(address), _CONNECT_SECONDS):
            return True
    return False


def _split(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    raise HandfulError(f"A Ray address is HOST:PORT, as `ray start` prints it, not {address!r}")


def head_for(address: str) -> str:
    """Check the address and find its head. Ray itself would try a wrong one for ten minutes."""
    heads = _heads_of_nodes_here()
    if address == "auto":
        if len(heads) != 1:
            found = f"several Ray clusters: {', '.join(heads)}" if heads else "no Ray cluster"
            raise HandfulError(f"This machine belongs to {found}. Give an address")
        return heads[0]
    if not is_listening(address, tries=1):
        raise HandfulError(f"No Ray cluster answers at {address}")
    host, port = _split(address)
    for head in heads:
        if _split(head)[1] == port:
            return head if host in _THIS_MACHINE else address
    remedy = f"Run on its head, or first join it with `ray start --address={address} --num-cpus=0`"
    instead = f"It belongs to {' and '.join(heads)}" if heads else remedy
    raise HandfulError(f"This machine is not a node of a Ray cluster at {address}. {instead}")


def _heads_of_nodes_here() -> list[str]:
    nodes = (p.info for p in psutil.process_iter(["name", "cmdline"]) if p.info["name"] == "raylet")
    flags = (word.partition("=") for node in nodes for word in node["cmdline"] or ())
    return sorted({value for flag, _, value in flags if flag == "--gcs-address"})


def _join(head: str, options: Connect) -> None:
    if _split(head)[0] in _THIS_MACHINE:
        os.environ.update(ON_LOOPBACK)
    os.chdir(options.folder)  # Nodes would prefer their own files at the path where we stand.
    import ray

    code = {"py_modules": list(options.modules), "excludes": ["__pycache__"]}
    # Ray imports NumPy before an actor could set these itself.
    variables = {"env_vars": worker_environment(1)}
    try:
        ray.init(head, runtime_env=code | variables, logging_level=logging.ERROR)
    except Exception as error:  # A missing token, another version of Ray or of Python, and more.
        cause = " ".join(str(error).split())
        raise HandfulError(f"Cannot join the Ray cluster at {head}: {cause}") from error


def _start_own(options: Connect) -> None:
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "RAY_TMPDIR": options.folder}
    os.environ.update(ON_LOOPBACK | token | paths | worker_environment(1))
    devices = detect_devices(options.probe_seconds)
    gpus = [device.gpu for device in devices if device.kind == "cuda"]
    os.environ.update(only_gpus(*gpus))  # Or Ray would take the first so many, working or not.
    import ray

    with without_api_server():
        ray.init(
            "local",
            num_cpus=sum(device.cores for device in devices),
            num_gpus=len(gpus),
            resources=NO_TPU,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )


def without_api_server() -> AbstractContextManager[object]:
    """Keep Ray's API server from starting: it queries clouds' metadata servers, whatever is set.

    Should Ray rename the method, this raises and nothing is started.
    """
    return mock.patch("ray._private.node.Node.start_api_server")
