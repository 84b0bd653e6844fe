"""Labels survive kills, full disks, other tabs, other programs and moved files."""

import signal

import psutil
import pytest
from playwright.sync_api import expect

from label_tables import labels_in, write_labels
from support import handful

pytestmark = pytest.mark.slow

FIRST = {"a0": "A", "b0": "B"}


def on_all_images(visit, server):
    tab = visit(server)
    tab.open("All images")
    tab.press("ArrowRight")
    return tab


def test_a_saved_label_survives_a_reload_and_a_kill_and_an_unsaved_one_says_so(start, visit, pile):
    write_labels(pile.parent / "labels.csv", **FIRST)
    tab = on_all_images(visit, server := start())
    tab.click("#add-class")
    tab.answer("unused")
    tab.press("2")
    expect(tab.tile(1).locator(".label:not(.saving) .name")).to_have_text("B")
    tab.page.reload()
    expect(tab.tile(1).locator(".label .name")).to_have_text("B")
    tab.click(tab.tile(2))
    tab.press("1")
    expect(tab.tile(2).locator(".label:not(.saving)")).to_be_visible()
    server.process.kill()
    tab.expect(".message.error").to_contain_text("The server is not answering")
    tab.press("1")
    tab.expect("#saved").to_have_attribute("data-state", "failed")
    expect(tab.tile(3).locator(".label")).to_have_count(0)

    tab = on_all_images(visit, server := start())
    tab.expect(".label .name").to_have_text(["A", "B", "A", "B"])
    tab.expect("#classes .name").to_have_text(["A", "B", "unused"])
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(30) == 130


def test_a_full_disk_shows_at_once_and_spoils_nothing(start, visit, pile):
    table = write_labels(pile.parent / "labels.csv", **FIRST)
    tab = on_all_images(visit, server := start())
    process = psutil.Process(server.process.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (20, usual[1]))
    tab.press("1")
    tab.expect(".message.error").to_contain_text(f"not saved. Cannot save to {table}")
    expect(tab.tile(1).locator(".label")).to_have_count(0)
    assert labels_in(table) == FIRST
    process.rlimit(psutil.RLIMIT_FSIZE, usual)
    tab.press("1")
    expect(tab.tile(2).locator(".label:not(.saving)")).to_be_visible()
    tab.expect("#saved").to_have_text("Not saved")
    tab.click(tab.page.get_by_text("Discard it"))
    tab.wait_until_saved()
    assert labels_in(table) == FIRST | {"a2": "A"}


def test_two_tabs_and_a_second_server_overwrite_nothing_in_silence(
    start, visit, pile, model_folder
):
    table, server = write_labels(pile.parent / "labels.csv", **FIRST), start()
    one, other = on_all_images(visit, server), on_all_images(visit, server)
    one.press("1")
    expect(other.tile(1).locator(".label .name")).to_have_text("A")
    other.press("2")
    expect(other.page.locator(".message.error")).to_contain_text("changed in another tab")
    assert labels_in(table)["a1"] == "A"
    other.click(other.page.get_by_text("Overwrite it"))
    expect(one.tile(1).locator(".label .name")).to_have_text("B")
    one.press("Control+z")
    expect(one.page.locator(".message.error")).to_contain_text("cannot be undone")
    assert labels_in(table)["a1"] == "B"

    second = handful("label", pile, "--labels", table, "--no-browser")
    assert (second.returncode, second.stdout) == (2, "")
    assert "Another `handful label` is using" in second.stderr


def test_a_spreadsheet_that_saves_an_old_copy_costs_no_label(start, visit, pile):
    table = write_labels(pile.parent / "labels.csv", **FIRST)
    tab = on_all_images(visit, start())
    tab.press("1", "1")
    tab.wait_until_saved()
    edited = "path;label;note\r\npile/a0.png;A;-1,5\r\npile/b0.png;B;=A1\r\npile/c0.png;C;\r\n"
    table.write_text(edited, newline="")
    notice = tab.page.locator(".message", has_text="changed or removed 2 labels")
    expect(notice).to_contain_text("kept as labels.kept-1.csv")
    assert labels_in(pile.parent / "labels.kept-1.csv") == FIRST | {"a1": "A", "a2": "A"}
    tab.click(notice.get_by_text("Put them back"))
    lost = [f"pile/{stem}.pngwas A, now No label" for stem in ("a1", "a2")]
    tab.expect("#changes-list label").to_have_text(lost)
    tab.click("#changes-list label:has-text('a2.png')")
    tab.choose("Put them back")
    tab.expect("#labelled").to_have_text("4 of 36 labelled")
    expect(notice).to_have_count(0)
    assert labels_in(table) == FIRST | {"a1": "A", "c0": "C"}
    tab.click(tab.page.get_by_text("Show the changes"))
    tab.expect("#changes-list label").to_have_text(["pile/c0.pngwas No label, now C"])
    tab.choose("Close")
    assert b"pile/a0.png;A;-1,5\r\npile/b0.png;B;=A1\r\n" in table.read_bytes()

    whole, broken = table.read_bytes(), table.read_bytes() + b"pile/a0.png;B\r\n"
    table.write_bytes(broken)
    tab.expect("#messages").to_contain_text("labelled both 'A' and 'B'")
    tab.press("1")
    tab.expect("#saved").to_have_text("Not saved")
    assert table.read_bytes() == broken
    table.write_bytes(whole)
    tab.click(tab.page.get_by_text("Try again"))
    tab.wait_until_saved()
    assert labels_in(table)["a3"] == "A"


def test_images_that_are_added_moved_lost_or_unreadable(start, visit, pile):
    table, whole = (
        write_labels(pile.parent / "labels.csv", **FIRST),
        (pile / "c11.png").read_bytes(),
    )
    (pile / "c11.png").write_bytes(whole[:60])
    tab = on_all_images(visit, server := start())
    tab.press("2", "2")
    tab.wait_for_guesses()
    tab.open("Unreadable")
    tab.press("v")
    tab.expect("#large-note").to_contain_text("Cannot read")
    tab.press("Escape")
    (pile / "c11.png").write_bytes(whole)
    (pile / "more").mkdir()
    (pile / "more" / "new.png").write_bytes((pile / "c1.png").read_bytes())
    (pile / "a1.png").rename(pile / "more" / "moved.png")
    tab.expect(".message").to_contain_text("1 labelled image moved, and kept its label.")
    tab.expect("#labelled").to_have_text("4 of 37 labelled")
    assert labels_in(table) == FIRST | {"moved": "B", "a2": "B"}
    tab.press("Control+z", "Control+z")  # What was done to the image follows it too.
    tab.wait_until_saved()
    assert labels_in(table) == FIRST
    tab.press("Control+y", "Control+y")
    tab.wait_until_saved()

    server.process.kill()
    (pile / "a2.png").rename(pile / "more" / "meanwhile.png")
    (pile / "b0.png").rename(pile.parent / "b0.away")
    (pile / "c0.png").replace(pile / "more" / "moved.png")
    tab = visit(start())
    tab.expect("#messages").to_contain_text("taken the place of 1 labelled file.")
    tab.expect("#labelled").to_have_text("2 of 35 labelled")
    tab.open("From other piles")
    assert sorted(tab.stems()) == ["b0", "moved"]
    (pile.parent / "b0.away").rename(pile / "b0.png")
    tab.expect("#labelled").to_have_text("3 of 36 labelled")
    found = labels_in(table)
    (copy,) = found.keys() - {*FIRST, "meanwhile"}  # The label stays with what was a1.png.
    assert (found, copy[-3:]) == (FIRST | {copy: "B", "meanwhile": "B"}, "-a1")
