"""Decides which columns of a table hold a box or a point."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .sheets import Row

Kind = Literal["corners", "centre", "corner", "point"]

_PREFIX = re.compile(r"^(bbox|box|bounding ?box)|(px|pixels?)$")
_CENTRES = ["xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey", "cx cy"]
_CENTRES += ["xc yc", "centroidx centroidy"]
_CORNERS = "bx by", "x y", "xmin ymin", "minx miny", "left top", "x1 y1", "x0 y0"
_TWO_CORNERS = ["xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom"]
_TWO_CORNERS += ["x1 y1 x2 y2", "x0 y0 x1 y1"]
_SIZES = "width height", "w h"
_LAYOUTS: list[tuple[Kind, str]] = []
_LAYOUTS += [("corners", names) for names in _TWO_CORNERS]
_LAYOUTS += [("centre", f"{place} {size}") for place in _CENTRES for size in _SIZES]
_LAYOUTS += [("corner", f"{place} {size}") for place in _CORNERS for size in _SIZES]
_LAYOUTS += [("point", names) for names in ("x y", *_CENTRES)]
_SIZE_WORDS = {"width", "height", "w", "h"}


class BoxColumns(NamedTuple):
    """Two corners, a centre and a size, the top left corner and a size, or a point."""

    kind: Kind
    columns: list[int]
    lone_size: int | None = None
    """Beside a point, a width that has no height or the reverse."""


def box_columns(titles: Sequence[str], body: Sequence[Row], image_column: int) -> BoxColumns | None:
    plain = [re.sub(r"[\W_]+", "", title).casefold() for title in titles]
    plain[image_column : image_column + 1] = [""]
    # In `width, bbox_width`, the first is the image's.
    places = {name: n for n, name in reversed(list(enumerate(plain)))}
    places |= {_PREFIX.sub("", name): n for n, name in enumerate(plain) if _PREFIX.search(name)}
    for kind, names in _LAYOUTS:
        if all(name in places for name in names.split()):
            sizes = (places[word] for word in sorted(_SIZE_WORDS) if word in places)
            lone = next(sizes, None) if kind == "point" else None
            columns = [places[name] for name in names.split()]
            # Classes that are called x and y have ticks.
            are_ticks = kind == "point" and {r.cell(c) for r in body for c in columns} == {"0", "1"}
            return None if are_ticks else BoxColumns(kind, columns, lone)
    return None
