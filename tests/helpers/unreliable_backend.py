"""A back end whose replies from learners come late, twice or never."""

import random

from handful.training.backends.base import Reply
from handful.training.backends.inline import InlineBackend
from handful.training.worker.messages import Report


class Unreliable(InlineBackend):
    def __init__(self):
        super().__init__()
        self._random, self._held = random.Random(0), []

    def next_event(self, timeout):
        if self._held and self._random.random() < 0.2:
            return self._held.pop(self._random.randrange(len(self._held)))
        event = super().next_event(timeout)
        if isinstance(event, Reply) and isinstance(event.message, Report):
            fate = self._random.choice(["whole", "twice", "late", "lost"])
            self._held += [event] * (fate in ("twice", "late"))
            if fate in ("late", "lost") and event.message.request > 1:
                return None
        return event
