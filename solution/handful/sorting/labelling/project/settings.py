"""What a project remembers beside its labels: its piles, and which model makes the guesses."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from handful.core.files import writing
from handful_data.text import read_record


class Comparison(NamedTuple):
    """The shares of the same held-out labels that each model got right."""

    first: float
    improved: float
    tested: int


class Settings(BaseModel, defer_build=True):
    """A hidden file beside the table. Losing it costs no label."""

    format: Literal["handful-project"] = "handful-project"
    version: Literal[1] = 1
    piles: list[str] = []
    """Relative to the table's folder."""
    replaced: int = 0
    """How many labelled files other images had replaced at the last start."""
    origin: str = ""
    """What named the first model, when the improved one was made or chosen."""
    uses_improved: bool = False
    comparison: Comparison | None = None

    @classmethod
    def of(cls, table: Path) -> "Settings":
        with suppress(ValidationError):
            return cls.model_validate(read_record(_file_of(table)))
        return cls()

    def save(self, table: Path) -> None:
        with suppress(OSError), writing(_file_of(table)) as partial:
            partial.write_text(json.dumps(self.model_dump()), "ascii")


def _file_of(table: Path) -> Path:
    return table.with_name(f".{table.name}.project")
