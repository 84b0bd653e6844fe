"""What runs on a node: the same service as in a local worker process."""

import os
import pickle

import numpy as np

from ..base import Service
from .messages import Bytes


class Actor:
    def __init__(self, worker: int, handler: str, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        self._service = Service(worker, handler)

    def answer(self, request: Bytes, *arrays: Bytes) -> Bytes:
        # Copies, since an array that a learner kept would be read-only and pin the object store.
        buffers = [array.copy().data for array in arrays]
        event = self._service.answer(pickle.loads(request.data, buffers=buffers))
        return np.frombuffer(pickle.dumps(event, 5), np.uint8)
