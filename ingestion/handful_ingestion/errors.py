"""The failure of a submission, which is shown to the user as one message."""


class SubmissionError(Exception):
    """The submission failed, overran or returned unusable predictions."""
