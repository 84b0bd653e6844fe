"""Synthetic data and short ways to run the product."""

import io
import json
import logging
import os
import subprocess
import sys
import time
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from PIL import Image

from handful.cli.main import main
from handful.core.choices import MODES
from handful.core.deadline import Deadline
from handful.core.devices import Device
from handful.core.episodes import Episode, Source
from handful.model.config.hyperparameters import read_config
from handful.training.meta_learner import MetaTrainer
from handful.training.runs.budget import Budget

HELPERS = Path(__file__).resolve().parent
ROOT = HELPERS.parents[1]
WITHOUT_KERAS, QUICK_START = HELPERS / "without_keras", HELPERS / "quick_start"
FOLDERS = [str(ROOT / name) for name in ("solution", "ingestion", "scoring", "tests/helpers")]


def class_images(class_id, count=20, noise=45, side=16):
    """A class is a 4 by 4 pattern. Each channel says something of it that the others do not."""
    random = np.random.default_rng(class_id)
    blocks = random.normal(128, 35, (4, 4, 3)) + random.normal(0, noise, (count, 4, 4, 3))
    return blocks.clip(0, 255).astype(np.uint8).repeat(side // 4, 1).repeat(side // 4, 2)


def episode_stream(class_ids, seed=0, ways=5, queries=9, **looks):
    images = {class_id: class_images(class_id, **looks) for class_id in class_ids}

    def stream():
        random = np.random.default_rng(seed)
        while True:
            chosen = random.choice(list(class_ids), ways, replace=False)
            drawn = np.stack([random.permutation(images[c])[: 1 + queries] for c in chosen])
            labels = np.arange(ways)
            yield Episode(
                drawn[:, 0], labels, np.concatenate(drawn[:, 1:]), labels.repeat(queries), chosen
            )

    return stream


def source(**looks):
    return Source(episode_stream(range(40), **looks), episode_stream(range(100, 130), **looks))


def unseen_task(ways=5, shots=1, queries=6):
    """Support images and labels, then query images and labels, of classes in no source."""
    images = np.stack([class_images(500 + label) for label in range(ways)])
    labels = np.arange(ways)
    return (
        np.concatenate(images[:, :shots]),
        labels.repeat(shots),
        np.concatenate(images[:, shots : shots + queries]),
        labels.repeat(queries),
    )


def write_class_folders(folder, classes, images, side=16):
    for class_id in range(classes):
        (folder / f"class{class_id}").mkdir(parents=True)
        for number, image in enumerate(class_images(class_id, images, noise=25, side=side)):
            Image.fromarray(image).save(folder / f"class{class_id}" / f"{number}.png")
    return folder


def tiny(name, share=1, **settings):
    return {"name": name, "kind": "tiny_learners:Tiny", "share": share, "settings": settings}


def write_config(folder, learners, **keys):
    path = folder / "plan.json"
    keys.setdefault("validation", {"images": 450, "episodes": 40, "checks": 2})
    path.write_text(json.dumps({"learners": learners, **keys}))
    return path


def meta_fit(
    folder,
    learners,
    data=None,
    seconds=120,
    backend="local",
    modes=MODES[:1],
    cores=2,
    clock=time.monotonic,
    must_answer=False,
    **keys,
):
    keys.setdefault("max_steps", 4)
    config = read_config(write_config(folder, learners, **keys))
    trainer = MetaTrainer(
        config, modes, backend=backend, devices=[Device("CPU", cores)], must_answer=must_answer
    )
    return trainer.meta_fit(data or source(), Budget(seconds, Deadline.after(seconds, clock)))


def learners_of(model):
    return {learner["name"]: learner for learner in model.history["learners"]}


def leaderboard_of(model, mode="independent"):
    return {row["name"]: row for row in model.history["decisions"][mode]["leaderboard"]}


def python_command(code, *arguments):
    return [sys.executable, "-c", f"import sys; sys.path[:0] = {FOLDERS}\n{code}", *arguments]


def run(command, **options):
    command = [str(part) for part in command]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, **options)


def handful_command(*arguments):
    # A test runner in the background may have left Ctrl-C ignored.
    code = """import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
from handful.cli.main import main; sys.exit(main())"""
    return python_command(code, *map(str, arguments))


def handful(*arguments, **options):
    return run(handful_command(*arguments), **options)


def handful_here(*arguments, cwd=".", env=None):
    """As `handful`, but in this process, which saves a start-up and is left as it was."""
    arguments, out, err = [str(part) for part in arguments], io.StringIO(), io.StringIO()
    with ExitStack() as stack:
        stack.enter_context(chdir(cwd))
        stack.enter_context(redirect_stdout(out))
        stack.enter_context(redirect_stderr(err))
        stack.enter_context(mock.patch.dict(os.environ, env or {}))
        stack.enter_context(mock.patch.object(sys, "path", list(sys.path)))
        # With pytest's handlers in place, the command would not set up its own.
        stack.enter_context(mock.patch.object(logging.root, "handlers", []))
        for logger in map(logging.getLogger, ("handful", "handful_data", "handful_ingestion")):
            stack.callback(logger.setLevel, logger.level)
        try:
            status = main(arguments)
        except SystemExit as ending:
            status = ending.code
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def environment_with(*folders):
    """For a process that imports from these folders, and starts TensorFlow without Keras."""
    path = WITHOUT_KERAS, *folders, QUICK_START
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}


def events_in(folder, kind):
    """Of a live run or a saved model."""
    try:
        lines = (folder / "events.jsonl").read_text().split("\n")[:-1]
    except FileNotFoundError:
        return []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition, seconds=60):
    deadline = Deadline.after(seconds)
    while not condition():
        assert not deadline.passed, "it never happened"
        time.sleep(0.05)
