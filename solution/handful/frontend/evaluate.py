"""`handful evaluate`."""

import json
import os
import sys
from argparse import Namespace

from handful_ingestion.images import resize_smooth
from handful_ingestion.layouts import read_datasets
from handful_ingestion.model_folder import read_model_record
from handful_ingestion.sampling import TaskShape
from handful_ingestion.splits import unseen_classes
from handful_ingestion.tasks import Task, TaskSampler
from handful_scoring.metrics import TaskResult, estimate

from ..arrays import Mode
from ..model import Model
from ..storage import load_model
from .sources import image_side


def main(arguments: Namespace) -> None:
    if arguments.allow:
        sys.path.append(os.getcwd())
    datasets = read_datasets(arguments.data)
    model = load_model(arguments.model, arguments.allow)
    trained_on = (read_model_record(arguments.model) | model.history).get("datasets", [])
    sets = [unseen_classes(dataset, trained_on) for dataset in datasets]
    shape = TaskShape(arguments.ways, arguments.shots, arguments.queries)
    sampler = TaskSampler("test", sets, shape, image_side(sets), resize_smooth)
    sampler.warn_of_small_classes()
    tasks = sampler.take(arguments.episodes, arguments.seed)
    results = [solve(model, task, arguments.mode) for task in tasks]
    accuracy = estimate([result.accuracy for result in results])
    normalized = estimate([result.normalized_accuracy for result in results])
    if arguments.json:
        scores = {"accuracy": accuracy.mean, "normalized_accuracy": normalized.mean}
        print(json.dumps(scores | {"ci95": accuracy.ci95, "episodes": accuracy.count}))
    else:
        print(f"Accuracy: {accuracy.mean:.2%} ± {accuracy.ci95:.2%} over {accuracy.count} episodes")
        print(f"Normalized accuracy: {normalized.mean:.2%} ± {normalized.ci95:.2%}")


def solve(model: Model, task: Task, mode: Mode) -> TaskResult:
    predictor = model.fit(task.support_images, task.support_labels, mode)
    predicted = predictor.predict_proba(task.query_images).argmax(axis=1)
    return TaskResult(task.dataset, task.ways, task.shots, task.query_labels, predicted)
