"""Calls a submission as each edition's own programs do, written from the protocol alone.

    python organisers_host.py EDITION PHASE SUBMISSION MODEL_DIR

It shares no code with our ingestion program, and checks what comes back with assertions.
"""

import gc
import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

edition, phase, submission, model_dir = sys.argv[1:]
SIDE = 16
gc.set_threshold(100_000)  # As in quick_start, which `python -S` ignores.


def images_of(class_id):
    random = np.random.default_rng(class_id)
    blocks = random.normal(128, 35, (4, 4, 3)) + random.normal(0, 20, (20, 4, 4, 3))
    return (blocks.clip(0, 255).round() / 255).repeat(4, 1).repeat(4, 2).astype(np.float32)


def draw(random, classes, ways, shots, queries):
    """Class ids, then support images and labels, then query images and labels."""
    chosen = random.permutation(classes)[:ways]
    images = np.stack([random.permutation(images_of(c))[: shots + queries] for c in chosen])
    labels = np.arange(ways)
    support = np.concatenate(images[:, :shots]), labels.repeat(shots)
    return chosen, *support, np.concatenate(images[:, shots:]), labels.repeat(queries)


def shuffled(random, *arrays):
    order = random.permutation(len(arrays[0]))
    return [array[order] for array in arrays]


def check(scores, labels):
    assert isinstance(scores, np.ndarray)
    assert scores.shape == (len(labels), labels.max() + 1)
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    assert np.mean(scores.round(6).argmax(axis=1) == labels) > 0.8


def check_origin(model, folder):
    origin = Path(sys.modules[model.MyLearner.__module__].__file__).resolve()
    assert origin.is_relative_to(Path(folder).resolve()), origin


def tf_train():
    import tensorflow as tf

    sys.path.append(submission)
    import model

    def episodes(classes):
        def generate():
            random = np.random.default_rng()
            while True:
                ids, support, labels, queries, answers = draw(random, classes, 5, 1, 19)
                yield (
                    (2 * support - 1, labels, ids[labels], 2 * queries - 1, answers, ids[answers]),
                    0,
                )

        part = tf.TensorSpec([None, SIDE, SIDE, 3]), *[tf.TensorSpec([None], tf.int32)] * 2
        signature = part * 2, tf.TensorSpec([], tf.int32)
        return tf.data.Dataset.from_generator(generate, output_signature=signature)

    check_origin(model, submission)
    train, arguments = episodes(range(5)), {}
    if phase == "train-batches":
        pixels = 2 * np.concatenate([images_of(c) for c in range(5)]) - 1
        examples = tf.data.Dataset.from_tensor_slices((pixels, np.arange(100, dtype="int32") // 20))
        train = examples.shuffle(100).batch(32).repeat().map(lambda *batch: (batch, 0))
        arguments = {"nbr_classes": 5}
    generator = SimpleNamespace(
        meta_train_pipeline=train, meta_valid_pipeline=episodes(range(5, 10))
    )
    learner = model.MyMetaLearner(**arguments).meta_fit(generator)
    if edition == "2021":
        learner.save(model_dir)
    shutil.copytree(submission, Path(model_dir, "code_dir"))
    if edition == "2020":
        learner.save(model_dir)


def tf_test():
    import tensorflow as tf

    sys.path.append(str(Path(model_dir, "code_dir")))
    import model

    check_origin(model, model_dir)
    learner, random = model.MyLearner(), np.random.default_rng(0)
    shape = (5, 1, 19) if edition == "2020" else (5, 5, 15)
    for _ in range(3):
        _, support, labels, queries, answers = draw(random, range(50, 60), *shape)
        queries, answers = shuffled(random, queries, answers)
        learner.load(model_dir)
        predictor = learner.fit(
            tf.data.Dataset.from_tensors((2 * support - 1, labels.astype("int32")))
        )
        check(predictor.predict(tf.data.Dataset.from_tensors((2 * queries - 1,))), answers)


def torch_run():
    import torch

    sys.modules["tensorflow"] = None  # This edition's image has none.
    sys.path.insert(1, submission)
    import model

    def tensors(random, images, labels, originals):
        images, labels = shuffled(random, images, labels)
        return (
            torch.tensor(images).permute(0, 3, 1, 2),
            torch.tensor(labels),
            torch.tensor(originals[labels]),
        )

    config = json.loads(Path(submission, "config.json").read_text())["train_config"]
    yielded, logged = [], []

    def tasks_from(datasets):
        def generate(count):
            random = np.random.default_rng(93)
            for _ in range(count):
                dataset = random.choice(datasets)
                ways = random.integers(config["min_N"], min(config["max_N"], 5) + 1)
                shots = random.integers(config["min_k"], config["max_k"] + 1)
                classes = range(100 * dataset, 100 * dataset + 5)
                ids, *sets = draw(random, classes, ways, shots, config["query_images_per_class"])
                task = SimpleNamespace(
                    num_ways=int(ways),
                    num_shots=int(shots),
                    support_set=tensors(random, *sets[:2], ids % 100),
                    query_set=tensors(random, *sets[2:], ids % 100),
                    original_class_idx=ids % 100,
                    dataset=f"set{dataset}",
                )
                yielded.append(task)
                yield task

        return generate

    def log(data, predictions, loss=None, meta_train=True):
        assert any(data is task for task in yielded)
        check(predictions, data.query_set[1].numpy())
        logged.append(meta_train)

    pixels = torch.tensor(np.concatenate([images_of(c) for c in range(5)])).permute(0, 3, 1, 2)
    examples = torch.utils.data.TensorDataset(pixels, torch.arange(100) // 20)
    loader = torch.utils.data.DataLoader(examples, 16, shuffle=True, num_workers=2)
    endless = (batch for _ in range(10**6) for batch in loader)
    generators = {
        "one-dataset": (tasks_from([0]), None),
        "two-datasets": (tasks_from([0, 1]), None),
        "validation": (tasks_from([0]), tasks_from([1])),
        "batches": (lambda count: (next(endless) for _ in range(count)), None),
    }
    check_origin(model, submission)
    meta_learner = model.MyMetaLearner(None, 5, SimpleNamespace(log=log))
    meta_learner.meta_fit(*generators[phase]).save(model_dir)
    assert set(logged) == {"one-dataset": {True}, "batches": set()}.get(phase, {False})

    random = np.random.default_rng(0)
    for ways, shots in [(2, 1), (20, 3), (7, 10)]:
        ids, support, labels, queries, answers = draw(random, range(500, 520), ways, shots, 10)
        queries, answers, _ = tensors(random, queries, answers, ids)
        learner = model.MyLearner()
        learner.load(model_dir)
        predictor = learner.fit((*tensors(random, support, labels, ids), ways, shots))
        check(predictor.predict(queries), answers.numpy())


if edition == "2022":
    torch_run()
elif phase == "test":
    tf_test()
else:
    tf_train()
