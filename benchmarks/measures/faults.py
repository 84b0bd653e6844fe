"""Faults.

Short fits whose workers are killed, stopped, stalled and made to raise at random moments.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from PIL import Image

from common import Options, handful, print_table
from handful import HandfulError
from handful.model.storage import load_model

PARTS = ("fits",)
_LIMIT, _RUNS, _AT_ONCE = 8.0, 12, 3
_KIND = "chaos_learner:Victim"
_FAULTS = {
    "kills": signal.SIGKILL,
    "stops": signal.SIGSTOP,
    "exceptions": signal.SIGUSR1,
    "stalls": signal.SIGUSR2,
}
_FAILURES = (
    "hung",
    "overran",
    "left a process",
    "left a file",
    "bad model",
    "lost a scored learner",
)


def prepare(folder: Path) -> None:
    generator = np.random.default_rng(0)
    for number, pattern in enumerate(generator.normal(128, 35, (20, 4, 4, 3))):
        (folder / "data" / str(number)).mkdir(parents=True)
        for place, noise in enumerate(generator.normal(0, 40, (8, 4, 4, 3))):
            image = Image.fromarray((pattern + noise).clip(0, 255).astype(np.uint8))
            image.resize((48, 48)).save(folder / "data" / str(number) / f"{place}.png")
    learners = [{"name": f"grid{n}", "kind": _KIND, "settings": {"grid": n}} for n in (2, 3, 4)]
    config = {"learners": learners, "stackers": ["mean", "joined"], "validation": {"episodes": 8}}
    (folder / "plan.json").write_text(json.dumps(config))


def one_run(folder: Path, seed: int) -> Counter[str]:
    chance, out, found = random.Random(seed), folder / f"model{seed}", Counter[str]()
    moments = sorted(chance.uniform(0.5, _LIMIT - 1.5) for _ in range(chance.randint(1, 8)))
    command = handful("fit", folder / "data", "--out", out, "--config", folder / "plan.json")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "TMPDIR": str(folder / "tmp"),
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    began, workers, scored = time.monotonic(), set(), False
    with psutil.Popen([*command, f"--time-limit={_LIMIT}"], env=environment, **quiet) as fit:
        while fit.poll() is None and time.monotonic() - began < 3 * _LIMIT:
            with suppress(psutil.NoSuchProcess, OSError):
                workers.update(children := fit.children())
                if children and moments and time.monotonic() - began >= moments[0]:
                    fault, _ = chance.choice(list(_FAULTS)), moments.pop(0)
                    chance.choice(children).send_signal(_FAULTS[fault])
                    found[fault] += 1
                scored = scored or '"promotion"' in (out / "run" / "events.jsonl").read_text()
            time.sleep(0.05)
        found["overran"] += time.monotonic() - began > _LIMIT
        if fit.poll() is None:
            found["hung"] += 1
            fit.kill()
    for worker in (worker for worker in workers if worker.is_running()):
        found["left a process"] += 1
        worker.kill()
    found["left a file"] += (out / "run").exists()
    if fit.returncode == 0:
        try:
            load_model(out, [_KIND]).winner("independent")
            found["returned a model"] += 1
        except HandfulError:
            found["bad model"] += 1
    else:
        blameless = fit.returncode == 1 and not scored
        found["lost every learner before its first score" if blameless else _FAILURES[-1]] += 1
    if failures := [failure for failure in _FAILURES if found[failure]]:
        print(f"seed {seed}: {', '.join(failures)}", file=sys.stderr)
    return found


def print_tables(options: Options, parts: list[str]) -> None:
    segments = set(Path("/dev/shm").glob("*"))
    with TemporaryDirectory() as name, ThreadPoolExecutor(_AT_ONCE) as pool:
        prepare(folder := Path(name))
        (folder / "tmp").mkdir()
        seeds = options.seeds or range(_RUNS)
        total = sum(pool.map(lambda seed: one_run(folder, seed), seeds), Counter())
        total["left a file"] += len({*Path("/dev/shm").glob("*"), *folder.glob("tmp/*")} - segments)
    print_table(
        [f"In {len(seeds)} runs", "Count"],
        (dict(total) | {f: total[f] for f in _FAILURES}).items(),
    )
    if any(total[failure] for failure in _FAILURES):
        raise SystemExit("A fit broke one of its guarantees.")
