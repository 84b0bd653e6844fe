"""The page's choice of a look, as labels come."""

import numpy as np

import handful
from frames import frames, write_frames
from projects import Project
from support import wait_until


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
