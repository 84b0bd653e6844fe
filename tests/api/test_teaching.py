"""A pile teaches a predictor once, and each image is then answered by itself."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from tqdm import tqdm

import handful
from handful.methods.heads.teaching import taught_map
from handful.model.storage import load_model
from support import class_images, handful_here

ALLOW = ["tiny_learners:Tiny"]
CLASSES = range(600, 606)


@pytest.fixture(scope="module")
def model(model_folder):
    return handful.load(model_folder, allow=ALLOW)


def draw(count, noise=80):
    """Three examples of each class, and a pile with its labels."""
    images = np.stack([class_images(class_id, 3 + count, noise) for class_id in CLASSES])
    return dict(enumerate(images[:, :3])), np.concatenate(images[:, 3:]), np.arange(6).repeat(count)


def write(folder, images, names):
    folder.mkdir()
    for image, name in zip(images, names, strict=True):
        Image.fromarray(image).save(folder / f"{name:04}.bmp")
    return folder


@pytest.mark.slow
def test_reversing_or_renaming_a_pile_of_thousands_changes_no_answer(model, tmp_path):
    examples, pile, _ = draw(400)  # More than the 2,000 that teach.
    predictor, names = model.fit(examples, mode="joint"), np.arange(len(pile))
    answers = predictor.predict_proba(write(tmp_path / "pile", pile, names))
    for name in names:  # Their order by name is now the reverse.
        (tmp_path / "pile" / f"{name:04}.bmp").rename(tmp_path / "pile" / f"x{9999 - name}.bmp")
    again = predictor.predict_proba(tmp_path / "pile")[::-1]
    np.testing.assert_array_equal(again.argmax(axis=1), answers.argmax(axis=1))
    np.testing.assert_allclose(again, answers, atol=1e-5)


def test_it_helps_on_new_images_too_and_is_not_sure_of_what_it_told_itself(model):
    examples, pile, truth = draw(100)
    alone, taught = model.fit(examples, mode="independent"), model.fit(examples).teach(pile[::2])
    before, after = (np.mean(one.predict(pile[1::2]) == truth[1::2]) for one in (alone, taught))
    assert after > before + 0.03
    rows = taught.predict_proba(pile[::2])
    assert rows.max(axis=1).mean() < np.mean(rows.argmax(axis=1) == truth[::2]) + 0.05


def test_joint_mode_is_teaching_by_the_images_that_are_asked_about(model):
    examples, pile, _ = draw(20)
    joint, taught = model.fit(examples, mode="joint"), model.fit(examples).teach(pile)
    expected = taught.predict_proba(pile)
    np.testing.assert_allclose(joint.predict_proba(pile), expected)
    np.testing.assert_allclose(joint.predict_proba(tqdm(iter(pile), disable=True)), expected)
    np.testing.assert_allclose([p.probabilities for p in joint.review(pile).predictions], expected)
    few = model.fit(examples).predict_proba(pile[:9])
    np.testing.assert_allclose(joint.predict_proba(pile[:9]), few)


def test_by_default_a_pile_teaches_unless_it_is_a_stream(model):
    examples, pile, _ = draw(20)
    default, joint, alone = (model.fit(examples, mode=x) for x in ("auto", "joint", "independent"))
    assert model.fit(examples).mode == "auto"
    for images in (pile, iter(pile)):
        np.testing.assert_allclose(default.predict_proba(images), joint.predict_proba(pile))
    streamed = [one.probabilities for one in default.explain(iter(pile))]
    np.testing.assert_allclose(streamed, alone.predict_proba(pile))


def test_by_default_a_pile_that_misleads_is_dropped(model, monkeypatch):
    def backwards(gram, labels, allowed):
        return taught_map(gram, labels[..., ::-1], allowed)

    monkeypatch.setattr("handful.methods.ensemble.fitted.taught_map", backwards)
    examples, pile, truth = draw(20, noise=30)
    right = [np.mean(model.fit(examples, mode=x).predict(pile) == truth) for x in ("joint", "auto")]
    assert right[0] < 0.2 < 0.8 < right[1]


def test_copies_that_differ_by_a_grey_level_count_once(model):
    examples, pile, _ = draw(20)
    plain = model.fit(examples).predict_proba(pile)
    more = examples | {0: np.concatenate([examples[0], examples[0] ^ 1, examples[0][:, :, ::-1]])}
    assert len(model.fit(more)._support.rows_in_use) == 18
    thrice = model.fit(examples).predict_proba([*pile, *(pile ^ 1), *(pile ^ 2)])
    np.testing.assert_allclose(thrice[: len(pile)], plain, atol=0.1)


def test_copies_examples_and_unreadable_files_teach_nothing(model, tmp_path, monkeypatch):
    monkeypatch.setattr("handful.sorting.predictor.answerer.MOST_FITTED", 60)
    examples, pile, _ = draw(20)
    for number in range(50):
        (tmp_path / f"{number}.png").write_text(f"no picture {number}")
    more = [*pile, *pile[:40], *examples[0], tmp_path]
    plain, cluttered = (model.fit(examples).teach(own).predict_proba(pile) for own in (pile, more))
    np.testing.assert_allclose(cluttered, plain)


def test_the_command_saves_what_the_pile_has_taught(model_folder, tmp_path):
    examples, pile, _ = draw(10)
    (tmp_path / "few").mkdir()
    for label, images in examples.items():
        write(tmp_path / "few" / str(label), images, range(3))
    write(tmp_path / "pile", pile, range(len(pile)))

    def rows(*arguments):
        result = handful_here("predict", *arguments, "--allow", *ALLOW, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return list(csv.reader(io.StringIO(result.stdout)))[1:]

    fitting = "--support=few", f"--model={model_folder}"
    taught = rows("pile", *fitting, "--mode=joint", "--save=saved")
    assert (
        rows("pile", "--predictor=saved") == taught != rows("pile", *fitting, "--mode=independent")
    )
    assert rows("pile/0007.bmp", "--predictor=saved") == [taught[7]]


def test_examples_of_no_class_are_learnt_as_unknown(model, tmp_path):
    examples, pile, truth = draw(8, noise=20)
    write(tmp_path / "few", np.concatenate([examples[0], examples[1], examples[2]]), range(9))
    cells = ["a,"] * 3 + ["b,"] * 3 + [",none"] * 3
    rows = (f"few/{number:04}.bmp,{cell}" for number, cell in enumerate(cells))
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,set_aside", *rows, "gone,,none"]))
    model.fit(tmp_path / "labels.csv").save(tmp_path / "saved")
    predictor = handful.load_predictor(tmp_path / "saved", allow=ALLOW)
    folder = write(tmp_path / "pile", pile[truth < 3], range(24))
    assert list(predictor.predict(folder)) == list(np.repeat(["a", "b", "unknown"], 8))
    assert set(predictor.predict(pile[truth == 2], unknown="?")) == {"?"}
    predictor.review(folder, unknown="unknown", min_familiarity=1e-9).sort_into(tmp_path / "out")
    assert len(list(tmp_path.glob("out/_unknown/*"))) == 8
    flags = "--predictor=saved", "--out=answers.csv", "--allow", *ALLOW
    assert handful_here("predict", "pile", *flags, cwd=tmp_path).returncode == 0
    assert list(model.fit(tmp_path / "answers.csv").classes_) == ["a", "b"]


def test_a_class_that_is_named_unknown_stays_a_class(model, tmp_path, caplog):
    write(tmp_path / "few", draw(1)[1][:3], range(3))
    rows = "path,label,set_aside", "few/0000.bmp,a,", "few/0001.bmp,unknown,", "few/0002.bmp,,none"
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    predictor = model.fit(tmp_path / "labels.csv")
    assert (len(predictor.examples), "are left out" in caplog.text) == (2, True)
    predictor.review(tmp_path / "few" / "0001.bmp").sort_into(tmp_path / "out")
    assert (tmp_path / "out" / "unknown" / "0001.bmp").exists()


def test_a_hosts_model_is_taught_and_keeps_its_other_mode(model_folder, tmp_path):
    whole, (examples, pile, _) = load_model(model_folder, ALLOW), draw(10)
    narrow = replace(whole.winners["joint"], members=("red",), state={"weights": np.ones(1)})
    hosted = handful.Model(
        replace(whole, winners={"joint": narrow, "balanced": whole.winners["balanced"]})
    )
    hosted.fit(examples, mode="joint").teach(pile).save(tmp_path)
    balanced = handful.load_predictor(tmp_path, mode="balanced", allow=ALLOW).predict_proba(pile)
    np.testing.assert_allclose(balanced, hosted.fit(examples, mode="balanced").predict_proba(pile))
