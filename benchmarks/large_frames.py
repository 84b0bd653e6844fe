"""The memory of `handful predict` from good examples only, on a pile of 12-megapixel frames.

python benchmarks/large_frames.py [--piles 200 2000] [--encoder NAME]
"""

import argparse
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from budget import watch
from common import handful, print_table

_SIZE, _GOOD = (4000, 3000), 16


def write_frames(folder: Path, first: int, count: int) -> None:
    """Each file is another, though a few pictures take turns: encoding all would take minutes."""
    folder.mkdir(exist_ok=True)
    for number in range(first, first + count):
        (folder / f"{number}.jpg").write_bytes(_picture(number % (2 * _GOOD)) + b"%d" % number)


@cache
def _picture(seed: int) -> bytes:
    coarse = np.random.default_rng(seed).integers(0, 256, (60, 80, 3), np.uint8)
    Image.fromarray(coarse).resize(_SIZE, Image.Resampling.NEAREST).save(file := BytesIO(), "JPEG")
    return file.getvalue()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--piles", type=int, nargs="+", default=[200, 2000], help="ascending")
    parser.add_argument("--encoder")
    options, rows, written = parser.parse_args(), [], 0
    with TemporaryDirectory() as name:
        good, pile, out = (Path(name, own) for own in ("good", "pile", "answers.csv"))
        write_frames(good, 0, _GOOD)
        for size in options.piles:
            write_frames(pile, _GOOD + written, size - written)
            flags = ["--out", out, *["--encoder", options.encoder] * bool(options.encoder)]
            seconds, peak = watch(handful("predict", pile, "--support", good, *flags))
            rows.append([f"{(written := size):,}", f"{seconds:.0f}", f"{peak / 1e9:.2f}"])
    print_table(["Frames", "Seconds", "Peak GB"], rows)
