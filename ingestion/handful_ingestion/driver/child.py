"""The main loop of the submission's process."""

import logging
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from ..editions.messages import MetaTest, MetaTrain, UnlabelledTask
from ..errors import InputError, SubmissionError


def serve(connection: Connection) -> None:
    """Answer the parent until it ends this process. A failure is sent back as an exception."""
    os.set_inheritable(connection.fileno(), False)
    logging.basicConfig(format="%(message)s")
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    try:
        solve = _begin(connection.recv())
        connection.send(None)
        while True:
            scores = solve(connection.recv())
            try:
                connection.send(np.asarray(scores, dtype=np.float64))
            except (TypeError, ValueError, RuntimeError) as error:
                raise SubmissionError(f"predict returned no array of numbers: {error}") from error
    except (InputError, SubmissionError) as error:
        connection.send(error)
    except Exception as error:
        # By this mark a submission says that its message is complete without a traceback.
        if getattr(error, "explains_itself", False):
            connection.send(SubmissionError(str(error)))
        else:
            connection.send(SubmissionError(f"The submission failed:\n{traceback.format_exc()}"))


def _begin(phase: MetaTrain | MetaTest) -> Callable[[UnlabelledTask], Any]:
    """Meta-train or load, importing only the edition's own framework."""
    if isinstance(phase, MetaTrain) and not phase.protocol.uses_tensorflow:
        from ..editions import torch_host

        return torch_host.meta_train(phase)
    from ..editions import tf_host

    if isinstance(phase, MetaTrain):
        tf_host.meta_train(phase)
        return lambda _: None  # Tasks go to a new process.
    return tf_host.load(phase)


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)
