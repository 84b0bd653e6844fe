"""Fine-tunes a meta-trained model on one test task, as `handful tune --model` would."""

import logging
from dataclasses import replace

import numpy as np

from handful.core.arrays import Integers, Pixels
from handful.core.choices import MODES
from handful.core.deadline import Deadline
from handful.core.episodes import image_key
from handful.core.errors import HandfulError
from handful.methods.encoders.hub import needs_download
from handful.methods.validation.folds import NEVER, FoldedTask, taking_turns
from handful.model.config.hyperparameters import preset_path, read_config
from handful.model.model import MetaModel
from handful.training.meta_learner import MetaTrainer
from handful.training.runs.budget import Budget
from handful.training.tuning import starting_from, tune_model

log = logging.getLogger(__name__)


def tuned_for(
    model: MetaModel, images: Pixels, labels: Integers, seconds: float, seed: int
) -> MetaModel:
    """A new model, or `model` itself if nothing can be tuned or no example held out."""
    budget = Budget(seconds, Deadline.after(seconds))
    classes, numbers = np.unique(labels, return_inverse=True)
    order, places = taking_turns(numbers), np.arange(len(labels))
    images, numbers = images[order], numbers[order]
    task = FoldedTask.dealt(list(map(str, order)), classes.tolist(), numbers, places)
    if (task.folds == NEVER).all():
        return model
    config, origins = starting_from(model, read_config(preset_path("tune")))
    # A task is no time for a download, and a platform may have no network.
    specs = [
        s for s in config.learners if s.name in origins or not needs_download(s.settings["encoder"])
    ]
    if all(spec.frozen for spec in specs):
        return model
    config = replace(config, learners=tuple(specs))
    trainer = MetaTrainer(config, MODES, seed, verbose=False, must_answer=True)
    try:
        tuned, features = tune_model(trainer, origins, task, images, (seed,), budget, None)
    except HandfulError as error:
        log.warning("This task is answered without tuning. %s", error)
        return model
    if all(prior.held_out is None for prior in tuned.winner("balanced").priors):
        return model
    embedded = len(next(iter(features.values())))
    tuned.remember(features, list(map(image_key, images[:embedded])))
    return tuned
