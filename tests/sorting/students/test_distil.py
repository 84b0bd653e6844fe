"""A predictor's answers on a pile teach a student, which is an ordinary predictor."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import handful
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.students.distillation import Distillation
from support import class_images, handful_here, tiny, write_class_folders, write_config

CLASSES = 4
NEW = np.concatenate([class_images(label, 130, noise=60)[-30:] for label in range(CLASSES)])


def frozen(name, **settings):
    return tiny(name, **settings) | {"kind": "tiny_learners:FrozenTiny"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model_folder):
    here = tmp_path_factory.mktemp("distil")
    write_class_folders(here / "few", CLASSES, images=5)
    (here / "pile").mkdir()
    for label in range(CLASSES):
        for number, pixels in enumerate(class_images(label, 65, noise=60)[5:]):
            Image.fromarray(pixels).save(here / "pile" / f"{label}-{number}.png")
    (here / "pile" / "broken.png").write_text("no picture")
    model = handful.load(model_folder, allow="tiny_learners:Tiny")
    model.fit(here / "few").save(here / "teacher")
    return here


@pytest.fixture
def teacher(folder):
    return handful.load_predictor(folder / "teacher", allow="tiny_learners:Tiny")


def distil(teacher, images, folder, learners, **options):
    config = write_config(folder, learners)
    return handful.distil(teacher, images, config=config, backend="inline", max_steps=3, **options)


def test_the_nearest_student_is_saved_with_an_honest_agreement(folder, teacher, tmp_path):
    learners = [frozen("red", channels=[0]), frozen("all"), tiny("noisy", noise=300)]
    flags = "--config", write_config(tmp_path, learners), "--max-steps=3", "--out", tmp_path / "out"
    command = "distil", "teacher", "pile", "--allow=tiny_learners:Tiny"
    result = handful_here(*command, *flags, cwd=folder)
    assert "The student, all, learnt from 240 of" in result.stdout, result.stderr
    student = handful.load_predictor(tmp_path / "out", allow="tiny_learners:FrozenTiny")
    low, high = student.distillation.interval
    wanted = teacher.teach(folder / "pile").predict(iter(NEW))
    assert low <= np.mean(student.predict(NEW) == wanted) <= high + 0.02
    assert (student.mode, sorted(student.examples)) == ("independent", sorted(teacher.examples))
    assert teacher.distillation is None
    assert "take the place of" in handful_here(*command, "--out=teacher", cwd=folder).stderr


def test_a_student_that_only_remembers_gets_no_credit(folder, teacher, tmp_path):
    learner = tiny("parrot", noise=3000) | {"kind": "tiny_learners:Memoriser"}
    student = distil(teacher, folder / "pile", tmp_path, [learner])
    assert student.distillation.agreement < 0.6


def test_a_teachers_mistake_is_no_evidence_for_its_student(folder, model_folder, tmp_path):
    """With labels that mean nothing, a teacher still knows its own examples."""
    images = np.concatenate([class_images(label, 10, noise=60) for label in range(CLASSES)])
    labels = np.arange(len(images)) % 2
    model = handful.load(model_folder, allow="tiny_learners:Tiny")
    teacher = model.fit(images, labels, mode="independent")
    student = distil(teacher, [folder / "pile", *images], tmp_path, [frozen("all")])
    assert np.mean(teacher.predict(images + 1) == labels) > 0.8
    logits = student._support.pile.lesson.logits
    honest, logits[1:] = student.estimate().accuracy, logits[0]
    leaky = handful.Predictor(Answerer(student._model, student._support)).estimate().accuracy
    assert honest < min(0.65, leaky - 0.1)


def test_a_student_outlives_its_examples_files_and_follows_edits(
    folder, model_folder, tmp_path, caplog
):
    shutil.copytree(folder / "few", tmp_path / "few")
    teacher = handful.load(model_folder, allow="tiny_learners:Tiny").fit(tmp_path / "few")
    shutil.rmtree(tmp_path / "few")
    student = distil(teacher, folder / "pile", tmp_path, [frozen("all")])
    assert "20 of the 20 examples are not where they were" in caplog.text
    assert np.isnan(student.estimate().accuracy)
    before = student.predict(NEW)
    assert np.mean(before == teacher.predict(NEW)) > 0.8
    swap = {"class0": "class1", "class1": "class0"}
    assert student.rename(swap).predict(NEW).tolist() == [swap.get(own, own) for own in before]
    assert "class3" not in student.remove(classes=["class3"]).predict(NEW)
    student.add({"new": class_images(9, 5, noise=25)})
    assert "did not know the new class" in caplog.text
    assert set(student.predict(class_images(9, 12, noise=25)[5:])) == {"new"}


def test_a_small_pile_and_a_normal_class_are_refused(folder, teacher, encoder_folder, tmp_path):
    with pytest.raises(handful.HandfulError, match=r"at least 40 different images .* has 30"):
        distil(teacher, [*NEW[:30], *NEW[:30]], tmp_path, [frozen("all")])
    good = handful.load(encoder=encoder_folder).fit({"good": class_images(0, 12)}, look="whole")
    with pytest.raises(handful.HandfulError, match="flags whatever is unlike good"):
        distil(good, folder / "pile", tmp_path, [frozen("all")])


@pytest.mark.slow
def test_a_students_export_has_half_its_weights_size(folder, teacher, encoder_folder, tmp_path):
    settings = {"encoder": str(encoder_folder), "resolution": 64, "precision": "fp32"}
    learner = {
        "name": "small",
        "kind": "pretrained",
        "settings": settings | {"trainable_stages": 0},
    }
    student = distil(teacher, folder / "pile", tmp_path, [learner])
    student.export(path := tmp_path / "student.onnx")
    onnx.checker.check_model(path)
    probabilities, _ = onnxruntime.InferenceSession(path).run(None, {"pixels": NEW})
    np.testing.assert_allclose(probabilities, student.predict_proba(NEW), atol=0.01)
    assert path.stat().st_size < 0.9e6 * student.distillation.megabytes


def test_the_worst_class_is_named_only_if_it_did_worse_than_the_whole():
    def told(kept):
        return str(Distillation("net", 200, 25, 0.84, (0.65, 0.94), ("puma", kept, 5), 6.0, 34.0))

    assert "least on puma: 3 of 5" in told(3)
    assert "puma" not in told(5)
