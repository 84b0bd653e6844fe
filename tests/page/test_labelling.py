"""The work itself, in a real browser."""

import csv
import re
import shutil
from pathlib import Path

import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

import handful
from label_tables import labels_in, write_labels
from page_tabs import THREE_CLASSES
from support import class_images, tiny, wait_until, write_config

pytestmark = pytest.mark.slow


def test_from_an_empty_table_to_exported_folders(start, visit, pile):
    originals, here = {path: path.read_bytes() for path in pile.iterdir()}, pile.parent
    tab = visit(start())
    expect(tab.page.locator(".section").first).to_contain_text("Group 1")
    for letter in "abc":
        tab.page.keyboard.press("Home")
        while not tab.stems(".cursor")[0].startswith(letter):
            tab.press("ArrowRight")
            tab.wait_for_list()
        tab.press("Shift+Space", "/")
        tab.answer(letter.upper())
    tab.wait_for_guesses()
    tab.open("Check the guesses")
    assert tab.stems(":has(.guess)") == tab.stems() != []
    left_out = tab.stems()[0]
    tab.click(tab.tile(0))
    tab.press("Shift+Enter")  # A rejected image stays out of this accept, and of later ones.
    for letter in "cba":
        tab.accept_to(tab.named([stem for stem in tab.stems() if stem[0] == letter][-1]))
    tab.expect("#labelled").to_have_text("35 of 36 labelled")
    tab.expect("#estimate").to_contain_text("100%")
    wanted = {path.stem: path.stem[0].upper() for path in originals if path.stem != left_out}
    assert labels_in(here / "labels.csv") == wanted

    tab.click("#export")
    assert "apart from the originals" in tab.export("folders", "pile/sorted")
    assert "where your labels are kept" in tab.export("csv", "labels.csv")
    for name, path in (("folders", "sorted"), ("csv", "all.csv"), ("predictor", "predictor")):
        assert tab.export(name, path) == f"✓ Written to {here / path}"
    folders = {p.stem: p.parent.relative_to(here / "sorted") for p in here.glob("sorted/**/*.png")}
    rows = {
        Path(r["path"]).stem: r for r in csv.DictReader((here / "all.csv").read_text().split("\n"))
    }
    assert folders.pop(left_out) == Path("_doubtful", rows[left_out]["guess"])
    assert folders == {stem: Path(name) for stem, name in wanted.items()}
    assert (rows[left_out]["label"], rows["b1"]["guess"]) == ("", "")
    assert rows[left_out]["guess"] in ("B", "C")
    assert float(rows[left_out]["confidence"]) < 0.9  # A is crossed out, but that proves no other.
    assert labels_in(here / "all.csv") == wanted
    predictor = handful.load_predictor(here / "predictor", allow="tiny_learners:Tiny")
    assert predictor.predict(pile / f"{left_out}.png").tolist() == ["A"]
    assert {path: path.read_bytes() for path in pile.iterdir()} == originals


def test_selecting_undoing_and_changing_classes(start, visit, pile):
    table = write_labels(pile.parent / "labels.csv", a0="A", b0="B")
    tab = visit(start())
    tab.open("All images")
    tab.click(tab.tile(1))
    tab.click(tab.tile(4), modifiers=["Shift"])
    tab.click(tab.tile(3))
    assert tab.selected() == ["a1", "a2", "a4"]
    tab.press("Escape")
    one, other = (tab.tile(place).bounding_box() for place in (1, 3))
    tab.page.mouse.move(one["x"] + 20, one["y"] + 50)
    tab.page.mouse.down()
    tab.page.mouse.move(other["x"] + 20, other["y"] + 60, steps=3)
    tab.page.mouse.up()
    assert tab.selected() == ["a1", "a2", "a3"]
    tab.press("2", "-", ".", "1", "Control+a")
    tab.expect("#targets").to_have_text("36 selected")
    tab.wait_until_saved()
    labelled = {"a0": "A", "b0": "B", "a1": "B", "a2": "B", "a3": "B"}
    assert labels_in(table) == labelled | {"a4": "unknown", "a6": "A"}
    rows = csv.DictReader(table.read_text().splitlines())
    aside = {row["path"]: row["set_aside"] for row in rows if row["set_aside"]}
    assert aside == {"pile/a4.png": "none", "pile/a5.png": "skipped"}
    tab.press(*["Control+z"] * 4)
    tab.wait_until_saved()
    assert labels_in(table) == {"a0": "A", "b0": "B"}
    tab.press("Control+Shift+z")
    tab.wait_until_saved()
    assert labels_in(table) == labelled

    tab.open("B")
    for button, name, wanted in (("#rename", "Bee", {"A", "Bee"}), ("#rename", "A", {"A"})):
        tab.click(button)
        tab.answer(name)
        if name == "A":
            tab.expect("#question-title").to_have_text("Merge “Bee” into “A”?")
            tab.click("#question .primary")
        tab.expect("#view-title").to_have_text(name)
        assert (set(labels_in(table).values()), len(labels_in(table))) == (wanted, 5)
    tab.click("#delete")
    tab.click("#question .primary")
    tab.expect("#classes .row").to_have_count(0)
    assert (labels_in(table), len(labels_in(table.with_stem("labels.kept-2")))) == ({}, 5)
    tab.press(*["Control+z"] * 3)
    tab.expect("#classes .name").to_have_text(["A", "B"])
    assert labels_in(table) == labelled


def test_guesses_follow_labels_in_place_and_each_view_shows_its_own(start, visit, pile):
    write_labels(pile.parent / "labels.csv", a0="A", a1="A", a2="A", b0="B", b1="B", b2="B")
    tab = visit(start())
    tab.wait_for_guesses()
    tab.open("Like no class")
    before, boxes = tab.stems(), [tab.tile(place).bounding_box() for place in (0, 9)]
    assert {stem[0] for stem in before[:12]} == {"c"}
    tab.press("/")
    tab.answer("C")
    expect(tab.tile(9).locator(".guess .name")).to_have_text("C")
    expect(tab.tile(0).locator(".label .name")).to_have_text("C")
    assert (tab.stems(), [tab.tile(place).bounding_box() for place in (0, 9)]) == (before, boxes)

    tab.press("v")
    tab.expect("#large-name").to_have_text(f"pile/{before[1]}.png")
    expect(tab.page.locator("#nearest .name").first).to_have_text("C")
    tab.press("3", "Enter", "1")  # The third is wrong.
    tab.wait_until_saved()
    tab.press("Escape", "m")
    tab.wait_for_list()
    assert tab.stems()[0] == before[4]
    assert {stem[0] for stem in tab.stems()[:8]} == {"c"}
    tab.wait_for_guesses()
    tab.open("Labels that look wrong")
    assert tab.stems() == [before[3]]
    tab.open("B")
    chances = [
        int(text[:-2]) for text in tab.page.locator(".tile .guess small").all_text_contents()
    ]
    assert (sorted(tab.stems()), chances) == (
        sorted(f"b{n}" for n in range(3, 12)),
        sorted(chances, reverse=True),
    )
    tab.press("ArrowRight", "Shift+Enter", "]")
    tab.expect("#view-title").to_have_text("C")
    expect(tab.page.locator("#classes .counts").nth(1)).to_have_text("5 · 7")


def test_a_spot_check_is_blind_lasts_and_is_the_audit_of_predict(start, visit, pile, model_folder):
    for class_id, letter in enumerate("abc"):
        for number, image in enumerate(class_images(class_id, 40, noise=16), 12):
            Image.fromarray(image).save(pile / f"{letter}{number}.png")
    table = write_labels(pile.parent / "labels.csv", **THREE_CLASSES)
    tab = visit(server := start())
    tab.wait_for_guesses()
    tab.expect("#accuracy").to_contain_text(re.compile("rough.*100%.*labels alone", re.S))
    tab.click("#spot-check")
    tab.click("#cancel-spot-check")
    tab.expect("#view-title").to_have_text("Label next")
    assert len(table.read_text().splitlines()) == 1 + len(THREE_CLASSES)

    def go_on(left):
        tab.click("#spot-check")
        tab.expect("#spot-check").to_have_text(f"Spot check: {left} left")
        tab.expect("#view-title").to_have_text("Spot check")
        tab.wait_for_list()
        assert (len(tab.stems()), tab.stems(":has(.guess)")) == (60, [])
        return [str("abc".index(stem[0]) + 1) for stem in tab.stems()]

    keys = go_on(60)
    tab.press("-", "-", "-", *keys[3:20])
    tab.wait_until_saved()
    tab.ask("undo", revision=tab.ask("rename_class", old="A", new="Ant", tab="x"), tab="x")
    tab.ask("rename_class", old="B", new="Bee", tab="x")
    server.process.kill()
    tab = visit(start())
    assert go_on(40) == keys
    tab.expect(".tile.cursor").to_have_attribute("data-place", "20")
    tab.press(*keys[20:-1])
    tab.wait_for_guesses()
    tab.expect("#spot-result").not_to_contain_text("%")
    tab.press(keys[-1])
    found = tab.wait_for_guesses()["estimate"]
    tab.expect("#spot-result").to_contain_text(re.compile(r"9\d% \(.*spot check of 60 images"))
    tab.expect("#estimate").to_contain_text("Worst: None of them,")
    tab.expect("#warnings").to_contain_text("Not being recognised")

    model = handful.load(model_folder, allow="tiny_learners:Tiny")
    review = model.fit(table).review(pile)
    assert (found["accuracy"], *found["interval"]) == pytest.approx(
        (review.estimate.accuracy, *review.estimate.interval), abs=1e-3
    )
    tab.expect("#accepted").to_contain_text(f"{review.accepted.sum() - 69} of 87 guesses can be")


def test_improving_and_an_export_can_be_cancelled_and_the_user_chooses_the_model(
    start, visit, pile
):
    here = pile.parent
    table = write_labels(here / "labels.csv", **THREE_CLASSES)
    server = start(*(flags := ("--config", write_config(here, [tiny("own")], max_steps=4))))
    tab, process = visit(server), psutil.Process(server.process.pid)
    tab.wait_for_guesses()
    tab.click("#improve")
    tab.choose("Start")
    wait_until(process.children)
    process.children()[0].suspend()  # So that it lasts.
    tab.expect("#working-text").to_contain_text("Improving")
    tab.open("A")
    tab.press("Enter")
    tab.wait_until_saved()
    assert len(labels_in(table)) == len(THREE_CLASSES) + 1

    Image.fromarray(class_images(0, 13, noise=20)[-1]).save(pile / "a12.png")  # Reading is paused.
    tab.click("#export")
    tab.click("[data-export=folders] > button")
    tab.expect("#exporting").to_contain_text("waits for the pile to be read: 36 of 37")
    tab.choose("Cancel")
    tab.expect("[data-export=folders] output").to_contain_text("cancelled")
    tab.choose("Close")
    tab.click("#improve")
    wait_until(lambda: not process.children(recursive=True))
    tab.expect("#working").to_be_hidden()
    assert [(here / name).exists() for name in ("labels-improved", "sorted")] == [False, False]

    tab.click("#improve")
    tab.choose("Start")
    wait_until(process.children)
    process.children()[0].kill()
    tab.expect(".message span").to_have_text(re.compile(r"^Improving failed[^.\n]*\.$"))
    tab.click(".message button")
    tab.expect("#improve").to_have_text("Improve…")

    tab.click("#improve")
    tab.choose("Start")
    tab.expect(".message").to_contain_text("100%, so the guesses stay as they were")
    tab.expect("#improve").to_have_text("Improve…")
    for used, button in (("First", "Use the fine-tuned model"), ("Fine-tuned", "Go back")):
        tab.expect(".model.used").to_contain_text(f"{used} model (in use)")
        tab.expect("#improve").to_have_text("Improve…")
        tab.click("#improve")
        tab.expect(".model b").to_have_text(["100%", "100%"])
        tab.choose(button)
        if used == "First":  # Next day.
            tab.expect(".model.used").to_contain_text("Fine-tuned")
            tab.expect("#improve").to_have_text("Improve…")
            server.process.kill()
            tab = visit(start(*flags))
            tab.wait_for_guesses()
    tab.expect(".model.used").to_contain_text("First")


def test_it_starts_from_class_folders_and_sorts_nothing_into_them(start, visit, pile):
    for stem, label in THREE_CLASSES.items():
        (pile.parent / "few" / label).mkdir(parents=True, exist_ok=True)
        (pile / f"{stem}.png").rename(pile.parent / "few" / label / f"{stem}.png")
    tab = visit(start("--support", "few"))
    assert sum(own["guessed"] for own in tab.wait_for_guesses()["classes"]) == 27
    assert labels_in(pile.parent / "labels.csv") == THREE_CLASSES
    tab.click("#export")
    assert "apart from the originals" in tab.export("folders", "few/sorted")


def test_it_starts_from_a_predictor_whose_examples_are_partly_gone(
    start, visit, pile, model_folder
):
    here, model = pile.parent, handful.load(model_folder, allow="tiny_learners:Tiny")
    gone = [shutil.move(pile / f"c{n}.png", here) for n in range(3)]
    model.fit({"A": [pile / "a0.png"], "B": [pile / "b0.png"], "C": gone}).save(here / "saved")
    for path in gone:
        Path(path).unlink()
    tab = visit(start(model=("--predictor", "saved")))
    tab.wait_for_guesses()
    assert labels_in(here / "labels.csv") == {"a0": "A", "b0": "B"}
    tab.open("C")
    assert {stem[0] for stem in tab.stems()} == {"c"}
    tab.click("#rename")
    tab.answer("Sea")
    tab.click("#export")
    tab.export("predictor")
    predictor = handful.load_predictor(here / "predictor", allow="tiny_learners:Tiny")
    assert predictor.predict([pile / "c5.png", pile / "a5.png"]).tolist() == ["Sea", "A"]
