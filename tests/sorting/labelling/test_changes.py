"""What a person says of images and classes, how it is undone, and what other programs do to it."""

import pytest

from handful.core.errors import HandfulError
from handful.sorting.labelling.project.labels import ConflictError
from handful.sorting.labelling.project.marks import NONE, OPEN, Mark
from projects import TAB
from support import wait_until

A, B = Mark("a"), Mark("b")


def names(page):
    return [own["name"] for own in page.state()["classes"]]


def test_undo_goes_on_next_day_says_what_it_undid_and_leaves_no_row(project):
    with project.open() as page:
        page.give([0, 2], "fox")
        page.give([1], "owl")
        page.undo(page.rename_class("fox", "vixen", TAB), TAB)
    with project.open() as page:
        history = page.history()
        assert [page.explain(own)["text"] for own in history["undo"] + history["redo"]] == [
            "labelling 2 images as fox",
            "labelling 1 image as owl",
            "renaming fox to vixen",
        ]
        redone = page.undo(history["redo"][0], TAB)
        assert (page.explain(redone)["renamed"], names(page)) == (
            ("fox", "vixen"),
            ["vixen", "owl"],
        )
        for revision in reversed(page.history()["undo"]):
            undone = page.undo(revision, TAB)
        assert (page.explain(undone)["images"], page.state()["notices"]) == ([0, 2], [])
    assert project.rows() == []


def test_the_history_outlasts_a_kill_in_the_middle_of_a_line(project):
    history = project.folder / ".labels.csv.history"
    with project.open() as page:
        page.settled()
        revisions = [page.give([image], "fox") for image in range(3)]
        left = history.read_bytes()
    history.write_bytes(left + b'{"revision": 4, "te')
    with project.open() as page:
        assert (page.history()["undo"], page.state()["notices"]) == (revisions, [])


def test_a_cleared_row_stays_if_it_holds_the_users_own_cells(project):
    project.table.write_text("path,label,note\npile/IMG_0.png,a,blurred\npile/IMG_1.png,,\n")
    with project.open() as page:
        page.label("aba")
        page.give([0, 1, 2])
    assert [(row["label"], row["note"]) for row in project.rows()] == [("", "blurred"), ("", "")]


def test_an_old_copy_saved_overnight_is_noticed_and_only_its_losses_are_put_back(project):
    with project.open() as page:
        page.label("abab")
        old_copy = project.table.read_text()
        page.label("..b.ab")
    project.table.write_text(old_copy.replace("IMG_0.png,a", "IMG_0.png,c"))
    with project.open() as page:
        _, _, undo, listed = page.notice("Another program changed 1 label in labels.csv.")
        (change,) = page.explain(listed)["changes"]
        assert (undo, change["name"], change["after"]) == (None, "pile/IMG_0.png", Mark("c"))
    with project.open() as page:  # It is offered until it has been dealt with.
        _, _, undo, _ = page.notice("changed or removed 3 labels")
        changes = page.explain(undo)["changes"]
        assert [(own["before"], own["after"]) for own in changes] == [(B, A), (A, OPEN), (B, OPEN)]
        page.undo(undo, TAB, [2, 4])
        assert page.marks()[:6] == "cbbba."
    with project.open() as page:
        assert page.state()["notices"] == []


def test_a_label_emptied_in_a_spreadsheet_is_meant_and_a_deleted_table_is_not(project):
    with project.open() as page:
        page.label("abab")
        page.settled()
        project.table.write_text(project.table.read_text().replace("IMG_0.png,a", "IMG_0.png,"))
        assert page.notice("changed 1 label")[2] is None
        project.table.unlink()
        page.undo(page.notice("labels.csv is gone, with 3 labels.")[2], TAB)
    assert [row["label"] for row in project.rows()] == list("bab")


def test_not_this_class_is_remembered_and_is_never_accepted(project):
    with project.open() as page:
        page.label("abab")
        assert page.guesses()[4] == "a"
        page.reject([4], A, TAB)
        assert 4 not in page.ids("guessed", A)
        page.mark([([4, 6], "a", "")], TAB, 10**9, only_open=True)
        assert page.marks()[4:7] == "..a"
        page.reject([4], NONE, TAB)
        page.rename_class("a", 'a | "z"', TAB)
    with project.open() as page:
        assert (page.guesses()[4], page.images()[4]["rejected"]) == ("b", (NONE, Mark('a | "z"')))
        for mark in page.images()[4]["rejected"]:
            page.reject([4], mark, TAB, rejected=False)
        assert page.guesses()[4] == "a"
    assert len(project.rows()) == 5


def test_a_suspect_shows_its_suggestion_and_stays_dismissed(project):
    with project.open() as page:
        page.label("ababababab.a")
        page.settled()
        (suspect,) = page.images("suspects")
        assert (suspect["id"], suspect["suspect"], suspect["guess"][0]) == (11, True, B)
        page.confirm([11], TAB)
    with project.open() as page:
        page.settled()
        assert page.ids("suspects") == []
        page.give([11], "b")
        page.give([11], "a")
        page.settled()
        assert page.ids("suspects") == [11]


def test_names_that_look_alike_are_one_class_and_ours_are_refused(project):
    with project.open() as page:
        for image, name in enumerate(["Rötel maus", "rÖTEL  maus ", "Ro\u0308tel\xa0maus\u200b"]):
            page.give([image], name)
        page.give([3], "x")
        page.give([4], "X")
        assert names(page) == ["Rötel maus", "x", "X"]
        assert page.class_named("RÖTEL MAUS") == {"name": "Rötel maus", "exists": True}
        for name in ("none of  them", "Skipped", "unknown", "rötel maus", "\u200b"):
            with pytest.raises(HandfulError):
                page.add_class(name, TAB)
        renamed = page.rename_class("Rötel maus", "ro\u0308tel maus", TAB)
        assert page.explain(renamed)["renamed"] == ("Rötel maus", "rötel maus")
        page.rename_class("x", "RÖTEL MAUS", TAB)
        assert [row["label"] for row in project.rows()] == ["rötel maus"] * 4 + ["X"]


def test_keys_can_be_changed_swapped_and_undone(project):
    def keys():
        return [own["key"] for own in page.state()["classes"]]

    with project.open() as page:
        page.label("abc")
        page.set_key("a", "Ж", TAB)
        swap = page.set_key("c", "2", TAB)
        for key in ("m", "?", "ab"):
            with pytest.raises(HandfulError):
                page.set_key("a", key, TAB)
    with project.open() as page:
        assert keys() == ["ж", "3", "2"]
        page.undo(swap, TAB)
        assert keys() == ["ж", "2", "3"]


def test_a_refusal_names_every_image_that_another_tab_has_changed(project):
    with project.open() as page:
        page.give([0, 1], "a")
        with pytest.raises(ConflictError, match="2 of these were changed") as refusal:
            page.mark([([0, 1, 2], "b", "")], "other", 0)
        assert refusal.value.images == [0, 1]


def test_labels_that_cannot_be_saved_are_counted(project):
    (project.folder / "pile/IMG_1.png").write_bytes(b"")
    with project.open() as page:
        wait_until(lambda: page.state()["unreadable"])
        page.give([0, 1], "a")
        page.notice("Left out, as unreadable or gone: 1 image.")


def test_more_like_several_images(project):
    with project.open() as page:
        page.settled()
        found = page.ids("like", [3, 1])
        assert (found[:2], sorted(found[2:6])) == ([3, 1], [5, 7, 9, 11])
