"""Fine-tuning on each test task, under a host."""

import numpy as np
import pytest

from handful.hosts.metadl import MyLearner
from handful.model.storage import save_model
from support import meta_fit, tiny, unseen_task, write_config

pytestmark = pytest.mark.slow


def as_2022(images):
    return np.moveaxis(images, -1, 1) / 255


def test_a_task_time_limit_tunes_each_task_that_has_examples_to_hold_out(tmp_path, monkeypatch):
    log = tmp_path / "log"
    learner = tiny("noisy", noise=1000, growth=0.7, sleep=0.02, log=str(log))
    model = meta_fit(
        tmp_path, [learner], modes=("balanced", "joint"), backend="inline", max_steps=0
    )
    save_model(model, tmp_path / "model")
    monkeypatch.setenv("HANDFUL_CONFIG", str(write_config(tmp_path, [learner], task_time_limit=15)))

    def accuracy(host, shots):
        support, labels, queries, truth = unseen_task(shots=shots)
        answers = host.fit((as_2022(support), labels)).predict(as_2022(queries))
        return np.mean(answers.argmax(axis=1) == truth)

    host = MyLearner()
    host.load(str(tmp_path / "model"))
    assert (accuracy(host, shots=1) < 0.6, log.exists()) == (True, False)
    assert accuracy(host, shots=6) > 0.9 > 0.6 > accuracy(MyLearner(model), shots=6)
