"""Turns the bytes of people's files into text, names and JSON."""

import codecs
import json
import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import chardet

from .errors import InputError
from .terminal import printable_logger

# A few names are too little text to tell more encodings apart: with cp1250, `zèbre` is `zčbre`.
_UNICODE = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"
_TEXT_ENCODINGS = *_UNICODE, "cp1252", "cp1254", "cp1251", "cp866", "cp1253"
ZIP_ENCODINGS = "ascii", "utf-8", "cp437", "cp850", "cp866", "cp1251"
_EAST_ASIAN = "cp932", "gb18030", "cp949", "cp950"
_WORD = re.compile(rb"[0-9@-\xff]+")  # With every byte that can be the second of a character.
_ODD_SPACES = str.maketrans("\xa0\u202f\0", "   ")

log = printable_logger(__name__)


def decode_text(
    raw: bytes, where: str, encoding: str | None = None, among: Sequence[str] = _TEXT_ENCODINGS
) -> str:
    """With no `encoding`, the likeliest `among` those is taken, and named unless it is Unicode."""
    encoding = None if raw.startswith(codecs.BOM_UTF8) else encoding  # We may have rewritten it.
    found = encoding or _likeliest(raw, among)
    try:
        text = raw.decode(found or "utf-8")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or cp1251.") from None
    except UnicodeError:
        raise InputError(
            f"{where} is not {found or 'UTF-8'} text. Save it as UTF-8, or give its --encoding."
        ) from None
    if found and not (encoding or found in _UNICODE):
        log.warning("Reading %s as %s. If names look wrong, give its --encoding.", where, found)
    return text.removeprefix("\ufeff")


def _likeliest(raw: bytes, among: Sequence[str]) -> str | None:
    # A few names in another script would drown in a table's paths and repeats.
    words = b"" if b"\0" in raw or raw.isascii() else b"\n".join(_foreign_words(raw))
    if 5 * sum(byte > 127 for byte in words) > 2 * len(words):
        raw, among = words + b"\n", (*among, *_EAST_ASIAN)
    return chardet.detect(
        raw,
        max_bytes=len(raw) + 1,
        include_encodings=among,
        no_match_encoding="utf-8",
        compat_names=False,
    ).get("encoding")


def _foreign_words(raw: bytes) -> list[bytes]:
    return [word for word in dict.fromkeys(_WORD.findall(raw)) if not word.isascii()]


def tidy(name: str) -> str:
    """Normalise a name: macOS stores accents decomposed, and pasted text brings odd spaces."""
    return unicodedata.normalize("NFC", name.translate(_ODD_SPACES).strip())


def counted(count: int, one: str, many: str = "") -> str:
    """Such as `1 image` or `2,000 images`. `many` is for words that do not just add an s."""
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def read_json(raw: bytes, where: str) -> Any:
    if not (text := decode_text(raw, where)).strip():
        raise InputError(f"{where} is empty.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{where}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    except (RecursionError, ValueError):
        raise InputError(f"{where} is nested too deeply, or has too long a number.") from None


def read_json_object(raw: bytes, where: str) -> dict[str, Any]:
    if not isinstance(value := read_json(raw, where), dict):
        raise InputError(f"{where} must hold a JSON object.")
    return value


def read_record(path: Path) -> dict[str, Any]:
    """A JSON object that Handful left there. Anything else, or nothing, gives an empty one."""
    with suppress(OSError, InputError):
        return read_json_object(path.read_bytes(), str(path))
    return {}


def whole_number(key: str, value: object, least: int, most: float = float("inf")) -> int:
    """A count from a JSON file. The `ValueError` names the key, and callers add the file."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    if type(value) is not int or not least <= value <= most:
        bounds = f"from {least} to {most}" if most < float("inf") else f"of at least {least}"
        raise ValueError(f"{key} must be a whole number {bounds}, not {value!r}")
    return value


def numbers_in(values: Any, where: str, count: int | None = None) -> list[float]:
    """Finite ones, which may be written as text."""
    if not isinstance(values, list | tuple) or count not in (None, len(values)):
        raise InputError(f"{where}: expected {count or 'a list of'} numbers, not {values!r:.80}.")
    return [number_in(value, where) for value in values]


def number_in(value: Any, where: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{where}: expected a number, not {value!r:.80}.")
    return number
