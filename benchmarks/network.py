"""`fit` and `tune` on Ray across a slow link, and across one that is cut and restored.

The head and two nodes each run a plain `ray start`, in network namespaces that reach only each
other. It needs root, iproute2, and the default encoders in the download cache.

python benchmarks/network.py DATASET [--time-limit 120] [--megabits 200] [--runs fit:cut tune:slow]
"""

import argparse
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from common import handful, print_table
from handful import load, load_predictor
from own_scale import lay_out

_HEAD, _NODES = "head", ("one", "two")
_ADDRESS = "10.77.0.1:6379"
_CUT = 0.35, 0.55  # Of the time limit: when the first node's link goes down, and comes back.


def space(name: str) -> str:
    return f"handful-{os.getpid()}-{name}"


def inside(name: str, *command: object) -> list[str]:
    return ["ip", "netns", "exec", space(name), *map(str, command)]


def run(name: str, line: str) -> None:
    subprocess.run(inside(name, *line.split()), check=True)


@contextmanager
def namespaces() -> Iterator[None]:
    """The head has a bridge, and a link to each node. There is no route to anywhere else."""
    with ExitStack() as stack:
        for name in (_HEAD, *_NODES):
            subprocess.run(["ip", "netns", "add", space(name)], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", space(name)])
            run(name, "ip link set lo up")
        run(_HEAD, "ip link add hub up type bridge")
        run(_HEAD, "ip address add 10.77.0.1/24 dev hub")
        for number, name in enumerate(_NODES, 2):
            run(_HEAD, f"ip link add {name} type veth peer name link0 netns {space(name)}")
            run(_HEAD, f"ip link set {name} master hub up")
            run(name, f"ip address add 10.77.0.{number}/24 dev link0")
            run(name, "ip link set link0 up")
        yield


@contextmanager
def ray_node(number: int, name: str, scratch: Path) -> Iterator[None]:
    flags = [f"--address={_ADDRESS}", "--num-cpus=1"]
    if name == _HEAD:
        flags = ["--head", "--num-cpus=0", "--include-dashboard=false", "--disable-usage-stats"]
    flags += [f"--node-ip-address=10.77.0.{number}", "--object-store-memory=1500000000"]
    ray, log = Path(sys.executable).with_name("ray"), scratch / f"{name}.log"
    command = inside(name, ray, "start", "--block", *flags)
    with log.open("w") as output, psutil.Popen(command, stdout=output, stderr=output) as process:
        try:
            while "Ray runtime started" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
            yield
        finally:
            with suppress(psutil.NoSuchProcess):
                for own in (*process.children(recursive=True), process):
                    with suppress(psutil.NoSuchProcess):
                        own.kill()


def measure(kind: str, data: list[object], limit: float, megabits: int, here: Path) -> list[object]:
    command, link = kind.split(":")
    out, flags = here / f"{command}-{link}", ("--backend=ray", f"--address={_ADDRESS}")
    with ExitStack() as stack:
        stack.enter_context(namespaces())
        for number, name in enumerate((_HEAD, *_NODES), 1):
            stack.enter_context(ray_node(number, name, here))
        for name in _NODES if link == "slow" else ():
            for end, device in ((_HEAD, name), (name, "link0")):
                shape = f"tbf rate {megabits}mbit burst 256kb latency 100ms"
                run(end, f"tc qdisc add dev {device} root {shape}")
        whole = handful(command, *data, "--out", out, f"--time-limit={limit}", *flags)
        began = time.monotonic()
        with subprocess.Popen(inside(_HEAD, *whole), stdout=sys.stderr) as process:
            for share, state in zip(_CUT if link == "cut" else (), ("down", "up"), strict=False):
                time.sleep(max(0, began + share * limit - time.monotonic()))
                run(_HEAD, f"ip link set {_NODES[0]} {state}")
        seconds = time.monotonic() - began
    if process.returncode:
        return [command, link, f"{seconds:.1f}", "no model", "-"]
    model = (load if command == "fit" else load_predictor)(out)._model
    learners = [one for one in model.history["learners"] if one["outcome"] != "was not needed"]
    steps = ", ".join(f"{one['name']} {one['steps']}" for one in learners)
    return [command, link, f"{seconds:.1f}", steps, sum(one["restarts"] for one in learners)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--time-limit", type=float, default=120)
    parser.add_argument("--megabits", type=int, default=200)
    every = ["fit:cut", "fit:slow", "tune:cut", "tune:slow"]
    parser.add_argument("--runs", nargs="+", choices=every, default=every)
    options = parser.parse_args()
    if not shutil.which("tc"):
        raise SystemExit("It needs iproute2.")
    with TemporaryDirectory(dir="/tmp") as name:  # Ray's sockets need short paths.
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        os.environ |= {"HF_HUB_OFFLINE": "1", "RAY_TMPDIR": name, "PYTHONUNBUFFERED": "1"}
        lay_out(options.dataset, here := Path(name), classes=10, pile=100)
        inputs = {"fit": [options.dataset], "tune": [here / "few", "--unlabelled", here / "pile"]}
        how = options.time_limit, options.megabits, here
        rows = (measure(kind, inputs[kind.partition(":")[0]], *how) for kind in options.runs)
        print_table(["Command", "Link", "Start to exit, s", "Steps", "Restarts"], list(rows))
