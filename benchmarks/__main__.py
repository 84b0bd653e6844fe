"""Prints the tables of docs/benchmarks.md: python benchmarks DATA [MEASURE...]"""

import argparse
import importlib
import pkgutil
from pathlib import Path

import handful
from common import Options

MEASURES = [own.name for own in pkgutil.iter_modules([str(Path(__file__).with_name("measures"))])]


def main() -> None:
    parser = argparse.ArgumentParser("python benchmarks", description=__doc__.partition(":")[0])
    parser.add_argument("data", type=Path, help="the folder of the datasets' zips")
    parser.add_argument("measures", nargs="*", help=f"default: all of {', '.join(MEASURES)}")
    parser.add_argument("--parts", nargs="+", help="only these parts of one measure")
    parser.add_argument("--datasets", nargs="+", help="only these")
    parser.add_argument("--seeds", type=int, nargs="+", help="develop from 10 up")
    parser.add_argument("--time-limit", type=float, help="of each fit, tune or distil")
    parser.add_argument("--earlier", type=Path, help="a checkout of an earlier release, to compare")
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path("runs/benchmarks"),
        help="keeps models and features. Those that are there already are used again",
    )
    arguments = vars(parser.parse_args())
    names, parts = arguments.pop("measures") or MEASURES, arguments.pop("parts")
    if unknown := set(names) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}. Choose from {', '.join(MEASURES)}.")
    options = Options(**arguments)
    for name in names:
        measure = importlib.import_module(f"measures.{name}")
        if unknown := set(parts or ()) - set(measure.PARTS):
            parser.error(f"{name} has no part {min(unknown)}, but {', '.join(measure.PARTS)}.")
        print(f"\n## {measure.__doc__.splitlines()[0]}", flush=True)
        handful.set_cache(False)
        measure.print_tables(options, parts or list(measure.PARTS))


if __name__ == "__main__":
    main()
