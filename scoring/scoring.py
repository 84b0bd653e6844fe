"""Entry script of the scoring program."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # In a clone the ingestion package lies next door; a bundle has it in this folder.
    sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "ingestion"))
    from handful_scoring.cli import main

    raise SystemExit(main())
