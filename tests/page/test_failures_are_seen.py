"""What goes wrong is said where the user is looking, and never looks like work that is done."""

import pytest
from playwright.sync_api import expect

from label_tables import labels_in, write_labels
from page_tabs import TWO_CLASSES, write_pile

pytestmark = pytest.mark.slow


def fail(route):
    route.fulfill(status=500, body="Internal Server Error")


def test_refused_labels_are_seen_in_the_viewer_cover_nothing_and_can_be_sent_again(tab):
    tab.page.set_viewport_size({"width": 1000, "height": 640})
    tab.open("All images")
    tab.page.route("**/api/mark", fail)
    tab.press("End", "ArrowLeft", "ArrowLeft", "ArrowLeft", "1")
    message = tab.page.locator(".message.error")
    expect(message).to_contain_text("1 label is not saved. The server failed.")
    expect(tab.named("c8").locator(".caption")).to_have_text("Not saved:A")
    expect(tab.named("c9")).to_be_in_viewport(ratio=0.99)
    assert tab.is_uncovered(tab.named("c9"))
    tab.press("v", "2")
    expect(message).to_contain_text("2 labels are not saved.")
    assert tab.is_uncovered(message)
    assert tab.is_uncovered(tab.page.locator("#frame"))
    tab.expect("#saved").to_have_text("Not saved")
    tab.page.unroute("**/api/mark")
    tab.click(message.get_by_text("Try again"))
    assert tab.new_labels() == {"c8": "A", "c9": "B"}


def test_keys_wait_for_a_picture_and_label_none_that_does_not_come(tab):
    tab.go_to("c0")
    with tab.holding("**/images/**"):
        tab.page.reload()  # So that no picture is at hand.
        tab.wait_for_list()
        tab.press("End", "ArrowLeft", "ArrowLeft", "ArrowLeft", "v", "1", "2")
        tab.expect("#large-note").to_have_text("Loading…")
        tab.expect("#large-name").to_have_text("pile/c8.png")
        assert labels_in(tab.table) == TWO_CLASSES
    assert tab.new_labels() == {"c8": "A", "c9": "B"}

    tab.page.route("**/images/**", fail)
    tab.page.reload()
    tab.expect("#tile-0.broken").to_be_visible()
    for keys in ("2", "v2"):
        tab.press("r")
        tab.expect("#grid[aria-busy=false] #tile-0.broken").to_be_visible()
        tab.press(*keys)
        tab.expect("#said").to_contain_text("not on show")
    tab.expect("#large-note").to_have_text("This image could not be loaded.")
    assert tab.new_labels() == {"c8": "A", "c9": "B"}


def test_overwriting_saves_every_label_that_was_refused(tab):
    tab.go_to("c0")
    ids = tab.ask("view", name="all")["sections"][0]["images"][24:27]
    tab.ask("mark", markings=[[ids, "A", ""]], tab="another", seen=0)
    tab.press("2", "-", "2")
    tab.expect(".message.error").to_contain_text("3 labels are not saved. Images were changed in")
    tab.click(tab.page.get_by_text("Overwrite them"))
    assert tab.new_labels() == {"c0": "B", "c1": "unknown", "c2": "B"}


def test_a_failed_request_says_so(tab):
    tab.page.route("**/api/view", fail)
    tab.open("Look-alikes")
    tab.expect("#empty").to_contain_text("This list could not be loaded. The server failed.")
    tab.page.unroute("**/api/view")
    tab.page.route("**/api/describe", fail)
    tab.press("r")
    tab.expect(".message.error").to_contain_text("may be out of date")
    tab.page.unroute("**/api/describe")
    tab.click(tab.page.get_by_text("Try again"))
    tab.wait_for_list()
    assert len(tab.guesses()) == len(tab.stems()) == 30
    tab.page.route("**/api/start_spot_check", fail)
    tab.click("#spot-check")
    tab.expect(".message.error").to_contain_text("The server failed.")


def test_an_ejected_card_broken_files_and_another_card_are_not_a_finished_pile(start, visit, pile):
    table = write_labels(pile.parent / "labels.csv", a0="A", b0="B")
    tab = visit(start())
    tab.wait_for_guesses()
    tab.open("Label next")
    tab.press("1")
    tab.wait_for_guesses()
    (labelled,) = tab.stems(":has(.label)")
    pile.rename(pile.with_name("ejected"))
    tab.expect("#empty.error").to_contain_text("eject")
    broken = pile.with_name("broken")
    broken.mkdir()
    for number in range(3):
        (broken / f"{number}.png").write_bytes(b"\x89PNG" + bytes([number]))
    broken.rename(pile)
    tab.expect("#empty.error").to_contain_text("read")
    write_pile(pile, noise=16)
    tab.expect("#labelled").to_have_text("0 of 36 labelled")
    tab.wait_for_guesses()
    tab.open("All images")
    assert tab.stems(":has(.label)") == []
    tab.open("From other piles")
    assert sorted(tab.stems(":has(.label)")) == sorted(["a0", "b0", labelled])
    tab.open("All images")
    tab.press("Control+a", "Backspace", "Control+a", "2")
    tab.wait_until_saved()
    assert len(table.read_text().splitlines()) == 1 + 3 + 36
    tab.open("Label next")
    tab.expect("#empty").to_have_text("Every image has been dealt with.")
