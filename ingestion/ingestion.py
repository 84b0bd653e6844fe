"""Entry script of the ingestion program."""

from handful_ingestion.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
