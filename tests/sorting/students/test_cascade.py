"""A student in front of a predictor: what it may keep, and what it must refer."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import handful
from handful.core.arrays import softmax
from handful.sorting.predictor.answers import Answers
from handful.sorting.students import route
from handful.sorting.students.mimic import Mimic
from handful.sorting.students.referral import Referral
from support import class_images, handful_here, write_class_folders

SIZES = 300, 120, 6


@given(st.integers(0, 99), st.integers(3, 40))
def test_a_held_out_guess_is_that_of_a_mimic_that_never_saw_the_image(seed, width):
    random = np.random.default_rng(seed)
    own, teacher = random.normal(size=(20, width)), random.normal(size=(20, 5)).astype(np.float32)
    whole, without = (Mimic(own[first:], {"t": teacher[first:]}) for first in (0, 1))
    without._centre, without._spread = whole._centre, whole._spread
    without._sample = whole._sample[1:]
    without._inverse = np.linalg.inv(np.linalg.inv(whole._inverse)[1:, 1:])
    held_out, guess = whole.held_out(), without.guess(own[:1])
    np.testing.assert_allclose(held_out.features["t"][0], guess.features["t"][0], atol=1e-4)
    assert held_out.strangeness[0] == pytest.approx(guess.strangeness[0], abs=1e-6)


@given(st.integers(0, 99), st.sampled_from([0.8, 0.9, 0.95]))
def test_a_rare_class_and_unfamiliar_images_keep_their_share(seed, agreement):
    random = np.random.default_rng(seed)

    def drawn(count):
        """The student all but overlooks the last class."""
        classes, familiarity = random.choice(3, count, p=[0.8, 0.17, 0.03]), random.random(count)
        logits = np.eye(3)[classes] * [4, 4, 1.5] + random.normal(0, 0.7, (count, 3)) - [0, 0, 1]
        student = Answers(softmax(logits), familiarity + random.normal(0, 0.05, count))
        return Answers(np.eye(3)[classes], familiarity), student, random.random(count)

    referral = Referral.keeping(agreement, *drawn(20_000), 0.1)
    teacher, student, strangeness = drawn(20_000)
    refers = referral.refers(student, strangeness)
    keeps = refers | (student.classes == teacher.classes)
    assert (student.classes == 2)[teacher.classes == 2].mean() < 0.7
    assert min(keeps[teacher.classes == own].mean() for own in range(3)) > agreement - 0.06
    assert refers[teacher.familiarity < 0.1].mean() > agreement - 0.04
    assert refers.mean() < 0.6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An uneven pile, with a broken file, and a few images of no class."""
    here = tmp_path_factory.mktemp("cascade")
    write_class_folders(here / "few", classes=3, images=5)
    (here / "pile").mkdir()
    for label, size in (*enumerate(SIZES), (77, 4)):
        for number, pixels in enumerate(class_images(label, 5 + size, noise=25)[5:]):
            pixels = pixels if label < 3 else 255 * (pixels > 128).astype(np.uint8)
            Image.fromarray(pixels).save(here / "pile" / f"{label}-{number}.png")
    (here / "pile" / "0-9.png").write_bytes(b"cut short")
    return here


def test_a_cascade_answers_much_by_its_student_and_as_the_predictor_would(
    folder, encoder_folder, monkeypatch
):
    command = "predict", "pile", "--support=few", "--encoder", encoder_folder, "--mode=independent"
    small = handful_here(*command, "--cascade", cwd=folder)
    assert "with fewer than 1,000 images" in small.stderr
    monkeypatch.setattr(route, "_FEWEST_SAMPLED", 120)
    result = handful_here(*command, "--cascade", cwd=folder)
    assert "held-out images it left" in result.stderr
    assert result.stderr.count("Cannot read") == 1
    plain, ours = (list(csv.DictReader(io.StringIO(own.stdout))) for own in (small, result))
    assert [row["path"] for row in ours] == [row["path"] for row in plain]
    pairs = list(zip(ours, plain, strict=True))
    assert np.mean([a["label"] == b["label"] for a, b in pairs]) > route.AGREEMENT
    assert np.mean([row["answered_by"] == "student" for row in ours]) > 0.25
    for a, b in pairs:
        if a["answered_by"] == "predictor":
            assert float(a["confidence"]) == pytest.approx(float(b["confidence"]), abs=0.02)
        if "/77-" in a["path"]:
            assert a["answered_by"] == "predictor"
        if "/2-" in a["path"]:
            assert a["label"] == b["label"]


def test_a_review_in_python_takes_a_cascade_but_not_beside_a_normal_class(
    folder, encoder_folder, monkeypatch, caplog
):
    monkeypatch.setattr(route, "_FEWEST_SAMPLED", 120)
    model, pile = handful.load(encoder=encoder_folder), folder / "pile"
    review = model.fit(folder / "few").review(pile, agreement=0.95)
    assert any(answer.by_student for answer in review.predictions)
    assert review.counts["class0"].share == pytest.approx(SIZES[0] / sum(SIZES), abs=0.05)
    good = model.fit({"good": class_images(0, 12)}, look="whole")
    assert not any(own.by_student for own in good.explain(class_images(0), cascade=True))
    assert "a student would miss small things" in caplog.text
    with pytest.raises(handful.HandfulError, match="between 0 and 1"):
        good.predict(pile, agreement=90)
