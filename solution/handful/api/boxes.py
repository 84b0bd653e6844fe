"""The public `crops`."""

from typing import Any

from handful.sorting.boxes.reading import read_boxes
from handful.sorting.boxes.regions import labelled_crops
from handful.sorting.images.items import items_of


def crops(boxes: Any, images: Any = ()) -> list[tuple[Any, Any]]:
    """Return each box that has a class as an (image, class) pair, which `Model.fit` takes.

    Args:
        boxes: The path of a file, folder or zip of boxes, or a mapping from each image's path to
            its `Box`es.
        images: Where to look for images that are not beside it.

    Raises:
        HandfulError: A box lies outside its image, has no size, or is for a missing file.
    """
    return list(labelled_crops(read_boxes(boxes, list(items_of(images)))))
