"""`handful embed`: writes images' features for people's own analysis."""

import sys
from argparse import Namespace

import numpy as np

from ..api.outputs import replacing
from ..core.errors import HandfulError
from ..inputs.images import pictures
from ..pile.vectors import embed_pile
from .predictors import model_from
from .reading import decoding_of, places

_VERSION = 1


def main(arguments: Namespace) -> None:
    pile = list(pictures(places(arguments, arguments.images)))
    with replacing(arguments.out, b"handful_version.npy", "a file of our features") as path:
        names, features = embed_pile(model_from(arguments), pile, decoding_of(arguments), True)
        if not names:
            raise HandfulError("None of the images is readable.")
        with path.open("wb") as file:
            np.savez(file, paths=np.array(names), features=features, handful_version=_VERSION)
    print(f"Wrote {len(names)} of {len(pile)} images to {arguments.out}.", file=sys.stderr)
