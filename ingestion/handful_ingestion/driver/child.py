"""The main loop of the submission's process."""

import io
import logging
import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from handful_data.errors import InputError
from handful_ingestion.editions.messages import LoadRequest, TrainRequest, UnlabelledTask
from handful_ingestion.errors import SubmissionError
from .process import kill_group


def serve() -> None:
    """Answer the parent until it ends this process. A failure is sent back as an exception."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)  # The parent's standard output is for results.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True, write_through=True)
    logging.basicConfig(format="%(message)s")
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(incoming, inbox), daemon=True).start()

    def send(message: object) -> None:
        outgoing.write(pickle.dumps(message, 5))
        outgoing.flush()

    try:
        predict = _begin(inbox.get())
        send(None)
        while True:
            scores = predict(inbox.get())
            try:
                send(np.asarray(scores, dtype=np.float64))
            except (TypeError, ValueError, RuntimeError) as error:
                raise SubmissionError(f"predict returned no array of numbers: {error}") from error
    except (InputError, SubmissionError) as error:
        send(error)
    except Exception as error:
        # A submission sets this attribute on errors whose message needs no traceback.
        if getattr(error, "explains_itself", False):
            send(SubmissionError(str(error)))
        else:
            send(SubmissionError(f"The submission failed:\n{traceback.format_exc()}"))


def _begin(request: TrainRequest | LoadRequest) -> Callable[[UnlabelledTask], Any]:
    """Meta-train or load, and return the predicting function. Imports only one framework."""
    if isinstance(request, TrainRequest) and not request.protocol.uses_tensorflow:
        from handful_ingestion.editions import torch_host

        return torch_host.meta_train(request)
    from handful_ingestion.editions import tf_host

    if isinstance(request, TrainRequest):
        tf_host.meta_train(request)
        return lambda _: None  # Tasks go to a new process.
    return tf_host.load(request)


def _read(incoming: IO[bytes], inbox: "queue.SimpleQueue[Any]") -> None:
    """Pass the requests on, and never outlive the parent."""
    try:
        while True:
            inbox.put(pickle.load(incoming))
    except Exception as error:  # Unpickling may raise anything.
        if not isinstance(error, EOFError):
            traceback.print_exc()
        kill_group(os.getpid())
        os._exit(1)
