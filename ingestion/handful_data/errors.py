"""Failures that are shown to the user as one message."""


class InputError(Exception):
    """The data or the options cannot be used."""


class UnreadableImageError(InputError):
    """One image cannot be decoded."""


class StackError(UnreadableImageError):
    """An image has several pages, and the user must choose among them."""


class NoLabelsError(InputError):
    """A dataset can be read, but none of its images has a class."""
