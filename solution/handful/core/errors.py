"""The exceptions that Handful raises on purpose. Each message names its cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class HandfulError(Exception):
    """A mistake that the user can put right: a setting, a file, the data or the budget."""

    explains_itself = True  # Tells our ingestion program to show no traceback.


class TrainingError(HandfulError):
    """No learner produced a model."""


class WeightsError(HandfulError):
    """A pretrained encoder cannot be downloaded or loaded."""


@contextmanager
def trying_to(what: str) -> Iterator[None]:
    """Turns the system's refusal into "Cannot <what>", with its reason."""
    try:
        yield
    except BrokenPipeError:  # The reader has gone, which is no mistake.
        raise
    except OSError as error:
        raise HandfulError(f"Cannot {what}: {error.strerror or error}.") from error
