"""The time and memory that very large inputs take. See docs/benchmarks.md.

python benchmarks/limits.py [WORD...]
"""

import argparse
import sys
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from PIL import Image

from budget import watch
from common import handful, print_table


def noise(folder: Path, classes: int, images: int) -> Path:
    random = np.random.default_rng(0)
    for label in range(classes):
        (folder / str(label)).mkdir(parents=True)
        for number, pixels in enumerate(random.integers(0, 256, (images, 16, 16, 3), np.uint8)):
            Image.fromarray(pixels).save(folder / str(label) / f"{number}.bmp")
    return folder


def predicting(write: Callable[[Path], object], name: str, scratch: Path) -> list[object]:
    """Two copies, which threads would decode at once."""
    write(scratch / name)
    return ["predict", "--support", noise(scratch / "few", 2, 2), *[scratch / name] * 2]


def huge_png(path: Path) -> None:
    Image.radial_gradient("L").resize((15_000, 15_000)).convert("RGBA").save(path, compress_level=1)


def huge_tiff(path: Path) -> None:
    values = np.add.outer(*[np.arange(16_000, dtype=np.uint16)] * 2)
    tifffile.imwrite(path, values, compression="zlib", compressionargs={"level": 1})


def bzip2_bomb(path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        with archive.open("zeros.png", "w", force_zip64=True) as file:
            for _ in range(3 << 4):
                file.write(bytes(64 << 20))
        archive.getinfo("zeros.png").file_size = 1000


CASES: dict[str, Callable[[Path], list[object]]] = {
    "A small image": partial(predicting, Image.radial_gradient("L").save, "small.png"),
    "An RGBA PNG of 15,000 px square": partial(predicting, huge_png, "huge.png"),
    "A 16-bit TIFF of 256 megapixels": partial(predicting, huge_tiff, "huge.tif"),
    "A bzip2 zip of 3 GiB that claims 1 kB": partial(predicting, bzip2_bomb, "bomb.zip"),
    "5,000 classes of one image": lambda here: ["evaluate", "--support", noise(here, 5000, 1)],
    "`check` of 10,000 files": lambda here: ["check", noise(here, 100, 100)],
    "`check` of 100,000 files": lambda here: ["check", noise(here, 100, 1000)],
}


def measure(title: str) -> list[str]:
    with TemporaryDirectory() as scratch:
        print(title, file=sys.stderr)
        seconds, peak = watch(handful(*CASES[title](Path(scratch))), statuses=(0, 2))
    return [title, f"{seconds:.1f}", f"{peak / 1e9:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", default=[""], help="run the cases that have one")
    words = parser.parse_args().words
    rows = [measure(title) for title in CASES if any(word in title for word in words)]
    print_table(["Input", "Start to exit, s", "Peak GB"], rows)
