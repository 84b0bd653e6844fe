"""`tune` for a finder: it trains the second look on crops around the held-out peaks."""

import hashlib
import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Integers, Pixels
from handful.core.errors import HandfulError
from handful.methods.ensemble.image_sets import Features
from handful.methods.patches.centres import FEWEST_FRAMES, STRIPS
from handful.methods.patches.peaks import Trial, right_among
from handful.methods.validation.folds import NEVER, FoldedTask, taking_turns
from handful.model.model import MetaModel
from handful.sorting.boxes.box import Boxed
from handful.sorting.finding.detector import Detector
from handful.sorting.finding.fitting import Fitted, fit_detector, lens_for
from handful.sorting.finding.second_look import SecondLook, crops_at, strength_for
from handful.sorting.finding.storage import save_detector
from handful.training.runs.budget import Budget
from handful.training.tuning import tune_model
from handful_data.images.rasters import Decoding
from .first_look import untrained_model
from .options import Run

_MOST_CROPS, _FEWEST_A_KIND = 600, 24

log = logging.getLogger(__name__)


class _Crop(NamedTuple):
    """One example for the second look."""

    kind: int
    """As `SecondLook.labels`."""
    frame: int
    peak: int
    """Its place among its class's peaks in that frame."""
    turns: int


def run_tune_finder(
    run: Run, frames: Sequence[Boxed], decoding: Decoding, origin: MetaModel | None
) -> tuple[Detector, Budget]:
    trainer, origins = run.trainer_from("finder", origin)
    facts = [(own.item.identified().digest, own.boxes) for own in frames]
    identity = {
        "data": hashlib.sha256(repr(facts).encode()).hexdigest(),
        "model": origin and [member.sha256 for member in origin.members.values()],
    }
    with run.open(trainer, identity, "finder") as (budget, folder, attempt):
        lens = lens_for(origin or untrained_model(trainer.config), frames, decoding)
        try:
            fitted = fit_detector(lens, frames, trainer.verbose, budget.looking_end() or budget.end)
        except TimeoutError:
            text = "There is no time to read the marked frames. Raise the time limit."
            raise HandfulError(text) from None
        detector = fitted.detector
        if crops := _chosen(fitted):
            task, how = _task(fitted, crops), ((trainer.seed, attempt), budget, folder)
            trained = tune_model(trainer, origins, task, _images(fitted, crops), *how)
            detector = _with_second_look(fitted, crops, task.folds, *trained)
        else:
            log.warning(
                "No class has both right and wrong finds in held-out frames, so there is nothing "
                "to train: this is what find gives."
            )
        if run.out:
            save_detector(detector, run.out, folder.writer.at_hand if folder else None)
    return detector, budget


def _chosen(fitted: Fitted) -> list[_Crop]:
    """Each class's highest right and wrong peaks, and turned ones to make the two as many."""
    most, crops = max(2, _MOST_CROPS // (2 * len(fitted.held_out))), list[_Crop]()
    for label, frames in enumerate(fitted.held_out):
        ranked = sorted(
            (-height, _Crop(2 * label + int(is_right), frame, peak, 0))
            for frame, own in enumerate(frames)
            for peak, (height, is_right) in enumerate(
                zip(own.heights, right_among(own, fitted.marks[frame], label), strict=True)
            )
        )
        wrong, right = ([own for _, own in ranked if own.kind % 2 == kind] for kind in (0, 1))
        count = min(most, max(_FEWEST_A_KIND, len(right)))
        for own in (wrong, right) if wrong and right else ():
            crops += itertools.islice(_turned(own), count)
    return [crops[at] for at in taking_turns(np.array([x.kind for x in crops]))] if crops else []


def _turned(crops: Sequence[_Crop]) -> Iterator[_Crop]:
    return (own._replace(turns=turns) for turns in range(8) for own in crops)


def _task(fitted: Fitted, crops: Sequence[_Crop]) -> FoldedTask:
    """A frame's crops of one class are held out together, or of very few frames, a strip's."""

    def source(crop: _Crop) -> tuple[int, int, int]:
        across = fitted.held_out[crop.kind // 2][crop.frame].centres[:, 1]
        strip = int((across < across[crop.peak]).sum()) * STRIPS // len(across)
        return crop.kind // 2, crop.frame, strip * (len(fitted.items) < FEWEST_FRAMES)

    kinds, labels = np.unique([own.kind for own in crops], return_inverse=True)
    related = np.unique(list(map(source, crops)), axis=0, return_inverse=True)[1].ravel()
    names = [fitted.items[own.frame].name for own in crops]
    return replace(FoldedTask.dealt(names, kinds.tolist(), labels, related), required=len(crops))


def _images(fitted: Fitted, crops: Sequence[_Crop]) -> Pixels:
    detector, images = fitted.detector, dict[_Crop, Pixels]()
    for frame, own in itertools.groupby(sorted(crops, key=lambda x: x.frame), lambda x: x.frame):
        if (pixels := (read := detector.lens.read(fitted.items[frame])).pixels) is None:
            raise HandfulError(str(read.error))
        for crop in own:
            centre = fitted.held_out[crop.kind // 2][frame].centres[[crop.peak]]
            size, patch = detector.sizes[crop.kind // 2], detector.lens.member.view.patch
            (image,) = crops_at(pixels, centre, size, patch)
            images[crop] = np.rot90(image[:, ::-1] if crop.turns % 2 else image, crop.turns // 2)
    return np.stack([images[crop] for crop in crops])


def _with_second_look(
    fitted: Fitted, crops: Sequence[_Crop], folds: Integers, model: MetaModel, features: Features
) -> Detector:
    """Its thresholds stay, and are judged again on the heights that the second look gives."""
    count = len(next(iter(features.values())))  # Time may have run out before the last crop.
    labels, folds = np.array([own.kind for own in crops[:count]]), folds[:count]
    tested = set(labels[folds != NEVER].tolist())
    strengths = [
        strength_for(own.marks) * ({2 * label, 2 * label + 1} <= tested)
        for label, own in enumerate(fitted.detector.thresholds)
    ]
    second, thresholds = SecondLook(model, features, labels, folds, np.array(strengths)), []
    for label, frames in enumerate(fitted.held_out):
        factors = [np.ones(len(own.heights)) for own in frames]
        for crop, factor in zip(crops, second.held_out(label), strict=False):
            if crop.kind // 2 == label and not crop.turns:
                factors[crop.frame][crop.peak] = factor
        peaks = [own.rescored(by) for own, by in zip(frames, factors, strict=True)]
        least = fitted.detector.thresholds[label].least
        thresholds.append(Trial.of(peaks, fitted.marks, label).threshold(least))
    return replace(fitted.detector, thresholds=thresholds, second_look=second)
