"""Meta-train and score a submission from a clone: `python run.py --help`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    root = Path(__file__).resolve().parent
    sys.path[:0] = [str(root / folder) for folder in ("solution", "ingestion", "scoring")]
    try:
        from handful.cli.main import main

        raise SystemExit(main(["run", *sys.argv[1:]]))
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error.name} is not installed. Use `make run`, or requirements.txt.")
