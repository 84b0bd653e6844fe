"""Settles how `tune` looks at images, before it trains, in a share of its time."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from handful.core.choices import Look
from handful.core.errors import HandfulError
from handful.methods.validation.folds import FoldedTask
from handful.model.config.hyperparameters import Config
from handful.model.instant import frozen_model, frozen_settings
from handful.model.model import MetaModel
from handful.sorting.images.items import Item
from handful.sorting.images.reading import sizes_of
from handful.sorting.predictor.close_look import FALSE_ALARMS, check_false_alarms
from handful.sorting.predictor.looking import Looked, are_frames, differ, fitted, look_for
from handful.sorting.predictor.support import Support
from handful.training.runs.budget import Budget
from handful.training.tuning import Given
from handful_data.images.reading import spread_of

_MOST_FOR_SHAPE = 100  # Examples. Where only their shapes may count, more are not worth the time.

log = logging.getLogger(__name__)


def first_look(
    config: Config,
    origin: MetaModel | None,
    examples: Sequence[Item],
    labels: Sequence[Any],
    look: Look,
    budget: Budget,
) -> Looked | None:
    """The instant predictor, if it sees more than squares."""
    look = look_for(examples, look)
    is_needed, deadline = look == "close" or len(set(labels)) == 1, budget.looking_end()
    if not is_needed:
        if look == "whole" or origin or not frozen_settings(config) or deadline is None:
            return None
        sizes = sizes_of(spread_of(examples))
        are_few = len(examples) <= _MOST_FOR_SHAPE
        if not (sizes and (are_frames(sizes) or (are_few and differ(sizes)))):
            return None
    if len(set(labels)) == 1:
        check_false_alarms(FALSE_ALARMS, list(labels), labels[0])
    model = origin or untrained_model(config)
    start = Support.none(None, examples, examples[0].decoding)
    try:
        found = fitted(model, start, examples, labels, look, deadline or budget.end)
    except TimeoutError:
        text = "There is no time to look closely at the examples. Raise the time limit"
        if is_needed:
            raise HandfulError(f"{text}.") from None
        log.warning("%s, or use predict.", text)
        return None
    return None if all(own.view.is_square for own in found.model.members.values()) else found


def untrained_model(config: Config) -> MetaModel:
    if not (frozen := frozen_settings(config)):
        raise HandfulError("Looking closely needs a pretrained learner that is frozen.")
    return frozen_model(frozen)


def given_by(found: Looked, task: FoldedTask) -> Given:
    """Its members that are no squares, with their features of the task's examples."""
    members = {name: own for name, own in found.model.members.items() if not own.view.is_square}
    row_of = {key: row for row, key in enumerate(found.support.keys)}
    rows = np.array([row_of[key] for key in task.digests[: len(task.labels)]])
    priors = [prior for prior in found.model.alone.priors if prior.part.member in members]
    return Given(members, priors, {name: found.support.features[name][rows] for name in members})
