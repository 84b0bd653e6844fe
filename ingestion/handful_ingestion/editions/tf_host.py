"""The life cycle of 2020 and 2021, inside the submission's process."""

import shutil
import sys
from collections.abc import Callable
from typing import Any

from .gin_settings import parse_gin, read_stream_settings
from .messages import MetaTest, MetaTrain, UnlabelledTask
from .submission import announce_budget, base_sets, checked_learner, import_model
from .tf_pipelines import DataGenerator, query_dataset, support_dataset

_NOT_CODE = shutil.ignore_patterns("__pycache__", ".git", ".venv")


def meta_train(phase: MetaTrain) -> None:
    model = import_model(phase.submission, len(sys.path))
    settings = read_stream_settings(phase.submission, phase.protocol)
    train, valid = base_sets(phase)
    generator = DataGenerator(train, valid, settings, phase.seed)
    arguments = {}
    if phase.protocol.name == "2021" and settings.mode == "batch":
        arguments["nbr_classes"] = sum(len(classes.names) for classes in train)
    announce_budget(phase)
    learner = checked_learner(model.MyMetaLearner(**arguments).meta_fit(generator))
    if phase.protocol.name == "2021":
        learner.save(str(phase.model_dir))
    shutil.copytree(phase.submission, phase.model_dir / "code_dir", ignore=_NOT_CODE)
    if phase.protocol.name == "2020":
        learner.save(str(phase.model_dir))


def load(phase: MetaTest) -> Callable[[UnlabelledTask], Any]:
    code = phase.model_dir / "code_dir"
    model = import_model(code, len(sys.path))
    parse_gin(code / "model.gin")
    learner = model.MyLearner()

    def solve(task: UnlabelledTask) -> Any:
        learner.load(str(phase.model_dir))
        predictor = learner.fit(support_dataset(task.support_images, task.support_labels))
        return predictor.predict(query_dataset(task.query_images))

    return solve
