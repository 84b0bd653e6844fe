"""The work itself, in a real browser."""

import csv
import re
import shutil
from pathlib import Path

import psutil
from playwright.sync_api import expect

import handful
from label_tables import labels_in, write_labels
from support import tiny, wait_until, write_config

expect.set_options(timeout=60_000)
SOME = {f"{letter}{n}": letter.upper() for letter in "abc" for n in range(3)}


def stems(tab, which=""):
    paths = tab.page.locator(f".tile{which}").evaluate_all(
        "tiles => tiles.sort((a, b) => a.dataset.place - b.dataset.place).map(tile => tile.title)"
    )
    return [Path(path).stem for path in paths]


def selected(tab):
    return stems(tab, "[aria-selected=true]")


def export(tab, name, path=None):
    form = tab.page.locator(f"[data-export={name}]")
    if path:
        form.locator("input").fill(path)
    tab.click(form.locator("button"))
    expect(form.locator("output")).not_to_have_text(re.compile("^(Writing…)?$"))
    return form.locator("output").text_content()


def test_from_an_empty_table_to_exported_folders(start, visit, pile):
    originals, here = {path: path.read_bytes() for path in pile.iterdir()}, pile.parent
    tab = visit(start())
    expect(tab.page.locator(".section").first).to_contain_text("Group 1")
    for letter in "abc":
        tab.page.keyboard.press("Home")
        while not stems(tab, ".cursor")[0].startswith(letter):
            tab.press("ArrowRight")
            tab.wait_for_list()
        tab.press("Shift+Space", "/")
        tab.answer(letter.upper())
    tab.wait_for_guesses()
    tab.open("Check the guesses")
    assert stems(tab, ":has(.guess)") == stems(tab) != []
    left_out = stems(tab)[0]
    tab.click(tab.tile(0))
    tab.press("Shift+Enter")  # A rejected image stays out of this accept, and of later ones.
    for letter in "cba":
        last = tab.page.locator(f".tile[title*='pile/{letter}']").last
        last.hover()
        tab.click(last.get_by_text("Accept to here"))
    expect(tab.page.locator("#labelled")).to_have_text("35 of 36 labelled")
    expect(tab.page.locator("#estimate")).to_contain_text("100%")
    wanted = {path.stem: path.stem[0].upper() for path in originals if path.stem != left_out}
    assert labels_in(here / "labels.csv") == wanted

    tab.click("#export")
    assert "apart from the originals" in export(tab, "folders", "pile/sorted")
    assert "where your labels are kept" in export(tab, "csv", "labels.csv")
    for name, path in (("folders", "sorted"), ("csv", "all.csv"), ("predictor", "predictor")):
        assert export(tab, name, path) == f"✓ Written to {here / path}"
    folders = {p.stem: p.parent.relative_to(here / "sorted") for p in here.glob("sorted/**/*.png")}
    assert folders == {s: Path(c) for s, c in wanted.items()} | {left_out: Path("_doubtful/A")}
    rows = {
        Path(r["path"]).stem: r for r in csv.DictReader((here / "all.csv").read_text().split("\n"))
    }
    assert (rows[left_out]["label"], rows[left_out]["guess"], rows["b1"]["guess"]) == ("", "A", "")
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
    assert selected(tab) == ["a1", "a2", "a4"]
    tab.press("Escape")
    one, other = (tab.tile(place).bounding_box() for place in (1, 3))
    tab.page.mouse.move(one["x"] + 20, one["y"] + 50)
    tab.page.mouse.down()
    tab.page.mouse.move(other["x"] + 20, other["y"] + 60, steps=3)
    tab.page.mouse.up()
    assert selected(tab) == ["a1", "a2", "a3"]
    tab.press("2", "-", ".", "1", "Control+a")
    expect(tab.page.locator("#targets")).to_have_text("36 selected")
    tab.wait_until_saved()
    labelled = {"a0": "A", "b0": "B", "a1": "B", "a2": "B", "a3": "B"}
    assert labels_in(table) == labelled | {"a4": "unknown", "a6": "A"}
    assert re.search(r"a4.png,,none,.*\n.*a5.png,,skipped,", table.read_text())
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
            expect(tab.page.locator("#question-title")).to_have_text("Merge “Bee” into “A”?")
            tab.click("#question .primary")
        expect(tab.page.locator("#view-title")).to_have_text(name)
        assert (set(labels_in(table).values()), len(labels_in(table))) == (wanted, 5)
    tab.click("#delete")
    tab.click("#question .primary")
    expect(tab.page.locator("#classes .row")).to_have_count(0)
    assert (labels_in(table), len(labels_in(table.with_stem("labels.kept-2")))) == ({}, 5)
    tab.press(*["Control+z"] * 3)
    expect(tab.page.locator("#classes .name")).to_have_text(["A", "B"])
    assert labels_in(table) == labelled


def test_guesses_follow_labels_in_place_and_each_view_shows_its_own(start, visit, pile):
    write_labels(pile.parent / "labels.csv", a0="A", a1="A", a2="A", b0="B", b1="B", b2="B")
    tab = visit(start())
    tab.wait_for_guesses()
    tab.open("Like no class")
    before, boxes = stems(tab), [tab.tile(place).bounding_box() for place in (0, 9)]
    assert {stem[0] for stem in before[:12]} == {"c"}
    tab.press("/")
    tab.answer("C")
    expect(tab.tile(9).locator(".guess .name")).to_have_text("C")
    expect(tab.tile(0).locator(".label .name")).to_have_text("C")
    assert (stems(tab), [tab.tile(place).bounding_box() for place in (0, 9)]) == (before, boxes)

    tab.press("v")
    expect(tab.page.locator("#large-name")).to_have_text(f"pile/{before[1]}.png")
    expect(tab.page.locator("#nearest .name").first).to_have_text("C")
    for key in ("Enter", "Enter", "1"):  # The third is wrong.
        expect(tab.page.locator("#large-image")).to_have_js_property("complete", True)
        tab.press(key)
    tab.press("Escape", "m")
    tab.wait_for_list()
    assert stems(tab)[0] == before[4]
    assert {stem[0] for stem in stems(tab)[:8]} == {"c"}
    tab.wait_for_guesses()
    tab.open("Labels that look wrong")
    assert stems(tab) == [before[3]]
    tab.open("B")
    chances = [
        int(text[:-2]) for text in tab.page.locator(".tile .guess small").all_text_contents()
    ]
    assert (sorted(stems(tab)), chances) == (
        sorted(f"b{n}" for n in range(3, 12)),
        sorted(chances, reverse=True),
    )
    tab.press("ArrowRight", "Shift+Enter", "]")
    expect(tab.page.locator("#view-title")).to_have_text("C")
    expect(tab.page.locator("#classes .counts").nth(1)).to_have_text("5 · 7")


def test_a_spot_check_is_blind_and_counts_every_mistake(start, visit, pile):
    write_labels(pile.parent / "labels.csv", **SOME)
    tab = visit(start())
    tab.wait_for_guesses()
    tab.click("#spot-check")
    expect(tab.page.locator("#view-title")).to_have_text("Spot check")
    tab.wait_for_list()
    assert (len(stems(tab)), stems(tab, ":has(.guess)")) == (27, [])
    keys = [str("abc".index(stem[0]) + 1) for stem in stems(tab)]
    tab.press("-", "-", "-", *keys[3:-1])
    expect(tab.page.locator("#spot-check")).to_have_text("Spot check: 1 left")
    expect(tab.page.locator("#spot-result")).to_be_empty()
    tab.press(keys[-1])
    expect(tab.page.locator("#spot-result")).to_contain_text("89% (72% to 96%)")


def test_improving_can_be_cancelled_or_goes_on_beside_the_labelling(start, visit, pile):
    table, improved = (
        write_labels(pile.parent / "labels.csv", **SOME),
        pile.parent / "labels-improved",
    )
    server = start("--config", write_config(pile.parent, [tiny("own", sleep=0.05)], max_steps=10))
    tab, process = visit(server), psutil.Process(server.process.pid)
    tab.wait_for_guesses()
    for is_cancelled in (True, False):
        tab.click("#improve")
        tab.click("#improving .primary")
        expect(tab.page.locator("#working-text")).to_contain_text("Improving")
        if is_cancelled:
            tab.click("#improve")
            wait_until(lambda: not process.children(recursive=True))
            expect(tab.page.locator("#working")).to_be_hidden()
            assert not improved.exists()
    tab.open("A")
    tab.press("Enter")
    expect(tab.page.locator(".message")).to_contain_text("The improved model now makes")
    assert len(labels_in(table)) == len(SOME) + 1
    tab.wait_for_guesses()
    tab.open("Check the guesses")
    assert len(stems(tab)) == 26
    assert len(handful.load_predictor(improved, allow="tiny_learners:Tiny").examples) == len(SOME)


def test_it_starts_from_class_folders_and_exports_onnx(start, visit, pile, encoder_folder):
    for stem, label in SOME.items():
        (pile.parent / "few" / label).mkdir(parents=True, exist_ok=True)
        (pile / f"{stem}.png").rename(pile.parent / "few" / label / f"{stem}.png")
    tab = visit(start("--support", "few", model=("--encoder", encoder_folder)))
    assert sum(own["guessed"] for own in tab.wait_for_guesses()["classes"]) == 27
    assert labels_in(pile.parent / "labels.csv") == SOME
    tab.click("#export")
    assert export(tab, "onnx").startswith("✓")
    assert (pile.parent / "predictor.onnx").stat().st_size > 10_000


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
    assert {stem[0] for stem in stems(tab)} == {"c"}
    tab.click("#rename")
    tab.answer("Sea")
    tab.click("#export")
    export(tab, "predictor")
    predictor = handful.load_predictor(here / "predictor", allow="tiny_learners:Tiny")
    assert predictor.predict([pile / "c5.png", pile / "a5.png"]).tolist() == ["Sea", "A"]
