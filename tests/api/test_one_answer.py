"""A task gets the same probabilities whichever way it is asked.

In `joint` mode, episodes keep their own heads, while a pile teaches a predictor.
"""

import numpy as np
import pytest

import handful
from handful.core.choices import MODES
from handful.hosts.metadl import MyPredictor
from handful.model.classifier import Classifier
from handful.model.storage import load_model
from handful.sorting.learning.episodes import answer_tasks
from handful_data.datasets import read_dataset
from handful_data.images.reading import resize_smooth
from handful_data.sampler import TaskSampler, TaskShape
from handful_data.splits import ClassSet

ALLOW = ["tiny_learners:Tiny"]


@pytest.mark.parametrize("mode", MODES)
def test_evaluate_the_predictor_and_a_host_give_the_same_probabilities(dataset, model_folder, mode):
    model, public = load_model(model_folder, ALLOW), handful.load(model_folder, allow=ALLOW)
    data, shape = read_dataset(dataset), TaskShape((2, 4), (1, 4), 5)
    sampler = TaskSampler("test", [ClassSet(data, list(data.classes))], shape, 16, resize_smooth)
    tasks = list(sampler.take(30, 0))
    for task, (_, evaluated) in zip(tasks, answer_tasks(model, tasks, mode), strict=True):
        support = task.support_images, task.support_labels
        predicted = public.fit(*support, mode=mode).predict_proba(task.query_images)
        as_a_host_sends = task.query_images.transpose(0, 3, 1, 2) / 255
        hosted = MyPredictor(Classifier.of_task(model, *support, mode)).predict(as_a_host_sends)
        # As logarithms, since on easy tasks any calibration gives probabilities near 0 and 1.
        for others in [hosted] if mode == "joint" else [predicted, hosted]:
            np.testing.assert_allclose(np.log(others), np.log(evaluated), atol=1e-4)
