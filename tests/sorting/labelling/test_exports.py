"""Sorted folders and tables, as the page writes them."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
from openpyxl import load_workbook

import handful
from handful.core.errors import HandfulError
from handful.sorting.images.labels import labelled
from handful.sorting.labelling.guessing.embedded import EmbeddedPile
from handful.sorting.labelling.project.marks import Mark
from handful.sorting.pile import sorted_folders
from projects import TAB
from support import handful_here, wait_until


def tree(folder):
    return {path.stem: path.parent.relative_to(folder) for path in Path(folder).rglob("*.png")}


def test_folders_are_those_of_predict_and_can_be_given_as_examples(project):
    project.insert_card("abc" * 12)
    with project.open() as page:
        page.label("ab." * 5)
        page.give([2, 5, 8, 11], aside="none")
        page.export("folders", "sorted")
        page.export("csv", "all.csv")
    command = "predict", "pile", "--support=labels.csv", "--into=predicted"
    handful_here(*command, *project.flags)
    assert tree("sorted") == tree("predicted")
    assert [tree("sorted")[f"IMG_{n}"].name for n in (33, 34, 35)] == ["a", "b", "_unknown"]
    assert [row["guess"] for row in project.rows("all.csv")[-3:]] == ["a", "b", "unknown"]
    shutil.copytree("sorted/a", "sorted/_doubtful/b", dirs_exist_ok=True)
    assert set(labelled("sorted", None)[1]) == {"a", "b"}


def test_an_export_waits_for_the_pile_and_can_be_cancelled_meanwhile(project, monkeypatch):
    with project.open() as page:
        page.label("ab" * 4)
        page.export("folders", "sorted")
    earlier, may_read, fill = tree("sorted"), Event(), EmbeddedPile.fill
    monkeypatch.setattr(EmbeddedPile, "fill", lambda *own: may_read.wait() and fill(*own))
    with project.open() as page, ThreadPoolExecutor(1) as pool:
        cancelled = pool.submit(page.export, "folders", "sorted")
        wait_until(lambda: page.state()["exporting"])
        assert page.state()["exporting"]["stage"] == "waiting"
        page.cancel_export()
        assert "cancelled" in str(cancelled.exception())
        whole = pool.submit(page.export, "folders", "sorted")
        wait_until(lambda: page.state()["exporting"])
        may_read.set()
        whole.result()
        assert (tree("sorted"), page.state()["exporting"]) == (earlier, None)


def test_an_image_that_comes_back_twice_as_from_a_cluster_counts_once(project, monkeypatch):
    with project.open() as page:
        page.label("ab" * 4)
        page.export("csv", "once.csv")
    fill = EmbeddedPile.fill
    monkeypatch.setattr(EmbeddedPile, "fill", lambda pile, ids, *_: fill(pile, 2 * list(ids)))
    with project.open() as page:
        page.export("csv", "twice.csv")
    assert project.rows("twice.csv") == project.rows("once.csv")


def test_copying_shows_its_progress_stops_when_cancelled_and_can_be_finished(project, monkeypatch):
    seen, write = [], sorted_folders._write

    def write_and_cancel(*arguments):
        write(*arguments)
        seen.append(page.state()["exporting"])
        if len(seen) == 3:
            page.cancel_export()

    monkeypatch.setattr(sorted_folders, "_write", write_and_cancel)
    with project.open() as page:
        page.label("ab" * 6)
        with pytest.raises(HandfulError, match="cancelled"):
            page.export("folders", "sorted")
        assert [(own["done"], own["total"]) for own in seen] == [(12, 24), (13, 24), (14, 24)]
        page.export("folders", "sorted")
    assert len(tree("sorted")) == len(seen) == 12


def test_a_folder_within_the_examples_is_refused(project):
    for letter in "ab":
        project.insert_card(letter * 2, f"few/{letter}")
    with project.open("--support", "few") as page:
        with pytest.raises(HandfulError, match="apart from the originals"):
            page.export("folders", "few/sorted")
        assert len(page.ids()) == 16


def test_a_spreadsheet_is_a_workbook_or_is_refused(project):
    with project.open() as page:
        page.give([0], "=1+1")
        page.give([1], "007")
        for _ in range(2):
            page.export("csv", "all.xlsx")
        with pytest.raises(HandfulError, match=r"as \.csv or \.xlsx, not as \.ods"):
            page.export("csv", "all.ods")
    rows = list(load_workbook("all.xlsx").active.rows)
    assert [cell.data_type for cell in (rows[1][1], rows[2][1], rows[3][4])] == ["s", "s", "n"]
    assert labelled("all.xlsx", None)[1] == ["=1+1", "007"]
    handful_here("predict", "pile", "--support=labels.csv", "--out=answers.xlsx", *project.flags)
    assert load_workbook("answers.xlsx").active.max_row == 13


def test_a_predictor_has_learnt_what_was_crossed_out(project):
    project.insert_card("abc" * 12)
    with project.open() as page:
        page.label("ab." * 3)
        wrong = page.guesses()[2]
        page.reject(page.ids()[5::3], Mark(wrong), TAB)
        assert page.guesses()[2] != wrong
        shown, confidence = page.images()[2]["guess"]
        page.export("predictor", "saved")
    predictor = handful.load_predictor("saved", allow="tiny_learners:Tiny")
    (answer,) = predictor.explain("pile/IMG_2.png")
    assert (answer.label, answer.confidence) == (shown.label, pytest.approx(confidence, abs=1e-3))
