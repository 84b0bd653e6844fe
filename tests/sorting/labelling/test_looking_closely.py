"""The page's choice of a look, as labels come."""

import numpy as np
import pytest

import handful
from frames import frames, write_frames
from handful_data.tables.marked import Marked
from projects import Project
from support import wait_until

pytestmark = pytest.mark.slow


def test_labels_that_differ_in_small_marks_bring_a_close_look(
    encoder_folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_frames(tmp_path / "pile", [*frames(0, 4), *frames(10, 4, "rust")], "a")
    write_frames(tmp_path / "pile", [*frames(20, 10), *frames(40, 8, "rust")], "b")
    project = Project(tmp_path, None)
    project.flags = (f"--encoder={encoder_folder}",)
    with project.open() as page:
        page.settled()
        page.label("pppprrrr")
        page.notice("Looking closely")
        wait_until(lambda: page.state()["has_heat"])
        assert page.guesses()[8:] == "p" * 10 + "r" * 8
        page.export("predictor", "saved")
        shown = [own["guess"][1] for own in page.images()[8:]]
    saved = handful.load_predictor(tmp_path / "saved", mode="independent")
    np.testing.assert_allclose(saved.predict_proba("pile").max(axis=1)[8:], shown, atol=0.01)


def test_the_first_class_to_be_labelled_is_not_taken_for_a_normal_one(
    encoder_folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_frames(tmp_path / "pile", frames(0, 12))
    project = Project(tmp_path, None)
    project.flags = (f"--encoder={encoder_folder}",)
    with project.open() as page:
        page.label("c" * 10)
        assert not page.settled()["is_inspection"]
        page.rename_class("c", "good", "tab")
        wait_until(lambda: page.state()["has_heat"])


def test_marks_teach_the_page_as_they_teach_predict(encoder_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path / "cache"))
    looks = {"size": (64, 64), "at": (0.3, 0.3)}  # Too small for a close look, without marks.
    write_frames(tmp_path / "pile", [*frames(0, 4, **looks), *frames(10, 4, "rust", **looks)])
    project = Project(tmp_path, None)
    project.flags = (f"--encoder={encoder_folder}",)
    with project.open() as page:
        page.label("ppp.rrr.")
        assert not page.settled()["has_heat"]
        for image in page.ids()[4:6]:
            page.set_boxes(image, [Marked(0.15, 0.15, 0.3, 0.3, "")], "tab", 10**9)
            page.settled()
        page.export("predictor", "saved")
    fitted = handful.load(encoder=encoder_folder).fit("labels.csv")
    saved = handful.load_predictor(tmp_path / "saved")
    assert len(fitted._support.close.marks) == len(saved._support.close.marks) == 2
    np.testing.assert_allclose(saved.predict_proba("pile"), fitted.predict_proba("pile"), atol=0.01)
