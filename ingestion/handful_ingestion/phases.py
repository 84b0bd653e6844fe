"""What runs inside the submission's processes: meta-training, and afterwards meta-testing.

The meta-test process is sent pixels only. Query labels, file names and seeds stay outside it.
"""

import importlib
import logging
import os
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .datasets import read_dataset
from .errors import InputError, SubmissionError
from .splits import ClassSet

_NOT_CODE = shutil.ignore_patterns("__pycache__", ".git", ".venv")


@dataclass(frozen=True)
class MetaTrain:
    submission: Path
    model_dir: Path
    splits: Sequence[tuple[Path, Mapping[str, Sequence[str]]]]
    """Each dataset with its train and valid classes."""
    seed: int
    ends_at: float
    """On the monotonic clock, which one machine's processes share."""


@dataclass(frozen=True)
class MetaTest:
    model_dir: Path


@dataclass(frozen=True)
class UnlabelledTask:
    support_images: NDArray[Any]
    support_labels: NDArray[Any]
    query_images: NDArray[Any]


def serve(connection: Connection) -> None:
    """Run the phase that the parent asks for. A failure is sent back as an exception."""
    logging.basicConfig(format="%(message)s")
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    try:
        phase = connection.recv()
        if isinstance(phase, MetaTrain):
            _meta_train(phase)
            connection.send(None)
        else:
            _meta_test(phase, connection)
    except (InputError, SubmissionError) as error:
        connection.send(error)
    except Exception as error:
        # By this mark a submission says that the message is complete without a traceback.
        if getattr(error, "explains_itself", False):
            connection.send(SubmissionError(str(error)))
            return
        connection.send(SubmissionError(f"The submission failed:\n{traceback.format_exc()}"))


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


def _import_model(folder: Path) -> ModuleType:
    sys.path.append(str(folder))
    model = importlib.import_module("model")
    for name in ("MyMetaLearner", "MyLearner"):
        if not hasattr(model, name):
            raise SubmissionError(f"{folder / 'model.py'} does not define {name}.")
    return model


def _meta_train(phase: MetaTrain) -> None:
    # Imported here so that the parent, which shares this module's records, needs neither.
    from .gin_settings import read_stream_settings
    from .tf_pipelines import DataGenerator

    model = _import_model(phase.submission)
    settings = read_stream_settings(phase.submission)
    datasets = [(read_dataset(path), splits) for path, splits in phase.splits]
    train, valid = (
        [ClassSet(dataset, splits[split]) for dataset, splits in datasets]
        for split in ("train", "valid")
    )
    generator = DataGenerator(train, valid, settings, phase.seed)
    # The protocol has no way to announce a budget, so start-up is deducted from it here.
    os.environ["HANDFUL_TIME_LIMIT"] = f"{max(0.01, phase.ends_at - time.monotonic()):.2f}"
    os.environ["HANDFUL_SEED"] = str(phase.seed)
    learner = model.MyMetaLearner().meta_fit(generator)
    if not hasattr(learner, "save"):
        raise SubmissionError(f"meta_fit returned {type(learner).__name__}, not a learner.")
    shutil.copytree(phase.submission, phase.model_dir / "code_dir", ignore=_NOT_CODE)
    learner.save(str(phase.model_dir))


def _meta_test(phase: MetaTest, connection: Connection) -> None:
    from .gin_settings import parse_gin
    from .tf_pipelines import query_dataset, support_dataset

    code = phase.model_dir / "code_dir"
    model = _import_model(code)
    parse_gin(code / "model.gin")
    learner = model.MyLearner()
    while True:
        task = connection.recv()
        learner.load(str(phase.model_dir))
        predictor = learner.fit(support_dataset(task.support_images, task.support_labels))
        scores = predictor.predict(query_dataset(task.query_images))
        try:
            connection.send(np.asarray(scores, dtype=np.float64))
        except (TypeError, ValueError, RuntimeError) as error:
            raise SubmissionError(f"predict did not return an array of numbers: {error}") from error
