"""Writes one of each stored format into a folder, with what it must go on answering.

For a new format version, copy the last folder's `stored_learner.py` and `hyperparameters.json5`
into a new one, and run `PYTHONPATH=tests/helpers python tests/stored/make.py tests/stored/N`.
Folders that are already there stand for what users have stored, and are never made again.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import transformers

import handful
from frames import scene
from handful.core.choices import MODES
from handful.methods.ensemble.combiner import ENSEMBLES
from handful.model.config.hyperparameters import read_config
from handful.model.storage import save_model
from handful.sorting.images.labels import NO_CLASS
from support import (
    events_in,
    handful_command,
    meta_fit,
    unseen_task,
    wait_until,
    write_class_folders,
    write_config,
)

PLAN, KIND = "hyperparameters.json5", "stored_learner:Corners"
SUPPORT, NUMBERS, QUERIES, _ = unseen_task(ways=3, shots=2, queries=2)
LABELS = np.array(["cat", "=1+1", "é"])[NUMBERS]


def models(out):
    pair = [{"name": str(n), "kind": KIND, "settings": {"channel": n}} for n in (0, 2)]
    few = {"images": 200, "episodes": 4, "checks": 1}
    for kind in ENSEMBLES:
        modes = MODES if kind == "joined" else MODES[:1]
        options = {"backend": "inline", "modes": modes, "stackers": [kind], "validation": few}
        model = meta_fit(Path(), pair, max_steps=20, **options)
        assert model.winners["independent"].kind == kind
        save_model(model, out / "models" / kind)
        loaded = handful.load(out / "models" / kind, allow=KIND)
        for mode in modes:
            yield f"{kind}/{mode}", loaded.fit(SUPPORT, LABELS, mode=mode).predict_proba(QUERIES)


def small_encoder():
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_ratio": 1}
    config = transformers.Dinov2Config(**sizes, image_size=32, patch_size=8, initializer_range=0.2)
    transformers.Dinov2Model(config).save_pretrained("encoder")
    return handful.load(encoder="encoder", precision="fp32")


def predictor(out):
    """With a built-in encoder, so that the names of its weights are held too."""
    fitted = small_encoder().fit(SUPPORT, LABELS)
    fitted.save(out / "predictor")
    fitted.export(out / "export.onnx")
    return fitted.predict_proba(QUERIES)


def inspector(out):
    """With a close look, a normal class and one fault."""
    fitted = small_encoder().fit(SUPPORT[:4], ["good"] * 4)
    fitted.add(SUPPORT[4:], ["bad"] * 2).save(out / "inspector")
    answers = [own.novelty for own in fitted.explain(QUERIES, min_familiarity=0.25)]
    (out / "inspector.json").write_text(json.dumps(answers))


def marked(out):
    """A predictor whose examples have marks, and a finder with a second look."""
    boxes = {f"image {place}": [(2, 2, 6, 6)] for place in (0, 1)}
    fitted = small_encoder().fit(SUPPORT, LABELS, boxes=boxes, mode="independent")
    fitted.save(out / "marked")
    for seed in range(3):
        scene(seed)[0].save(f"{seed}.png")
    settings = {"encoder": "encoder", "resolution": 32, "precision": "fp32", "trainable_stages": 0}
    plan = write_config(Path(), [{"name": "one", "kind": "pretrained", "settings": settings}])
    how = {"config": plan, "backend": "inline", "out": out / "finder"}
    # A thing that is left unmarked gives the second look a wrong find to learn from.
    finder = handful.tune_finder({f"{seed}.png": scene(seed)[1][:4] for seed in range(3)}, **how)
    assert finder._detector.second_look
    scene(9)[0].save(out / "frame.png")
    finds = [astuple(box) for box in next(finder.find(out / "frame.png")).boxes]
    answers = {"finds": finds, "probabilities": fitted.predict_proba(QUERIES).tolist()}
    (out / "marked.json").write_text(json.dumps(answers))


def taught_predictor(out):
    """With examples of no class, and a pile that has taught it."""
    labels = [NO_CLASS if label == "cat" else label for label in LABELS.tolist()]
    fitted = handful.load(out / "models" / "joined", allow=KIND).fit(SUPPORT, labels)
    fitted.teach(unseen_task(ways=3, shots=4, queries=8)[2]).save(out / "taught")
    return fitted.predict_proba(QUERIES)


def tuned_predictor(out):
    """With fine-tuned copies, folds and a pile."""
    options = {"config": PLAN, "max_steps": 3, "backend": "inline", "out": out / "tuned"}
    return handful.tune(SUPPORT, LABELS, unlabelled=QUERIES[:3], **options).predict_proba(QUERIES)


def student(out):
    """With its teacher's answers, and a member that merges blank patches."""
    small_encoder()
    settings = {"encoder": "encoder", "resolution": 32, "precision": "fp32", "trainable_stages": 0}
    learner = {"name": "one", "kind": "pretrained", "settings": settings | {"merge_blanks": True}}
    teacher = handful.load(out / "models" / "joined", allow=KIND).fit(SUPPORT, LABELS)
    how = {"config": write_config(Path(), [learner]), "backend": "inline", "out": out / "student"}
    taught = handful.distil(teacher, [*SUPPORT, *unseen_task(3, 2, 18)[2]], **how)
    (out / "student.json").write_text(json.dumps(taught.predict_proba(QUERIES).tolist()))


def unfinished_tune(out):
    shutil.copy(out / "data.zip", "data.zip")  # The run keeps its examples' paths.
    command = handful_command("tune", "data.zip", "--config", PLAN, "--out", "tuning")
    with subprocess.Popen(command) as tune:
        wait_until(Path("tuning/run/state.json").exists)
        tune.kill()
    shutil.copytree("tuning", out / "tuning")


def unfinished_fit(out):
    shutil.make_archive(str(out / "data"), "zip", write_class_folders(Path("few"), 15, 4))
    command = handful_command("fit", out / "data.zip", "--config", PLAN, "--out", "unfinished")
    with subprocess.Popen(command) as fit:
        wait_until(lambda: any(e["step"] >= 12 for e in events_in(Path("unfinished/run"), "score")))
        fit.kill()
    shutil.copytree("unfinished", out / "unfinished")


def scored_run(out):
    write_class_folders(Path("blocks"), 25, 40)
    flags = "--protocol=2022", "--data=blocks", f"--config={PLAN}", "--episodes=2", "--out=run"
    subprocess.run(handful_command("run", *flags), check=True)
    shutil.copytree("run", out / "run")


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in (PLAN, "stored_learner.py"):
            shutil.copy(out / name, name)
        expected = {"plan": read_config(PLAN).describe(), "labels": LABELS.tolist()}
        expected["models"] = {name: answers.tolist() for name, answers in models(out)}
        expected["predictor"] = predictor(out).tolist()
        expected["taught"] = taught_predictor(out).tolist()
        expected["tuned"] = tuned_predictor(out).tolist()
        inspector(out)
        marked(out)
        student(out)
        unfinished_fit(out)
        unfinished_tune(out)
        scored_run(out)
    np.savez_compressed(out / "images.npz", support=SUPPORT, queries=QUERIES)
    (out / "expected.json").write_text(json.dumps(expected))
