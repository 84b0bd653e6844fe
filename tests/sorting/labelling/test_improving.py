"""Improve keeps the better model, and the project remembers which that is."""

import shutil

import pytest

from handful.model.storage import save_model
from handful.sorting.labelling.improvement import Improver
from support import meta_fit, tiny, wait_until, write_config

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def blind_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blind")
    model = meta_fit(folder, [tiny("blind", channels=[0], noise=10_000)], backend="inline")
    save_model(model, folder / "model")
    return folder / "model"


def tuning_gives(project, model, monkeypatch):
    """Improve then ends at once, with a predictor of that model."""
    with project.open(f"--model={model}") as page:
        page.label("ab" * 5)
        page.export("predictor", "tuned")
    tuned = project.folder / "tuned"
    monkeypatch.setattr(Improver, "_tune", lambda _, request: shutil.copytree(tuned, request.out))


def ended(page):
    wait_until(lambda: not page.state()["improving"])
    return page.state()["model"]


def test_a_worse_model_is_not_switched_to(project, blind_model, monkeypatch):
    tuning_gives(project, blind_model, monkeypatch)
    with project.open() as page:
        page.settled()
        page.improve(60)
        page.notice("and the one before it 100%, so the guesses stay as they were.")
        model = ended(page)
        assert (model["improved"], model["comparison"]["tested"]) == (False, 10)
        assert model["comparison"]["improved"] < model["comparison"]["first"]
        assert page.guesses() == "ab" * 6


def test_a_better_one_is_used_next_day_too_and_can_be_left(
    project, blind_model, model_folder, monkeypatch
):
    tuning_gives(project, model_folder, monkeypatch)
    blind = f"--model={blind_model}"
    with project.open(blind) as page:
        first = page.settled()["estimate"]["accuracy"]
        page.improve(60)
        page.notice("The improved model now makes the guesses. On 10 held-out labels")
    with project.open(blind) as page:
        assert (page.settled()["estimate"]["accuracy"], ended(page)["improved"]) == (1, True)
        kept = (project.folder / "labels-improved/predictor.json").read_bytes()
        page.improve(60)  # It is no better than the last.
        page.notice("so the guesses stay as they were")
        ended(page)
        assert (project.folder / "labels-improved/predictor.json").read_bytes() == kept
        page.use_model(improved=False)
        assert not ended(page)["improved"]
        assert page.settled()["estimate"]["accuracy"] == pytest.approx(first)
        assert first < 1
    with project.open(blind) as page:
        assert (ended(page)["improved"], ended(page)["can_switch"]) == (False, True)


def test_a_real_run_is_compared_and_a_failure_is_one_sentence(project):
    config = write_config(project.folder, [tiny("own")], max_steps=3)
    with project.open("--config", config) as page:
        page.label("ab" * 5)
        page.settled()
        page.improve(0.001)
        said = page.notice("Improving failed")[1]
        assert ("\n" in said, ". " in said) == (False, False), said
        ended(page)
        page.improve(60)
        page.notice("On 10 held-out labels")
        assert ended(page)["can_switch"]
    assert not list(project.folder.glob(".labels-improved*"))
