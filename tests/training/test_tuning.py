"""`tune`: folds, fine-tuned copies, the pile, and the guarantees that it shares with `fit`."""

import json
import math
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

import handful
from handful.core.episodes import image_key
from support import (
    class_images,
    events_in,
    handful_command,
    handful_here,
    tiny,
    wait_until,
    write_class_folders,
    write_config,
)

TINY, MEMORISER = "tiny_learners:Tiny", "tiny_learners:Memoriser"


def frozen(name, share=1, **settings):
    return tiny(name, share, **settings) | {"kind": "tiny_learners:FrozenTiny"}


def memoriser(**settings):
    return tiny("memory", **settings) | {"kind": MEMORISER}


def task(shots=6, ways=5, noise=45, others=40):
    """Examples and their labels, then other images of the same classes and theirs."""
    images = np.stack([class_images(c, shots + others, noise) for c in range(ways)])
    labels = np.array(list("abcdefghijklmnopqrst"[:ways]))
    few, rest = map(np.concatenate, (images[:, :shots], images[:, shots:]))
    return few, labels.repeat(shots), rest, labels.repeat(others)


def tune(folder, learners, *data, keys=(), **options):
    config = write_config(folder, learners, **dict(keys))
    defaults = {"backend": "inline", "max_steps": 12, "verbose": False}
    return handful.tune(*data, config=config, **defaults | options)


def tuned_shares(predictor):
    priors = predictor._model.winner("independent").priors
    return [prior.weight for prior in priors if prior.held_out is not None]


def what_it_did(predictor):
    return predictor._model.history["decisions"]["independent"]["reason"]


def test_fine_tuning_that_helps_gets_a_large_share_and_noise_a_small_one(tmp_path):
    few, labels, rest, truth = task()
    red = frozen("red", channels=[0], noise=40)
    alone = tune(tmp_path, [red], few, labels)
    helped = tune(tmp_path, [red, tiny("learns", noise=500, growth=0.3)], few, labels)
    harmed = tune(tmp_path, [red, tiny("unlearns", drift=500)], few, labels)
    accuracy = [np.mean(one.predict(rest) == truth) for one in (alone, helped, harmed)]
    assert min(tuned_shares(helped)) > 0.35 > max(tuned_shares(harmed))
    assert accuracy[1] > accuracy[0] + 0.1
    assert accuracy[2] > accuracy[0] - 0.05


def test_a_learner_that_memorises_its_examples_cannot_flatter_the_estimate(tmp_path):
    few, labels, _, _ = task(shots=12)
    shuffled = np.random.default_rng(0).permutation(labels)
    predictor = tune(tmp_path, [frozen("plain"), memoriser()], few, shuffled)
    assert np.mean(predictor.predict(few) == shuffled) > 0.95
    low, high = predictor.estimate().interval
    assert low < 0.2 < high < 0.5


def test_copies_never_see_a_held_out_image_its_near_duplicate_or_its_group(tmp_path):
    few, labels, _, _ = task(shots=6, ways=3)
    twins = few[::6] ^ 1
    images = np.concatenate([few, twins])
    patients = [f"p{place // 2}" for place in range(len(few))] + [""] * len(twins)
    rows = ["path,label,group"]
    for place, (label, patient) in enumerate(zip([*labels, *labels[::6]], patients, strict=True)):
        Image.fromarray(images[place]).save(tmp_path / f"{place}.png")
        rows.append(f"{place}.png,{label},{patient}")
    (tmp_path / "few.csv").write_text("\n".join(rows))
    predictor = tune(tmp_path, [memoriser()], tmp_path / "few.csv")
    members = predictor._model.members.values()
    seen = [member.rebuild("cpu").classes for member in members]
    unseen_by = [[image_key(image) not in own for own in seen] for image in images]
    assert len(seen) == 3
    assert all(sum(row) == 1 for row in unseen_by)
    assert unseen_by[:18:2] == unseen_by[1:18:2]
    assert unseen_by[:18:6] == unseen_by[18:]


def test_the_pile_helps_new_images_that_are_judged_alone(tmp_path):
    few, labels, rest, truth = task(shots=2, ways=8, noise=55, others=100)
    pile, new, truth = rest[::2], rest[1::2], truth[1::2]
    without, with_pile = (
        tune(tmp_path, [frozen("plain")], few, labels, unlabelled=given) for given in (None, pile)
    )
    alone = [answer.label for answer in without.explain(iter(new))]  # A stream teaches nothing.
    gain = np.mean(with_pile.predict(new) == truth) - np.mean(alone == truth)
    assert gain > 0.05
    assert "16 of 16 examples, in 8 classes, and 400 of 400 unlabelled" in what_it_did(with_pile)
    one, together = with_pile.predict_proba(new[:1]), with_pile.predict_proba(new[:300])[:1]
    np.testing.assert_allclose(one, together, atol=1e-5)  # A smaller pile does not take its place.


def test_one_example_a_class_trains_one_copy_and_says_that_it_cannot_tell(tmp_path):
    few, labels, rest, truth = task(shots=1, noise=20)
    predictor = tune(tmp_path, [frozen("plain"), tiny("tuned")], few, labels, out=tmp_path / "out")
    assert len(tuned_shares(predictor)) == 1
    assert np.mean(predictor.predict(rest) == truth) > 0.9
    assert math.isnan(predictor.estimate().accuracy)
    assert "too little to tell" in predictor.estimate().warnings[0]
    assert "NaN" not in (tmp_path / "out" / "predictor.json").read_text()


@pytest.mark.slow
def test_of_thousands_of_examples_it_keeps_the_rare_class_whole(tmp_path):
    images = np.concatenate([class_images(0, 2000), class_images(1, 900), class_images(2, 3)])
    predictor = tune(tmp_path, [frozen("plain")], images, np.repeat([0, 1, 2], [2000, 900, 3]))
    assert np.bincount(predictor._support.labels).tolist() in ([749, 748, 3], [748, 749, 3])
    assert "Used 1500 of 2903 examples" in what_it_did(predictor)


def test_a_saved_predictor_answers_alike_and_can_learn_more(tmp_path):
    few, labels, rest, _ = task()
    learners = [frozen("red", channels=[0]), tiny("tuned")]
    predictor = tune(tmp_path, learners, few, labels, unlabelled=rest[::4], out=tmp_path / "out")
    loaded = handful.load_predictor(tmp_path / "out", allow=[TINY, learners[0]["kind"]])
    np.testing.assert_allclose(loaded.predict_proba(rest), predictor.predict_proba(rest), atol=1e-5)
    assert loaded.estimate() == predictor.estimate()
    loaded.add({"new": class_images(77, 9, noise=30)[:6]})
    assert list(loaded.predict(class_images(77, 9, noise=30)[6:])) == ["new"] * 3
    assert "new" in loaded.estimate().recall


@pytest.mark.slow
def test_with_a_step_cap_back_ends_agree(tmp_path):
    few, labels, rest, _ = task()
    learners = [frozen("red", channels=[0]), tiny("tuned", noise=99, growth=0.8)]
    inline, local = (tune(tmp_path, learners, few, labels, backend=b) for b in ("inline", "local"))
    np.testing.assert_array_equal(inline.predict_proba(rest), local.predict_proba(rest))


def test_it_starts_from_a_model_and_tunes_its_members_further(tmp_path, model_folder):
    few, labels, rest, truth = task()
    model = handful.load(model_folder, allow=TINY)
    predictor = tune(tmp_path, [frozen("unused")], few, labels, model=model, max_steps=3)
    origin = model._model.members["red"].rebuild("cpu")
    kept, tuned = (predictor._model.members[n] for n in ("model-red", "model-red-tuned/1"))
    assert kept.rebuild("cpu").steps == origin.steps == tuned.rebuild("cpu").steps - 3
    assert "unused" not in predictor._model.members
    assert np.mean(predictor.predict(rest) == truth) > 0.8


@pytest.mark.wall_clock
def test_it_is_on_time_with_learners_that_stall_or_are_slow(tmp_path):
    few, labels, rest, truth = task(others=100)
    learners = [
        frozen("slow", 3, seconds_an_image=0.02),
        tiny("stalls", fault="stall", fault_step=2),
    ]
    options = {"backend": "local", "max_steps": None, "time_limit": 10, "unlabelled": rest}
    began = time.monotonic()
    predictor = tune(tmp_path, learners, few, labels, **options)
    assert time.monotonic() - began < 10
    assert "Used 30 of 30 examples" in what_it_did(predictor)
    assert "A longer time limit would allow more" in what_it_did(predictor)
    assert np.mean(predictor.predict(rest[::20]) == truth[::20]) > 0.8


@pytest.mark.slow
def test_a_copy_that_dies_restarts_and_one_that_raises_or_learns_nothing_is_left_out(tmp_path):
    few, labels, _, _ = task(shots=1)
    learners = [
        tiny("dies", fault="SIGKILL", fault_step=2, once=str(tmp_path / "died")),
        tiny("raises", fault="raise", fault_step=2),
        tiny("diverges", fault="diverge", fault_step=1),
    ]
    predictor = tune(tmp_path, learners, few, labels, backend="local")
    assert (tmp_path / "died").exists()
    assert list(predictor._model.members) == ["dies/1"]


@pytest.mark.slow
def test_a_killed_run_resumes_without_training_again(tmp_path, monkeypatch, clock):
    few = write_class_folders(tmp_path / "few", 4, 6)
    learners = [frozen("plain"), tiny("tuned", sleep=0.02, seconds_an_image=0.08)]
    config, out = write_config(tmp_path, learners, max_steps=5), tmp_path / "out"
    command = "tune", few, "--config", config, "--out", out

    def trained():
        state = out / "run" / "state.json"
        saved = json.loads(state.read_text())["learners"].values() if state.exists() else []
        return any(one["last"] and one["last"]["progress"] == 1 for one in saved)

    with subprocess.Popen(handful_command(*command)) as first:
        wait_until(trained)
        first.kill()
    used = events_in(out / "run", "tick")[-1]["second"]
    monkeypatch.setattr("tiny_learners.time", clock)  # Only the first run needs to be slow.
    result = handful_here(*command, "--resume", "--backend=inline")
    assert result.returncode == 0, result.stderr
    model = handful.load_predictor(out, allow=[TINY, learners[0]["kind"]])._model
    assert [model.members[f"tuned/{n}"].rebuild("cpu").steps for n in (1, 2, 3)] == [5] * 3
    assert float(result.stdout.split("after ")[-1].split()[0]) > used
    assert not (out / "run").exists()


def test_the_command_prints_json_and_draws_the_mislabelled_example(tmp_path):
    few = write_class_folders(tmp_path / "few", 3, 12)
    (few / "class0" / "0.png").rename(few / "class1" / "<stray>.png")
    (few / "class2" / "broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    config = write_config(tmp_path, [frozen("plain"), tiny("tuned")], max_steps=2)
    flags = "--config", config, "--backend=inline", "--json", "--report", tmp_path / "page.html"
    result = handful_here("tune", few, "--out", tmp_path / "out", *flags)
    estimate = json.loads(result.stdout)
    assert estimate["accuracy"] - estimate["ci95"] < 35 / 36 < estimate["accuracy"] + 0.01
    assert estimate["recall"] == {"class0": 1, "class1": 12 / 13, "class2": 1}
    assert [(one["path"], one["answer"]) for one in estimate["suspects"]] == [
        (str(few / "class1" / "<stray>.png"), "class0")
    ]
    page = (tmp_path / "page.html").read_text()
    assert page.count("data:image/jpeg") == 1
    assert "&lt;stray&gt;" in page
    assert all(words in result.stderr for words in ("broken.png", "Used 36 of 37", "of the mix"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["few/class0", "--out=out"], "two classes or more"),
        (["few", "--out=few"], "is not a predictor"),
        (["few", "--out=out", "--resume"], "no unfinished run"),
        (["few", "--out=out", "--unlabelled", "nowhere"], "nowhere"),
        (["few", "--out=out", "--model=few"], "not a saved model"),
        (["few", "--out=out", "--report=few/class0/0.png"], "not one of our reports"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(tmp_path, flags, message):
    write_class_folders(tmp_path / "few", 2, 2)
    result = handful_here("tune", *flags, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["few"]
