"""How `handful predict` grows in time and memory with the number of images.

python benchmarks/streaming.py DATASET [--images 300] [--model MODEL]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from budget import watch
from common import handful, print_table
from suites import pool_of, read_split


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path, help="one with a splits.json")
    parser.add_argument("--images", type=int, default=300, help="in the smaller run")
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    pool = pool_of(read_split(options.dataset, "valid"))

    def write(folder: Path, places: range) -> Path:
        folder.mkdir(parents=True)
        for place in places:  # Turned on each lap, so that no cache can help.
            image = Image.fromarray(pool[place % len(pool)]).rotate(place // len(pool))
            image.save(folder / f"{place}.jpg")
        return folder

    with TemporaryDirectory() as name:
        scratch, rows = Path(name), []
        for label, start in (("first", 0), ("last", len(pool) - 5)):
            write(scratch / "support" / label, range(start, start + 5))
        flags = ["--support", scratch / "support", "--out", scratch / "labels.csv"]
        flags += ["--model", options.model] if options.model else []
        for count in (1, options.images, 10 * options.images):
            seconds, peak = watch(
                handful("predict", write(scratch / str(count), range(count)), *flags)
            )
            rows.append((count, f"{seconds:.1f}", f"{peak / 1e6:.0f}"))
    print_table(["Images", "Start to exit, s", "Peak MB"], rows)


if __name__ == "__main__":
    main()
