"""No key or click gives an image a label that the user did not see and mean."""

import unicodedata

import pytest
from playwright.sync_api import expect

from label_tables import labels_in
from page_tabs import TWO_CLASSES

pytestmark = pytest.mark.slow

SHORT = {"width": 900, "height": 620}  # Two rows of the pile are in sight.


def test_accepting_to_here_saves_the_classes_shown_even_if_handful_has_changed_its_mind(tab):
    tab.open("Check the guesses")
    before = tab.guesses()
    tab.click(tab.named("c0"))
    tab.label_as("C")
    expect(tab.named("c5").locator(".doubted")).to_be_visible()
    tab.settle()
    shown = tab.guesses()
    assert shown == {stem: name for stem, name in before.items() if stem != "c0"}
    for name in "AB":
        tab.accept_to(tab.named([stem for stem in tab.stems() if before[stem] == name][-1]))
    assert tab.new_labels() == shown | {"c0": "C"}


def test_the_guess_under_the_cursor_stands_still_while_others_follow(tab):
    tab.go_to("c0")
    shown = tab.guesses()["c1"]
    tab.label_as("C")
    expect(tab.named("c2").locator(".guess .name")).to_have_text("C")
    assert tab.guesses()["c1"] == shown
    tab.press("Enter", "Enter")
    assert tab.new_labels() == {"c0": "C", "c1": shown, "c2": "C"}


def test_a_guess_clicked_as_wrong_is_crossed_out_never_accepted_and_remembered(tab):
    tab.open("A")
    first, wrong, mistaken, last = tab.stems()[:4]
    for stem in (wrong, mistaken):
        tab.click(tab.named(stem))
    expect(tab.named(wrong).locator(".caption")).to_have_text("NotA")
    tab.click(tab.named(mistaken))
    assert (tab.stems(".wrong"), tab.selected()) == ([wrong], [])
    tab.press("ArrowLeft", "Enter")
    tab.expect("#said").to_contain_text("crossed out, so nothing was accepted")
    tab.accept_to(tab.named(last))
    assert tab.new_labels() == dict.fromkeys([first, mistaken, last], "A")

    tab.page.reload()
    tab.settle()
    tab.press("r")
    tab.wait_for_list()
    assert wrong not in tab.stems()
    tab.go_to("b5")
    assert tab.guesses().get(wrong) != "A"
    tab.press(",")
    tab.settle()
    assert (tab.guesses().get("b5") != "B", tab.stems(".cursor")) == (True, ["b6"])


def test_crossing_out_teaches_the_guesses_of_other_images(tab):
    tab.open("All images")
    before = tab.guesses()
    wrong = before["c0"]  # No example is of its class.
    alike = [stem for stem, name in before.items() if stem[0] == "c" and name == wrong]
    for stem in alike[1:]:
        tab.click(tab.named(stem))
    tab.press(",")
    tab.wait_for_guesses()
    tab.open("Label next")
    assert tab.guesses()[alike[0]] != wrong


def test_a_label_that_looks_wrong_shows_the_suggestion_and_can_be_corrected_or_kept(tab):
    tab.go_to("a3")
    tab.press(*"111111", "2", *["ArrowRight"] * 5, *"222222", "1")
    tab.wait_for_guesses()
    tab.open("Labels that look wrong")
    assert tab.guesses() == {"a9": "A", "b9": "B"}
    expect(tab.named("a9").locator(".label .name")).to_have_text("B")
    corrected, kept = tab.stems()
    tab.press("Enter")
    tab.click(tab.page.get_by_role("button", name="Label is right"))
    labels = tab.new_labels()
    assert labels[corrected] == labels[kept] == corrected[0].upper()
    tab.settle()
    assert tab.guesses() == {}
    tab.press("r")
    tab.expect("#empty").to_have_text("No label looks wrong.")


def test_undo_returns_the_cursor_or_the_selection_and_says_what_it_undid(tab):
    tab.go_to("c0")
    with tab.holding("**/api/undo"):  # However slow it is.
        tab.press("1", "Control+z", "2")
    assert tab.new_labels() == {"c0": "B"}
    tab.press("Shift+ArrowRight", "Shift+ArrowRight", "1", "Control+z")
    tab.expect("#said").to_have_text("Undid labelling 3 images as A.")
    assert tab.selected() == ["c1", "c2", "c3"]
    tab.press("Control+y")
    tab.expect("#said").to_have_text("Redid labelling 3 images as A.")
    assert (tab.selected(), tab.stems(".cursor")) == ([], ["c4"])

    tab.page.reload()
    tab.wait_for_list()
    tab.press("Control+z", "Control+z")
    tab.expect("#said").to_have_text("Undid labelling 1 image as B.")
    assert (tab.new_labels(), tab.stems(".cursor")) == ({}, ["c0"])


def test_nothing_is_labelled_out_of_sight_or_after_the_last_tile(tab):
    tab.page.set_viewport_size(SHORT)
    tab.open("All images")
    for act in (lambda: tab.click("#chips [data-label=B]"), lambda: tab.press("Backspace")):
        tab.page.locator("#grid").evaluate("grid => grid.scrollTop = grid.scrollHeight")
        tab.tile(35).wait_for()
        act()
        tab.expect("#said").to_contain_text("out of sight")
        assert tab.is_uncovered(tab.tile(0))
    tab.page.locator("#grid").evaluate("""grid => {
      grid.scrollTop = grid.scrollHeight;
      for (const key of "222") dispatchEvent(new KeyboardEvent("keydown", { key }));
    }""")  # A quick typist has not seen the list jump.
    tab.page.wait_for_timeout(700)
    tab.press("End", "1", "2")
    tab.expect("#said").to_contain_text("That was the last image")
    tab.press("ArrowLeft", "v", "1", "2")
    tab.expect("#large-note").to_contain_text("That was the last image")
    tab.wait_until_saved()
    assert labels_in(tab.table) == TWO_CLASSES | {"c11": "A"}


def test_a_held_key_or_a_double_click_counts_once(tab):
    tab.go_to("c0")
    for key in ("1", "-"):
        for _ in range(4):
            tab.page.keyboard.down(key)
        tab.page.keyboard.up(key)
    for button in ("#chips [data-label=B]", "#none"):
        tab.page.dblclick(button)
    assert tab.new_labels() == {"c0": "A", "c1": "unknown", "c2": "B", "c3": "unknown"}
    tab.open("A")
    tab.tile(1).dblclick()
    tab.expect("#viewer").to_be_visible()
    tab.press("Escape")
    tab.wait_until_saved()
    assert tab.stems(".wrong") == []


def test_a_selection_replaces_labels_or_accepts_unseen_guesses_only_when_asked(tab):
    tab.page.set_viewport_size(SHORT)
    tab.open("All images")
    for key, question in (("Enter", "not been on the screen"), ("Backspace", "Clear 6 labels?")):
        tab.press("Control+a", key)
        tab.expect("#question[open]").to_contain_text(question)
        tab.press("Escape")
        tab.wait_until_saved()
    assert labels_in(tab.table) == TWO_CLASSES
    tab.press("1")
    tab.expect("#question[open]").to_contain_text("3 of the 36 images have another label.")
    tab.press("Enter")
    assert len(tab.new_labels()) == 30
    assert labels_in(tab.table)["b0"] == "B"
    tab.press("Control+a", "1")
    tab.choose("Replace 3 labels")
    assert tab.new_labels()["b0"] == "A"


def test_more_like_this_starts_from_the_selection_and_leads_back(tab):
    tab.page.set_viewport_size(SHORT)
    tab.open("All images")
    tab.press("End", "Space", *["ArrowLeft"] * 13)
    tab.wait_for_list()
    box = tab.tile(22).bounding_box()
    tab.press("m")
    tab.wait_for_list()
    assert (tab.stems()[0], {stem[0] for stem in tab.stems()[:8]}) == ("c11", {"c"})
    tab.click(tab.page.get_by_role("button", name="All images Esc"))
    tab.wait_for_list()
    assert (tab.stems(".cursor"), tab.tile(22).bounding_box()) == (["b10"], box)
    tab.expect("#targets").to_have_text("1 selected")


def test_label_as_makes_a_class_only_from_a_name_that_is_new(tab):
    tab.go_to("c0")
    for typed in ("Red  fox", "fox", "RED FOX", "red   fox", "none of THEM", "b"):
        tab.label_as(typed)
    tab.press("/")
    tab.page.keyboard.type("Red")
    tab.expect("#choices li").to_have_text(["3Red fox", "+ New class “Red”⇧↵"])
    tab.press("Shift+Enter", "4")
    wanted = [*["Red fox"] * 4, "unknown", "B", "Red", "Red"]
    assert tab.new_labels() == {f"c{n}": name for n, name in enumerate(wanted)}
    tab.click("#add-class")
    for name, cause in (("None of them", "None of them"), ("red  FOX", "already a class")):
        tab.answer(name)
        tab.expect("#asking-error").to_contain_text(cause)
    tab.expect("#classes .name").to_have_text(["A", "B", "Red fox", "Red"])


@pytest.mark.parametrize("typed", [unicodedata.normalize("NFD", "Bläßhuhn  é"), "b"])
def test_a_classs_page_follows_a_rename_and_its_undo(tab, typed):
    name = unicodedata.normalize("NFC", typed).replace("  ", " ")
    tab.open("B")
    stems = tab.stems()
    tab.click("#rename")
    tab.answer(typed)
    tab.expect("#view-title").to_have_text(name)
    tab.wait_for_guesses()
    tab.press("r")
    tab.wait_for_list()
    assert (sorted(tab.stems()), set(tab.guesses().values())) == (sorted(stems), {name})
    tab.press("Control+z")
    tab.expect("#view-title").to_have_text("B")
    tab.expect("#said").to_have_text(f"Undid renaming B to {name}.")
    tab.press("Enter")
    assert tab.new_labels() == {tab.stems()[0]: "B"}
    tab.expect("#classes .name").to_have_text(["A", "B"])
