"""Piles on Ray.

Two nodes against one, faults, and the coordinator's load.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from common import Options, handful, print_table, timed
from ray_cluster import Cluster, Disk, Node
from .large_piles import lay_out, rows_in

_IMAGES_FOR_NODES, _LOADS = 3600, (10_000, 100_000)
_CHEAP = {"encoder": "timm/resnet50.a1_in1k", "layers": [-4], "trainable_stages": 0}


@contextmanager
def cluster_of(count: int, disk: Disk | None) -> Iterator[tuple[list[Node], list[str]]]:
    """Nodes that each keep to one core, and the flags that join them."""
    with Cluster() as cluster:
        os.environ |= cluster.environment
        nodes = [cluster.add_node(disk=disk) for _ in range(count)]
        for node, core in zip(nodes, sorted(os.sched_getaffinity(0)), strict=False):
            for thread in (own for process in node.family() for own in process.threads()):
                os.sched_setaffinity(thread.id, [core])
        yield nodes, ["--backend=ray", f"--address={cluster.address}"]


def predicting(here: Path, predictor: str, *flags: object) -> list[str]:
    (out := here / "answers.csv").unlink(missing_ok=True)
    return handful("predict", here / "pile", "--predictor", here / predictor, "--out", out, *flags)


def nodes(here: Path) -> None:
    timed(handful("predict", "--support", here / "few", "--mode=independent", "--save", here / "p"))
    rows = [["This process, with both cores", timed(predicting(here, "p"))[0], "-"]]
    wanted = rows_in(here / "answers.csv")
    for count in (1, 2):
        with cluster_of(count, Disk(here / "pile")) as (_, flags):
            seconds = timed(predicting(here, "p", *flags))[0]
        pairs = zip(rows_in(here / "answers.csv"), wanted, strict=True)
        rows.append([f"{count} of one core", seconds, sum(a != b for a, b in pairs)])
    cells = ([title, f"{own:.0f}", f"{rows[1][1] / own:.2f}", other] for title, own, other in rows)
    print_table(["Nodes", "Start to exit, s", "Times as fast as one", "Other labels"], cells)


def save_cheap(here: Path, resolution: int) -> None:
    """A predictor of one frozen learner, which sees little."""
    learner = {
        "name": "cheap",
        "kind": "pretrained",
        "settings": _CHEAP | {"resolution": resolution},
    }
    (here / "cheap.json").write_text(json.dumps({"learners": [learner]}))
    flags = "--config", here / "cheap.json", "--look=whole", "--time-limit=40"
    timed(handful("tune", here / "few", "--out", here / "cheap", *flags))


def faults(here: Path) -> None:
    """Each strikes half way. An image counts as embedded by every process that opened it."""
    names, rows = sorted(os.listdir(here / "pile")), []
    save_cheap(here, 160)
    for fault in ("A node is killed", "The command is killed, and run again"):
        disk = Disk(here / "pile", True, here / f"opened{len(rows)}")
        with cluster_of(2, disk) as (own, flags):
            flags += ["--mode=independent", f"--cache={here}/cache{len(rows)}"]
            with psutil.Popen(predicting(here, "cheap", *flags)) as process:
                while len(disk.readers()) < len(names) / 2:
                    assert process.poll() is None, "it ended too soon"
                    time.sleep(0.5)
                (process if rows else own[0]).kill()
            if rows:
                timed(predicting(here, "cheap", *flags))
        answers = rows_in(here / "answers.csv")
        is_whole = sorted(name for name, label in answers if label) == names
        twice = sum(len(readers) > 1 for readers in disk.readers().values())
        rows.append([fault, "yes" if is_whole else "no", f"{twice} of {len(names)}"])
    print_table(["Half way", "Every row once", "Embedded twice"], rows)


def load(here: Path) -> None:
    """The coordinator's processes could do no more than keep a core busy each."""
    save_cheap(here, 16)
    pictures, rows = [path.read_bytes() for path in (here / "pile").iterdir()], []
    for size in _LOADS:
        for number in range(len(os.listdir(here / "pile")), size):  # Each is another file.
            content = pictures[number % len(pictures)] + b"%d" % number
            (here / "pile" / f"{number}.jpg").write_bytes(content)
        with cluster_of(2, None) as (_, flags):
            seconds, *own = _watched(predicting(here, "cheap", "--mode=independent", *flags))
        rows.append([size, seconds, *own])
    (few, *_, first, first_driver), (many, *_, last, last_driver) = rows[0], rows[-1]
    headings = ["Images", "Start to exit, s", "Coordinator's peak MB", "Driver's"]
    cells = ([f"{n:,}", f"{s:.0f}", f"{a / 1e6:.0f}", f"{b / 1e6:.0f}"] for n, s, a, b, *_ in rows)
    print_table(headings, cells)
    for title, spent in (("coordinator", last - first), ("driver", last_driver - first_driver)):
        print(f"The {title} would fill a core at {(many - few) / spent:,.0f} images a second.")


def _watched(command: list[str]) -> list[float]:
    """Its seconds. Then the peak bytes, and the processor time, of it and of Ray's driver."""
    began, peaks, spent = time.monotonic(), [0, 0], [0.0, 0.0]
    with psutil.Popen(command, stdout=sys.stderr) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for place, own in enumerate([process, *process.children()[:1]]):
                    peaks[place] = max(peaks[place], own.memory_info().rss)
                    spent[place] = sum(own.cpu_times()[:2])
            time.sleep(0.2)
    if process.returncode:
        raise SystemExit("The command failed.")
    return [time.monotonic() - began, *peaks, *spent]


PARTS = {part.__name__: part for part in (nodes, faults, load)}


def print_tables(options: Options, parts: list[str]) -> None:
    for part in parts:
        with TemporaryDirectory() as scratch:
            most = _IMAGES_FOR_NODES if part == "nodes" else None
            lay_out(options.zip("plankton_pile"), Path(scratch), 0, most)
            PARTS[part](Path(scratch))
