"""What a label says: no class, one class under another spelling, or several classes."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache

# As languages and databases print one, in the very case: `Na` is sodium, and `none` a usual class.
_NULL = r"NA|<NA>|[Nn]/[Aa]|NaN|nan|NaT|NULL|null|\(null\)|\\N|undefined"
# A spreadsheet's error, in whatever language: `#REF!`, `#ИМЯ?`, `#N/A`, `#NV`, `Err:502`.
_ERROR = r"#[¡¿]?[^\W\da-z_][\w/. ]*[!?]|#[^\W\d]{1,3}/[^\W\d]{1,3}|#NV|#N\.A\.|Err:\d{3}"
_MISSING_VALUE = re.compile(f"{_NULL}|{_ERROR}")
_DONE = "(labell?ed|tagged|annotated|assigned|classified|categori[sz]ed|sorted)"
_NOT_YET = re.compile(
    f"(un|non|not|notyet|tobe){_DONE}(images?|data)?|(no|without|to)(label|tag)s?"
)
# `1.000` is not among them: it is one in some countries, and a thousand in others.
_WHOLE_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]0{1,2}|\.0{4,}|\.|\.\d+[eE]\+?\d{1,2})?")
_JOINTS = re.compile(r"\s*[|;,+&/\\]\s*|\s+and\s+")
_LIST_MARKS = str.maketrans("", "", "[]{}'\"")


@lru_cache(4096)
def is_missing_value(cell: str) -> bool:
    """Whether programs write this where they have no value, as R writes `NA`."""
    return bool(_MISSING_VALUE.fullmatch(cell))


@lru_cache(4096)
def says_unlabelled(name: str) -> bool:
    """Whether it is a tool's name for what has no label yet, such as `no_label` or `Untagged`."""
    return bool(_NOT_YET.fullmatch(re.sub(r"[\W_]+", "", name).casefold()))


def means_no_label(name: str) -> bool:
    return is_missing_value(name) or says_unlabelled(name)


def is_kept(name: str, kept: Iterable[str]) -> bool:
    """Whether the user has said that it is a class as it stands. `kept` may have wildcards."""
    return any(name == own or fnmatchcase(name, own) for own in kept)


def how_to_keep(name: str) -> str:
    argument = name if re.fullmatch(r"\w[\w/.+-]*", name) else f'"{name}"'
    return f"If it is a class of its own, give --keep-class {argument}."


def respellings(names: Iterable[str], kept: Sequence[str]) -> dict[str, str]:
    """For each name that a program has made of another, such as `1.0` of `1`, that other."""
    spellings: dict[object, list[str]] = {}
    for name in dict.fromkeys(names):
        if not is_kept(name, kept):
            spellings.setdefault(_value_of(name), []).append(name)
    plainest = ((own, min(own, key=lambda name: (len(name), name))) for own in spellings.values())
    return {name: plain for own, plain in plainest for name in own if name != plain}


def joined_note(where: object, respelt: dict[str, str]) -> str:
    pairs = "; ".join(f"{name!r} is {plain!r}" for name, plain in list(respelt.items())[:10])
    return (
        f"Some classes of {where} have two spellings: {pairs}. {how_to_keep(next(iter(respelt)))}"
    )


def _value_of(name: str) -> object:
    """What stays the same when programs pass a name on."""
    if _WHOLE_NUMBER.fullmatch(name):
        return Decimal(name.replace(",", "."))
    if name.casefold() in ("true", "false"):
        return name.casefold()
    with suppress(UnicodeError):  # Excel has taken UTF-8 for its own code page.
        name = name.encode("cp1252").decode()
    return name.strip("\ufeff\u200b\u200e\u200f")


def _parts_of(name: str, classes: Collection[str]) -> list[str]:
    """The other classes that a name is a list of, as `cat|dog` is. Mostly there are none."""
    bare = name.translate(_LIST_MARKS)
    parts = list(filter(None, _JOINTS.split(bare)))
    parts = parts if len(parts) > 1 else bare.split()
    is_list = len(set(parts)) > 1 and all(part in classes for part in parts)
    return parts if is_list else []


def lists_of_classes(names: Collection[str]) -> dict[str, list[str]]:
    """Those that list others. Spaces join names only where no other name has a space."""
    classes = {name.translate(_LIST_MARKS) for name in names}
    lists = {name: parts for name in names if (parts := _parts_of(name, classes))}
    if any(" " in name and name not in lists for name in names):
        return {name: parts for name, parts in lists.items() if _JOINTS.search(name)}
    return lists


def almost_alike(names: Iterable[str]) -> list[list[str]]:
    """Names that differ as people's typing does. They may be meant, as `Co` and `CO` are."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".,;")
        spellings.setdefault(" ".join(plain.replace("_", " ").split()), []).append(name)
    return [own for key, own in spellings.items() if own[1:] and key[1:]]
