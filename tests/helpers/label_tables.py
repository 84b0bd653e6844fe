"""Label tables, as `--support` reads them."""

from pathlib import Path

from handful.core.errors import HandfulError
from handful.sorting.images.labels import labelled


def labels_in(table):
    """By the files' stems."""
    try:
        pictures, labels = labelled(table, None)
    except HandfulError as error:
        assert "holds no labelled images" in str(error) or not table.exists(), error  # noqa: PT017
        return {}
    return {Path(picture.name).stem: label for picture, label in zip(pictures, labels, strict=True)}


def write_labels(table, **labels):
    rows = (f"pile/{stem}.png,{label}\n" for stem, label in labels.items())
    table.write_text("".join(["path,label\n", *rows]))
    return table
