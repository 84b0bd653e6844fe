"""The exceptions that Handful raises on purpose. Each message names its cause."""


class HandfulError(Exception):
    """A mistake that the user can put right: a setting, a file, the data or the budget."""

    explains_itself = True  # Tells our ingestion program to show no traceback.


class TrainingError(HandfulError):
    """No learner produced a model."""


WEIGHTS_REMEDY = (
    "Download the model on a connected machine, and give its folder as the learner's encoder."
)
