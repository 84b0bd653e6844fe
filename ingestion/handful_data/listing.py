"""Lists the images among a set of files, and accounts for all the others."""

import os
import posixpath
from collections import Counter
from typing import NamedTuple

from .files import Files
from .images.formats import is_image, suffix_of, why_unsupported
from .text import counted

# Tables, notes and sidecars, which nobody expects an answer for.
_COMPANIONS = {".csv", ".tsv", ".xlsx", ".xlsm", ".txt", ".md", ".html", ".log", ".partial"}
_COMPANIONS |= {".json", ".jsonl", ".json5", ".xml", ".xmp", ".aae", ".yaml", ".yml", ".ini"}
_SHOWN = 10


class Listing(NamedTuple):
    """The names in a folder or a zip, by what becomes of them."""

    images: list[str]
    unsupported: list[str]
    """Videos, and images in formats that are not read."""
    others: list[str]
    """Files of unknown kinds."""
    dead_links: list[str]


def list_files(files: Files) -> Listing:
    listing = Listing([], [], [], [])
    for name in files.names:
        if is_image(files, name):
            listing.images.append(name)
        elif why_unsupported(files, name):
            listing.unsupported.append(name)
        elif os.path.islink(files.path / name) and not files.has(name):
            listing.dead_links.append(name)
        elif suffix_of(name) not in _COMPANIONS and not _is_notice(name):
            listing.others.append(name)
    return listing


def left_out(files: Files, listing: Listing) -> list[str]:
    """Sentences on all that is neither an image nor its companion."""
    notes = []
    if links := listing.dead_links:
        more = f" and {len(links) - _SHOWN} more" * (len(links) > _SHOWN)
        notes.append(
            f"Left out of {files.path}, being links that lead nowhere: "
            f"{', '.join(links[:_SHOWN])}{more}. Is a drive not mounted?"
        )
    if names := [*listing.unsupported, *listing.others]:
        kinds = Counter(suffix_of(name) or "with no suffix" for name in names).most_common(_SHOWN)
        notes.append(
            f"Left out of {files.path}, being no image that Handful reads: "
            f"{counted(len(names), 'file')} ({', '.join(f'{n:,} {kind}' for kind, n in kinds)}), "
            f"such as {names[0]}."
        )
    return notes


def _is_notice(name: str) -> bool:
    """As `README` and `LICENSE` are."""
    base = posixpath.basename(name)
    return base.isalpha() and base.isupper()
