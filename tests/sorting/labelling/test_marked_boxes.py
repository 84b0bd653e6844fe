"""Boxes are kept in the label table, as safely as labels."""

import pytest

from handful.core.errors import HandfulError
from handful.sorting.boxes.reading import read_boxes
from handful_data.tables.marked import Marked
from projects import TAB

BOX = Marked(0.25, 0.5, 0.5, 0.25, 'a "b" | c')


def test_they_need_no_label_outlast_a_restart_and_can_be_undone(project):
    with project.open() as page:
        page.set_boxes(0, [BOX], TAB, 0)
        with pytest.raises(HandfulError, match="another tab"):
            page.set_boxes(0, [], "other", 0)
        with pytest.raises(HandfulError, match="must lie in its image"):
            page.set_boxes(1, [BOX._replace(x=0.75)], TAB, 0)
    ((_, _, (box,)),) = read_boxes(project.table)
    assert (box.x, box.y, box.width, box.height, box.label) == (4, 8, 8, 4, BOX.label)
    with project.open() as page:
        assert (page.images()[0]["boxes"], page.state()["notices"]) == ((BOX,), [])
        page.undo(page.history()["undo"][-1], TAB)
    assert project.rows() == []


def test_a_cell_that_is_no_box_is_named(project):
    project.table.write_text("path,label,marked_boxes\npile/IMG_0.png,a,4 8 8 4 a\n")
    for read in (lambda: read_boxes(project.table), project.open().__enter__):
        with pytest.raises(HandfulError, match=r"line 2: .* is no box in fractions"):
            read()
