"""The cells of the CSV tables that commands write."""

import os

from handful_ingestion.data.tables.sheets import protected


def cell(value: object) -> str:
    """Text that a spreadsheet keeps as text."""
    return protected(os.fsencode(str(value)).decode(errors="backslashreplace").replace("\r", " "))
