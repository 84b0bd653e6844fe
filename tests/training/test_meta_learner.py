"""Training, selection and saving."""

from dataclasses import replace

import numpy as np
import pytest

from handful.core.choices import MODES
from handful.core.episodes import Source
from handful.methods.ensemble.combiner import ENSEMBLES
from handful.model.classifier import Classifier
from handful.model.storage import save_model
from handful.sorting.reports.leaderboard import format_leaderboard
from support import (
    leaderboard_of,
    learners_of,
    meta_fit,
    python_command,
    run,
    source,
    tiny,
    unseen_task,
)

RED, GREEN, BLUE = (tiny(name, channels=[n]) for n, name in enumerate(["red", "green", "blue"]))
PREDICT = """
from pathlib import Path
import numpy as np
from handful.model.storage import load_model
from support import unseen_task
support, labels, queries, _ = unseen_task()
model = load_model(Path(sys.argv[1]), allow=["tiny_learners:Tiny"])
from handful.model.classifier import Classifier
fitted = [Classifier.of_task(model, support, labels, mode) for mode in model.winners]
np.save(sys.argv[2], [own.predict_proba(queries) for own in fitted])
"""


def assert_fresh_process_agrees(model, folder):
    save_model(model, folder / "model")
    result = run(python_command(PREDICT, folder / "model", folder / "fresh.npy"))
    assert result.returncode == 0, result.stderr
    support, labels, queries, _ = unseen_task()
    here = [
        Classifier.of_task(model, support, labels, mode).predict_proba(queries)
        for mode in model.winners
    ]
    np.testing.assert_allclose(np.load(folder / "fresh.npy"), here, atol=1e-5)


@pytest.mark.slow
def test_complementary_learners_give_an_ensemble_that_a_fresh_process_reproduces(tmp_path):
    model = meta_fit(tmp_path, [RED, GREEN, BLUE], modes=MODES, backend="inline")
    for mode in MODES:
        board, winner = leaderboard_of(model, mode), model.winners[mode]
        assert set(winner.members) == {"red", "green", "blue"}
        assert board[winner.name]["verdict"] == "winner"
        best_single = max(board[name]["accuracy"] for name in winner.members)
        assert all(board[kind]["accuracy"] > best_single + 0.05 for kind in ENSEMBLES)
    assert "disjoint classes" in model.history["validation"]
    assert_fresh_process_agrees(model, tmp_path)


def test_identical_learners_give_a_single_learner(tmp_path):
    model = meta_fit(tmp_path, [tiny("one"), tiny("two"), tiny("three")], backend="inline")
    assert model.winners["independent"].kind == "single"
    assert list(model.members) == ["one"]


@pytest.mark.slow
def test_learners_that_differ_by_a_trifle_give_a_single_learner(tmp_path):
    model = meta_fit(tmp_path, [tiny("one"), tiny("two", noise=0.5)], backend="inline")
    assert all(leaderboard_of(model)[kind]["accuracy"] for kind in ENSEMBLES)
    assert model.winners["independent"].kind == "single"
    assert "margin" in model.history["decisions"]["independent"]["reason"]


@pytest.mark.slow
def test_a_winner_that_is_not_first_and_differs_in_kind_is_reproduced(tmp_path):
    convnet = {
        "name": "net",
        "kind": "convnet",
        "settings": {"resolution": 16, "warmup_episodes": 2},
    }
    model = meta_fit(tmp_path, [tiny("static", noise=1e5), convnet], stackers=[], backend="inline")
    assert model.winners["independent"].members == ("net",)
    assert_fresh_process_agrees(model, tmp_path)


@pytest.mark.slow
def test_learners_train_in_their_own_processes_and_take_turns_on_one_core(tmp_path):
    log = tmp_path / "log"
    learners = [tiny(name, log=str(log), sleep=0.02) for name in "abc"]
    meta_fit(tmp_path, learners, cores=1, max_steps=10)
    steps = np.loadtxt(log)
    assert len(steps) == 30
    assert len(set(steps[:, 0])) == 3
    steps = steps[steps[:, 2].argsort()]
    assert (steps[1:, 2] >= steps[:-1, 3]).all()


def test_a_learner_is_scored_untrained_and_ships_so_if_training_harms_it(tmp_path):
    model = meta_fit(tmp_path, [tiny("worse", drift=30)], backend="inline")
    record = learners_of(model)["worse"]
    assert [point["step"] for point in record["curve"]] == [0, 2, 4]
    assert model.members["worse"].rebuild("cpu").noise == 0


def test_the_best_checkpoint_ships_when_training_helps(tmp_path):
    model = meta_fit(tmp_path, [tiny("better", noise=400, growth=0.5)], backend="inline")
    assert model.members["better"].rebuild("cpu").noise == 25


def test_a_learner_stops_when_its_patience_runs_out(tmp_path):
    validation = {"images": 100, "episodes": 10, "checks": 100, "patience": 3}
    model = meta_fit(
        tmp_path, [tiny("flat")], max_steps=100, validation=validation, backend="inline"
    )
    assert learners_of(model)["flat"]["outcome"] == "stopped improving"
    assert learners_of(model)["flat"]["steps"] == 3


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "winner"), [(None, "all"), (1, "red"), (1e-9, "red")])
def test_selection_keeps_to_a_latency_limit_or_comes_nearest(tmp_path, limit, winner):
    learners = [tiny("all", seconds_an_image=0.002), RED]
    options = {"backend": "inline", "max_steps": 0, "stackers": [], "latency_limit": limit}
    model = meta_fit(tmp_path, learners, **options)
    assert list(model.members) == [winner]
    assert (leaderboard_of(model)["all"]["verdict"] == "over the latency limit") == bool(limit)


@pytest.mark.slow
def test_for_new_domains_a_learner_that_validation_cannot_judge_is_kept(tmp_path):
    """Blue is noise in the base domain, and all that matters in the next."""

    def keeping(channel, images):
        random = (np.random.default_rng(int(image.sum())) for image in images)
        noise = np.stack([own.integers(0, 255, images.shape[1:], np.uint8) for own in random])
        return np.where(np.arange(3) == channel, images, noise)

    def red_only(stream):
        for episode in stream():
            support, queries = keeping(0, episode.support_images), keeping(0, episode.query_images)
            yield replace(episode, support_images=support, query_images=queries)

    base = source(noise=10)
    data = Source(lambda: red_only(base.train), lambda: red_only(base.valid), new_domains=True)
    model = meta_fit(tmp_path, [RED, tiny("blue", channels=[2])], data, backend="inline")
    assert "new domains" in model.history["decisions"]["independent"]["reason"]
    support, labels, queries, truth = unseen_task(shots=10)
    answers = Classifier.of_task(model, keeping(2, support), labels, "independent").predict_proba(
        keeping(2, queries)
    )
    assert np.mean(answers.argmax(axis=1) == truth) > 0.5


def test_a_pinned_learner_ships_although_another_is_better(tmp_path):
    assert list(meta_fit(tmp_path, [tiny("all"), RED], pin="red", backend="inline").members) == [
        "red"
    ]


def test_few_validation_classes_are_shared_and_the_record_says_so(tmp_path):
    model = meta_fit(tmp_path, [RED], validation={"images": 60, "episodes": 10}, backend="inline")
    assert "disjoint images of the same classes" in model.history["validation"]


def test_progress_runs_to_the_end_of_the_budget(tmp_path, clock):
    clock.times_inline_workers()
    log = tmp_path / "log"
    learner = tiny("steady", noise=300, growth=0.99, sleep=0.02, log=str(log))
    model = meta_fit(tmp_path, [learner], seconds=8, backend="inline", clock=clock, max_steps=None)
    progress = np.loadtxt(log)[:, 4]
    assert (np.diff(progress) >= 0).all()
    assert progress[0] == 0
    assert progress[-1] > 0.9
    assert learners_of(model)["steady"]["outcome"] == "used its time"


@pytest.mark.slow
def test_a_spare_learner_gets_the_time_that_the_frozen_ones_leave_if_it_is_enough(tmp_path):
    log = tmp_path / "log"
    first = tiny("first", channels=[0], sleep=0.05, log=str(log)) | {
        "kind": "tiny_learners:FrozenTiny"
    }
    spares = [tiny("greedy one") | {"spare": 500}, tiny("modest", log=str(log)) | {"spare": 5}]
    validation = {"images": 100, "episodes": 10, "checks": 500, "patience": 1}
    model = meta_fit(tmp_path, [first, *spares], max_steps=None, validation=validation, stackers=[])
    assert list(model.members) == ["modest"]
    assert learners_of(model)["greedy one"]["outcome"] == "had no time to spare"
    workers = np.loadtxt(log)[:, 0]
    assert np.count_nonzero(np.diff(workers)) == 1


def test_weights_that_cannot_be_had_give_way_to_the_next_and_the_record_says_so(
    tmp_path, encoder_folder, capsys
):
    encoders = {
        "encoder": "timm/absent.x",
        "fallback_encoders": ["timm/gone.x", str(encoder_folder)],
    }
    learner = {"name": "net", "kind": "pretrained", "settings": encoders | {"trainable_stages": 0}}
    model = meta_fit(tmp_path, [learner], backend="inline", max_steps=0)
    note = f"The weights of timm/absent.x cannot be had, so net uses {encoder_folder}."
    assert note in capsys.readouterr().err
    assert note in format_leaderboard(model.history)
    assert model.members["net"].settings["encoder"] == str(encoder_folder)


@pytest.mark.slow
def test_for_new_domains_each_task_weighs_every_depth_and_other_settings_hold(
    tmp_path, encoder_folder
):
    settings = {"encoder": str(encoder_folder), "resolution": 64}
    changes = {"trainable_stages": 0, "layers": [-2, -1]}
    net = {"name": "net", "kind": "pretrained", "settings": settings, "new_domains": changes}
    data = replace(source(noise=5), new_domains=True)
    model = meta_fit(tmp_path, [net, RED], data, backend="inline", stackers=["joined"])
    parts = [prior.part for prior in model.winners["independent"].priors]
    assert parts == [*(("net", n, n + 32) for n in range(0, 128, 32)), ("red", 0, None)]
    assert learners_of(model)["net"]["outcome"] == "had nothing to learn"
    assert_fresh_process_agrees(model, tmp_path)
