"""The Ray back end: a node's loss, its overhead, and the coordinator's load.

python benchmarks/cluster.py DATASET [--measures loss overhead load] [--time-limit 300]
"""

import argparse
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from common import events_of, handful, history_of, one_shot_score, print_table, timed
from handful.model.config.hyperparameters import preset_path, read_values
from ray_cluster import Cluster

_LOAD_SECONDS = 20


def node_loss(dataset: Path, limit: float, scratch: Path) -> None:
    """A head and two nodes of one core. The one with the tuned learner is killed at half time."""
    model = scratch / "loss"
    with Cluster() as cluster:
        nodes = [cluster.add_node(), cluster.add_node()]
        flags = "--backend=ray", f"--address={cluster.address}", f"--time-limit={limit}"
        command, began = handful("fit", dataset, "--out", model, *flags), time.monotonic()
        with psutil.Popen(command, env=os.environ | cluster.environment, stdout=sys.stderr) as fit:
            time.sleep(limit / 2)
            workers = events_of(model / "run", "worker")
            device = [e["device"] for e in workers if e["learner"] == "dinov2-tuned"][-1]
            next(node for node in nodes if node.id.startswith(device.rpartition("/")[2])).kill()
            killed = time.monotonic() - began
        seconds = time.monotonic() - began
    if fit.returncode:
        raise SystemExit("The fit failed.")
    noticed = events_of(model, "restart")[0]["second"]
    steps = [e for e in events_of(model, "step") if e["learner"] == "dinov2-tuned"]
    before = [e["step"] for e in steps if e["second"] < noticed][-1]
    after = next(e for e in steps if e["second"] > noticed)
    times = (f"{second:.1f}" for second in (killed, noticed, after["second"], seconds))
    print_table(
        ["Killed at, s", "Noticed", "Training again", "Exit", "Steps lost", "One-shot accuracy"],
        [[*times, f"{before - after['step']} of {before}", one_shot_score(dataset, model)]],
    )


def overhead(dataset: Path, limit: float, scratch: Path) -> None:
    """The default preset, less its choices of resolution and early stop, so that steps compare."""
    config = read_values(preset_path("default")) | {"validation": {"patience": 1000}}
    for learner, side in zip(config["learners"], (224, 112, 128), strict=False):
        learner["settings"]["resolution"] = side
    (scratch / "fixed.json").write_text(json.dumps(config))
    names = [learner["name"] for learner in config["learners"] if not learner.get("standby")]

    def row(backend: str) -> list[object]:
        flags = f"--backend={backend}", f"--time-limit={limit}", f"--config={scratch}/fixed.json"
        seconds, _ = timed(handful("fit", dataset, "--out", scratch / backend, *flags))
        steps = [one["steps"] for one in history_of(scratch / backend)["learners"][: len(names)]]
        return [backend, *steps, sum(steps), f"{seconds:.1f}"]

    os.environ.pop("RAY_ADDRESS", None)
    print_table(["Steps", *names, "all", "Start to exit, s"], map(row, ["local", "ray"]))


def load(dataset: Path, workers: int, scratch: Path) -> list[object]:
    """Every worker sleeps 0.5 s a step, on a node that claims a core for each."""
    learners = [{"name": f"w{n}", "kind": "sink:Sleeper", "metric": None} for n in range(workers)]
    validation = {"images": 100, "episodes": 4, "checks": 1}
    config = {"learners": learners, "stackers": [], "validation": validation, "time_limit": 3600}
    (scratch / "light.json").write_text(json.dumps(config))
    model = scratch / f"load{workers}"
    with Cluster() as cluster:
        cluster.add_node(cores=workers)
        flags = "--backend=ray", f"--address={cluster.address}", f"--config={scratch}/light.json"
        environment = os.environ | cluster.environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = handful("fit", dataset, "--out", model, *flags)
        with psutil.Popen(command, env=environment, stdout=sys.stderr) as fit:
            while len({e["learner"] for e in events_of(model / "run", "step")}) < workers:
                if fit.poll() is not None:
                    raise SystemExit("The fit failed.")
                time.sleep(1)
            time.sleep(5)  # Those that started last catch up with the feed.
            parts = [[fit], fit.children(), cluster.head.family()]
            began, used = events_of(model / "run", "tick")[-1]["second"], list(map(_cpu, parts))
            time.sleep(_LOAD_SECONDS)
            cores = [(_cpu(p) - old) / _LOAD_SECONDS for p, old in zip(parts, used, strict=True)]
            memory = sum(process.memory_info().rss for process in (fit, *fit.children()))
            steps = [e for e in events_of(model / "run", "step") if e["second"] > began]
            (model / "run" / "control.json").write_text('{"stop": true}')
    rate = 0.0
    for learner in learners:
        first, *_, last = (e for e in steps if e["learner"] == learner["name"])
        rate += (last["step"] - first["step"]) / (last["second"] - first["second"])
    shares = (f"{share:.0%}" for share in cores)
    return [workers, f"{rate:.1f} of {2 * workers}", *shares, f"{memory / 1e6:.0f}"]


def _cpu(processes: list[psutil.Process]) -> float:
    seconds = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:2])
    return seconds


def main() -> None:
    measures = ["loss", "overhead", "load"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path, help="one with a splits.json")
    parser.add_argument("--measures", nargs="+", choices=measures, default=measures)
    parser.add_argument("--time-limit", type=float, default=300)
    parser.add_argument("--workers", type=int, nargs="+", default=[4, 16, 64])
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        if "loss" in options.measures:
            node_loss(options.dataset, options.time_limit, Path(name))
        if "overhead" in options.measures:
            overhead(options.dataset, options.time_limit, Path(name))
        if "load" in options.measures:
            print_table(
                ["Workers", "Steps/s", "Coordinator", "Gateway", "Ray's head", "Our MB"],
                (load(options.dataset, workers, Path(name)) for workers in options.workers),
            )


if __name__ == "__main__":
    main()
