"""Small pictures that a page carries within itself."""

import base64
from collections.abc import Callable
from html import escape

from handful.core.errors import HandfulError
from handful.sorting.images.items import Item
from handful_data.errors import UnreadableImageError

Picture = Callable[[Item, int], bytes]
"""Gives an item as a JPEG file, of at most that side."""


def figure(item: Item, caption: str, side: int, picture: Picture = Item.jpeg) -> str:
    """`caption` is HTML. An image that cannot be read any more gives nothing."""
    try:
        data = base64.b64encode(picture(item, side)).decode()
    except (UnreadableImageError, HandfulError):
        return ""
    name = escape(item.name)
    return (
        f'<figure><img src="data:image/jpeg;base64,{data}" alt="{name}" title="{name}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
