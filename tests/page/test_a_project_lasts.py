"""One table through restarts, other cards, other piles and a folder that moves."""

import shutil
import signal

import pytest
from openpyxl import load_workbook

from label_tables import labels_in, write_labels
from page_tabs import TWO_CLASSES, write_pile
from support import wait_until

pytestmark = pytest.mark.slow


def stop(server):
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(30) == 130


def test_a_second_card_an_old_spreadsheet_and_another_pile(start, visit, pile):
    here = pile.parent
    table = write_labels(here / "labels.csv", **TWO_CLASSES)
    tab = visit(server := start())
    tab.go_to("c0")
    tab.press(*"---")
    tab.wait_until_saved()
    stale = table.read_bytes()
    tab.press("-", "-")
    tab.wait_until_saved()
    stop(server)

    table.write_bytes(stale)
    write_pile(pile, classes=(1, 0, 2), noise=16)  # The names of A's images are now B's.
    shutil.copy(pile / "a7.png", pile / "a7 copy.png")
    tab = visit(server := start())
    tab.expect("#messages").to_contain_text("Other images have taken the place of 9 labelled files")
    tab.click(
        tab.page.locator(".message", has_text="removed 2 labels").get_by_text("Put them back")
    )
    tab.expect("#changes-list label").to_have_count(2)
    tab.choose("Put them back")
    tab.wait_for_guesses()
    tab.open("All images")
    tab.expect("#labelled").to_have_text("0 of 37 labelled")
    tab.expect(".tile .copies").to_have_text(["×2"])
    guesses = {(stem[0], name) for stem, name in tab.guesses().items()}
    assert (len(tab.stems()), guesses) == (36, {("a", "B"), ("b", "A"), ("c", "None of them")})
    tab.press("2", "Control+z")
    tab.expect("#said").to_have_text("Undid labelling 1 image as B.")
    assert len(table.read_text().splitlines()) == 1 + 11
    tab.press("Control+z")
    tab.expect("#said").to_have_text("Undid putting back 2 labels, in another pile.")
    tab.press("Control+y")

    tab.click("#export")
    assert tab.export("folders").startswith("✓")
    places = {(path.stem[0], path.parent.name) for path in here.glob("sorted/*/*.png")}
    assert places == {("a", "B"), ("b", "A"), ("c", "_unknown")}
    assert "not as .ods" in tab.export("csv", "all.ods")
    tab.export("csv", "all.xlsx")
    rows = list(load_workbook(here / "all.xlsx").active.values)[1:]
    assert {row[3] for row in rows if "/c" in row[0]} == {"unknown"}
    stop(server)

    signs = write_pile(here / "signs", classes=(3, 4, 5))
    tab = visit(start(pile=signs))
    tab.expect(".message").to_contain_text("labels.csv already has 11 labels from pile.")
    tab.expect("#warnings").to_contain_text("This pile is unlike the examples")
    tab.expect("#accuracy").not_to_contain_text("%")
    tab.open("All images")
    tab.press("1", "Control+a", "Backspace")
    tab.choose("Clear")
    tab.wait_until_saved()
    assert (len(tab.stems()), len(labels_in(table))) == (36, 11)


def test_a_card_that_is_swapped_and_a_folder_that_is_moved_while_it_runs(start, visit, tmp_path):
    (here := tmp_path / "project").mkdir()
    table, pile = write_labels(here / "labels.csv", **TWO_CLASSES), write_pile(here / "pile")
    tab = visit(start(pile=pile))
    tab.open("All images")
    wait_until(lambda: len(list(here.glob(".handful-examples-1/[!.]*"))) == len(TWO_CLASSES))
    write_pile(pile, classes=(1, 0, 2), noise=16)
    tab.expect("#messages").to_contain_text("Other images have taken the place of")
    tab.expect("#labelled").to_have_text("0 of 36 labelled")
    tab.wait_for_guesses()
    tab.open("All images")
    assert (tab.stems(":has(.label)"), tab.guesses()["a0"]) == ([], "B")
    tab.click("#export")
    tab.export("folders")
    assert [path.parent.name for path in here.glob("sorted/**/a0.png")] == ["B"]
    tab.choose("Close")

    saved = table.read_bytes()
    here.rename(moved := tmp_path / "moved")
    tab.expect(".message.error").to_contain_text(f"The folder {here} has been moved")
    moved.rename(here)
    tab.expect(".message.error").to_have_count(0)
    tab.expect("#messages").not_to_contain_text("Another program")
    assert table.read_bytes() == saved
