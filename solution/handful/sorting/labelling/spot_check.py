"""A random sample of the guesses, which a person labels blind for an unbiased accuracy."""

import random
from collections.abc import Iterable, Mapping
from typing import Any

from handful.core.errors import HandfulError
from handful.methods.validation.intervals import wilson
from .guesses import Guesses
from .project.marks import SKIPPED, Mark

_SIZE = 30


class SpotCheck:
    """The guesses are those at the moment of the draw, so no answer can help a later one."""

    def __init__(self, guesses: Guesses | None, open_images: Iterable[int]) -> None:
        found = {i: guess[0] for i in open_images if guesses and (guess := guesses.guess_for(i))}
        if not found:
            raise HandfulError("There are no guesses to check. Label images of two classes first.")
        self.images = random.sample(list(found), min(_SIZE, len(found)))
        self._guesses = {image: found[image] for image in self.images}
        self._right: dict[int, bool] = {}

    def waiting(self, marks: Mapping[int, Mark]) -> set[int]:
        return set(self.images).difference(marks)

    def note(self, marks: Mapping[int, Mark]) -> None:
        """Judge new marks at once, while a class still has the name that it was guessed by."""
        self._right |= {i: marks[i] == guess for i, guess in self._guesses.items() if i in marks}

    def rename(self, old: Mark, new: Mark) -> None:
        self._guesses = {i: new if guess == old else guess for i, guess in self._guesses.items()}

    def result(self, marks: Mapping[int, Mark], usable: frozenset[int]) -> dict[str, Any]:
        """There is no figure until all are answered, since people do the easy ones first."""
        left = len(self.waiting(marks) & usable)
        tested = [i for i in self.images if marks.get(i, SKIPPED) != SKIPPED]
        right = sum(self._right.get(i, marks[i] == self._guesses[i]) for i in tested)
        figure = {}
        if tested and not left:
            figure = {"right": right, "interval": wilson(right / len(tested), len(tested))}
        return {"size": len(self.images), "left": left, "tested": len(tested), **figure}
