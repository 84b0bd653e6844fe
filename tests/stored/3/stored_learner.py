"""The learner that these files were made with. Like them, it is never edited."""

import time

import numpy as np

import handful


class Settings(handful.Settings):
    channel: int = 0


class Corners(handful.Learner):
    """One channel of a 4 by 4 grid, under noise that fades with training."""

    Settings = Settings
    noise = 60.0

    def embed(self, images):
        step = images.shape[1] // 4
        grid = images[:, step // 2 :: step, step // 2 :: step, self.settings.channel]
        features = grid.reshape(len(images), -1) - 128.0
        return features + self.noise * np.sin(features)

    def train(self, episode, progress):
        time.sleep(0.05)  # Long enough to be interrupted.
        self.noise *= 0.9
        return handful.Step(self.noise)

    def state(self):
        return {"noise": np.array([self.noise])}

    def load_state(self, state):
        self.noise = float(state["noise"][0])
