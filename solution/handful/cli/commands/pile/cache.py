"""`handful cache`: shows or empties the feature cache."""

import os
from argparse import Namespace

from handful.api.cache import clear_cache
from handful.sorting.features.cache import FOLDER_VARIABLE, cache_file, size_limit


def main(arguments: Namespace) -> None:
    if (path := cache_file()) is None:
        print(f"The feature cache is turned off by {FOLDER_VARIABLE}.")
        return
    if arguments.clear:
        clear_cache()
    size = path.stat().st_size if os.path.isfile(path) else 0
    print(f"{path} holds {size / 1e9:.2f} of at most {size_limit() / 1e9:g} GB.")
