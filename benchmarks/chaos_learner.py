"""A light learner that raises on SIGUSR1 and stalls on SIGUSR2, wherever it happens to be."""

import signal
import time

import numpy as np

import handful


def _raise(*_: object) -> None:
    raise RuntimeError("chaos")


def _stall(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(3600)


class Settings(handful.Settings):
    grid: int = 4


class Victim(handful.Learner):
    """Its features are coarse pixels, under noise that fades as it trains."""

    Settings = Settings

    def __init__(self, settings: Settings, setup: handful.Setup) -> None:
        super().__init__(settings, setup)
        self.noise = np.array(100.0)
        signal.signal(signal.SIGUSR1, _raise)
        signal.signal(signal.SIGUSR2, _stall)

    def embed(self, images: np.ndarray) -> np.ndarray:
        step = images.shape[1] // self.settings.grid
        pixels = images[:, ::step, ::step].reshape(len(images), -1) - 128.0
        return pixels + self.noise * np.sin(pixels * 1234.5)

    def train(self, episode: handful.Episode, progress: float) -> handful.Step:
        time.sleep(0.1)
        self.noise = self.noise * 0.9
        return handful.Step(float(self.noise))

    def state(self) -> dict[str, np.ndarray]:
        # Large enough to travel through shared memory.
        return {"noise": np.asarray(self.noise), "ballast": np.zeros(1 << 18, np.uint8)}

    def load_state(self, state: dict[str, np.ndarray]) -> None:
        self.noise = state["noise"]
