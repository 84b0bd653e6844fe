"""The public settings of the feature cache."""

import os
from pathlib import Path

from handful.core.errors import trying_to
from handful.sorting.features import cache
from handful.sorting.predictor.loading import AnyPath


def set_cache(folder: AnyPath | bool = True, *, size_limit: float | None = None) -> None:
    """Move, limit or turn off the feature cache, for this process and those that it starts.

    Args:
        folder: Where it is kept. True is the platform's cache folder, and False turns it off.
        size_limit: In gigabytes. None leaves the limit as it is.

    Raises:
        HandfulError: The limit is not a number above zero.
    """
    if size_limit is not None:
        cache.size_limit(size_limit)
        os.environ[cache.LIMIT_VARIABLE] = str(size_limit)
    if isinstance(folder, bool):
        os.environ[cache.FOLDER_VARIABLE] = "" if folder else cache.OFF
    else:
        os.environ[cache.FOLDER_VARIABLE] = str(Path(folder).expanduser().absolute())


def clear_cache() -> None:
    """Empty the feature cache. Nothing else in its folder is touched.

    Raises:
        HandfulError: Its file cannot be removed.
    """
    if path := cache.cache_file():
        with trying_to(f"remove {path}"):
            cache.remove_file(path)
