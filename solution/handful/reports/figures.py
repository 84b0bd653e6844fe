"""Small pictures that a page carries within itself."""

import base64
import io
from html import escape

from handful_ingestion.errors import UnreadableImageError

from ..inputs.images import Picture


def figure(picture: Picture, caption: str, side: int) -> str:
    """`caption` is HTML. An image that cannot be read any more gives nothing."""
    try:
        image = picture.open(side).copy()
    except UnreadableImageError:
        return ""
    image.thumbnail((side, side))
    image.save(encoded := io.BytesIO(), "JPEG", quality=85)
    name, data = escape(picture.name), base64.b64encode(encoded.getvalue()).decode()
    return (
        f'<figure><img src="data:image/jpeg;base64,{data}" alt="{name}" title="{name}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
