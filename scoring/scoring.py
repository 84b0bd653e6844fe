"""Entry script of the scoring program."""

from handful_scoring.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
