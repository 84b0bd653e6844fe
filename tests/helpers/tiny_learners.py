"""Learners that need no torch and can be told to misbehave."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

import handful
from handful.core.episodes import image_key


class TinySettings(handful.Settings):
    channels: list[int] = [0, 1, 2]
    noise: float = 0.0
    """Added to the features at first; each step multiplies it by `growth`, then adds `drift`."""
    growth: float = 1.0
    drift: float = 0.0
    sleep: float = 0.0
    fault: str = ""
    fault_step: int = 0
    """The step on which the fault strikes. 0 is construction."""
    once: str = ""
    """A file that records the fault, so that it strikes only once."""
    log: str = ""
    learning_rate: float = 1.0
    ballast: int = 0
    """Bytes of weights that do nothing."""
    seconds_an_image: float = 0.0


class Tiny(handful.Learner):
    Settings = TinySettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.noise, self.steps, self.total = settings.noise, 0, 0.0
        self._strike()

    def embed(self, images):
        time.sleep(self.settings.seconds_an_image * len(images))
        side = images.shape[1] // 4
        features = images[:, ::side, ::side][..., self.settings.channels].reshape(len(images), -1)
        features = features - 128.0
        features += self.noise * np.sin(features * 12345.678)
        if self.settings.fault == "nan":
            features[0, 0] = np.nan
        return features[1:] if self.settings.fault == "shape" else features

    def train(self, episode, progress):
        began = time.monotonic()
        self.steps += 1
        self.total += float(episode.images.sum())
        self.noise = self.noise * self.settings.growth + self.settings.drift
        time.sleep(self.settings.sleep)
        if self.settings.log:
            with open(self.settings.log, "a") as log:
                facts = os.getpid(), episode.id, began, time.monotonic(), progress
                more = int("tensorflow" in sys.modules), self.settings.learning_rate, self.steps
                print(*facts, *more, file=log)
        return handful.Step(loss=np.nan if self._strike() == "diverge" else 1.0)

    def state(self):
        values = np.array([self.noise, self.steps, self.total])
        return {"values": values, "ballast": np.zeros(self.settings.ballast, np.uint8)}

    def load_state(self, state):
        self.noise, self.steps, self.total = state["values"]

    def _strike(self):
        settings = self.settings
        if self.steps != settings.fault_step or (settings.once and Path(settings.once).exists()):
            return None
        if settings.once:
            Path(settings.once).touch()
        if settings.fault == "raise":
            raise RuntimeError("this learner broke")
        if settings.fault in ("SIGKILL", "SIGSTOP"):
            os.kill(os.getpid(), getattr(signal, settings.fault))
        if settings.fault == "stall":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(3600)
        if settings.fault == "memory":
            np.ones(1 << 60, np.uint8)
        if settings.fault == "diverge":
            self.noise = np.nan
        return settings.fault


class FrozenTiny(Tiny):
    frozen = True


class Memoriser(Tiny):
    """Maps each image that it has trained on to its class, and knows nothing of any other."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.classes = {}

    def embed(self, images):
        known = [self.classes.get(image_key(image), -1) for image in images]
        return np.hstack([1e4 * np.eye(21)[known, :20], super().embed(images)])

    def train(self, episode, progress):
        self.classes |= zip(map(image_key, episode.images), episode.image_classes, strict=True)
        return handful.Step()

    def state(self):
        return {key.hex(): np.array(number) for key, number in self.classes.items()}

    def load_state(self, state):
        self.classes = {bytes.fromhex(key): int(number) for key, number in state.items()}


class Echo:
    """A worker that is no learner."""

    def handle(self, request):
        if request == "raise":
            raise ValueError("as asked")
        if request == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if request == "stall":
            time.sleep(3600)
        if request == "where":
            return os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"), handful.__file__
        return request


def process_ids(items):
    """Slow work for a pile's workers."""
    time.sleep(0.2)
    return [os.getpid()] * len(items)
