"""Small pictures that a page carries within itself."""

import base64
from html import escape

from handful.sorting.images.items import Item
from handful_data.errors import UnreadableImageError


def figure(item: Item, caption: str, side: int) -> str:
    """`caption` is HTML. An image that cannot be read any more gives nothing."""
    try:
        data = base64.b64encode(item.jpeg(side)).decode()
    except UnreadableImageError:
        return ""
    name = escape(item.name)
    return (
        f'<figure><img src="data:image/jpeg;base64,{data}" alt="{name}" title="{name}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
