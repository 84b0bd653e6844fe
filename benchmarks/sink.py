"""Receivers that do no work, for timing the transport and the coordinator."""

import time
from multiprocessing.connection import Connection

import numpy as np

import handful


class Sink:
    def handle(self, request: object) -> None:
        return None


class Sleeper(handful.Learner):
    def embed(self, images: np.ndarray) -> np.ndarray:
        return images.mean(axis=(1, 2))

    def train(self, episode: handful.Episode, progress: float) -> handful.Step:
        time.sleep(0.5)
        return handful.Step()

    def state(self) -> dict[str, np.ndarray]:
        return {}

    def load_state(self, state: dict[str, np.ndarray]) -> None:
        pass


def drain(pipe: Connection) -> None:
    while True:
        pipe.recv()
        pipe.send(None)
