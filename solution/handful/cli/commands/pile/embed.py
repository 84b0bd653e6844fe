"""`handful embed`: writes images' features for people's own analysis."""

import sys
from argparse import Namespace

import numpy as np

from handful.cli.flags import decoding_of, means_of, places
from handful.cli.predictors import model_from
from handful.core.errors import HandfulError
from handful.sorting.images.items import items_of
from handful.sorting.outputs import replacing
from handful.sorting.predictor.answerer import Answerer

_VERSION = 1


def main(arguments: Namespace) -> None:
    pile = list(items_of(places(arguments, arguments.images)))
    with replacing(arguments.out, b"handful_version.npy", "a file of our features") as path:
        with means_of(arguments) as means:
            answerer = Answerer.of_pile(model_from(arguments), pile, decoding_of(arguments))
            names, features = answerer.vectors(pile, means)
        if not names:
            raise HandfulError("None of the images is readable.")
        with path.open("wb") as file:
            np.savez(file, paths=np.array(names), features=features, handful_version=_VERSION)
    print(f"Wrote {len(names)} of {len(pile)} images to {arguments.out}.", file=sys.stderr)
