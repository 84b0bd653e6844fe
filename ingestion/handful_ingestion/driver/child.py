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

from ..editions.messages import LoadRequest, TrainRequest, UnlabelledTask
from ..errors import InputError, SubmissionError


def serve(connection: Connection) -> None:
    """Answer the parent until it ends this process. A failure is sent back as an exception."""
    os.set_inheritable(connection.fileno(), False)
    logging.basicConfig(format="%(message)s")
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    try:
        predict = _begin(connection.recv())
        connection.send(None)
        while True:
            scores = predict(connection.recv())
            try:
                connection.send(np.asarray(scores, dtype=np.float64))
            except (TypeError, ValueError, RuntimeError) as error:
                raise SubmissionError(f"predict returned no array of numbers: {error}") from error
    except (InputError, SubmissionError) as error:
        connection.send(error)
    except Exception as error:
        # A submission sets this attribute on errors whose message needs no traceback.
        if getattr(error, "explains_itself", False):
            connection.send(SubmissionError(str(error)))
        else:
            connection.send(SubmissionError(f"The submission failed:\n{traceback.format_exc()}"))


def _begin(request: TrainRequest | LoadRequest) -> Callable[[UnlabelledTask], Any]:
    """Meta-train or load, and return the predicting function. Imports only one framework."""
    if isinstance(request, TrainRequest) and not request.protocol.uses_tensorflow:
        from ..editions import torch_host

        return torch_host.meta_train(request)
    from ..editions import tf_host

    if isinstance(request, TrainRequest):
        tf_host.meta_train(request)
        return lambda _: None  # Tasks go to a new process.
    return tf_host.load(request)


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)
