"""Fits a model to examples, which decide how it is to look at images."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from handful.core.arrays import Floats, log_softmax
from handful.core.choices import Look
from handful.core.deadline import Deadline, in_time
from handful.methods.patches.background import parts_of
from handful.methods.patches.layout import FEWEST_PATCHES, USUAL_PATCHES, Layout
from handful.methods.patches.outline import outline_of
from handful.model.looks import OUTLINE, PATCHES, weighing, with_outline, with_patches
from handful.model.member import USUAL_SIDE
from handful.model.model import MetaModel
from handful.model.novelty import examples_needed
from handful.sorting.features.embedding import coresets_of
from handful.sorting.images.items import Item, decoded_as
from handful.sorting.images.labels import has_no_class
from handful.sorting.images.reading import sizes_of
from handful_data.images.reading import spread_of
from handful_data.tables.label_table import UNKNOWN
from handful_data.text import counted
from .close_look import FALSE_ALARMS, FEWEST_FRAMES, CloseLook, check_false_alarms
from .support import Support, with_examples

_FRAME_SIDE = 1.1 * USUAL_SIDE
_LOPSIDED, _FEW_FAULTS = 3, 10
_NORMAL_NAMES = {"background", "blank", "clean", "empty", "good", "normal", "ok", "pass"}
_MOST_TRIED, _MOST_CLASSES_TRIED = 60, 12
_ENOUGH_TESTED, _FEW_ERRORS = 25, 0.03
_LEAST_GAIN, _MOST_HARM = 0.04, 0.5  # Shares of the held-out loss.
_LEAST_OUTLINE_GAIN = 0.2  # It has so few dimensions that a few examples often fit it by chance.
_LEAST_SPREAD = 0.1  # Of a side's logarithm. Less is how a frame was cut, not what it shows.
_SMALL_LOSS = 0.1  # Differences among smaller ones say little.
_LEAST_CONTRAST = 2.4  # Between that of crops and that of frames, on development draws.


class Looked(NamedTuple):
    """A model and its examples, once it is settled how it looks at images."""

    model: MetaModel
    support: Support


def fitted(
    model: MetaModel,
    start: Support,
    items: Sequence[Item],
    labels: Sequence[Any],
    look: Look,
    deadline: Deadline | None = None,
) -> Looked:
    """One class can only be learnt from patches: under `whole`, from few.

    It raises `TimeoutError` as soon as it is clear that it cannot meet a `deadline`.
    """
    look = look_for(items, look)
    if len({*labels, *start.classes}) != 1 or start.class_names:
        return looked(
            model, with_examples(model, start, items, labels, (), deadline), items, look, deadline
        )
    if len(labels) < FEWEST_FRAMES:
        check_false_alarms(FALSE_ALARMS, list(labels), labels[0])
    model = with_patches(model, FEWEST_PATCHES if look == "whole" else USUAL_PATCHES)
    start = replace(start, close=CloseLook({}, has_normal=True), features={})
    return _weighed(model, with_examples(model, start, items, labels, [PATCHES], deadline))


def look_for(examples: Sequence[Item], look: Look) -> Look:
    """Marks are there to be looked at closely."""
    return "close" if look == "auto" and any(item.marks for item in examples) else look


def looked(
    model: MetaModel,
    support: Support,
    items: Sequence[Item],
    look: Look,
    deadline: Deadline | None = None,
) -> Looked:
    """With the members that the examples show to help. `items` must hold every example."""
    whole = Looked(model, support)
    # A meta-trained model's members were chosen, and weighed, on other evidence.
    is_open = model.alone.priors and not support.class_names
    if look == "whole" or len(set(support.labels)) < 2 or not (is_open or look == "close"):
        return whole
    by_name = {item.name: item for item in decoded_as(support.decoding, items)}
    examples = [by_name[name] for name in support.names]
    if len({item.name for item in items}) < len(items):  # Images in memory may share a name.
        by_key = {item.digest: item for item in decoded_as(support.decoding, items)}
        examples = [by_key.get(*pair) for pair in zip(support.keys, examples, strict=True)]
    sizes = sizes_of(examples)
    if differ(sizes) and is_open:
        features = {OUTLINE: np.stack([outline_of(*size) for size in sizes])}
        shaped = Looked(with_outline(model), _with_features(support, features))
        whole = shaped if _gain(whole, shaped) > _LEAST_OUTLINE_GAIN else whole
    largest, are_large = _lopsided_towards(support), are_frames(sizes)
    is_named = sounds_normal(largest)
    has_few_faults = sum(own != largest for own in support.labels) <= _FEW_FAULTS
    trial = _Trial(whole, examples, deadline)
    if (
        look == "close"
        or (is_named and (are_large or has_few_faults))
        or (are_large and trial.pays())
    ):
        return trial.close(range(len(examples)), has_normal=largest is not None)
    return whole


def sounds_normal(label: Any) -> bool:
    return str(label).casefold() in _NORMAL_NAMES


def differ(sizes: Sequence[tuple[int, int]]) -> bool:
    """Whether by enough that an outline may tell classes apart."""
    return bool(np.log(np.sort(sizes)).std(axis=0).max() > _LEAST_SPREAD)


def are_frames(sizes: Sequence[tuple[int, int]]) -> bool:
    """Whether a square view loses much of images of these sizes."""
    return median(map(max, sizes)) >= _FRAME_SIDE


def describe(model: MetaModel, support: Support, examples: Sequence[Item]) -> str:
    """How it looks at images like these, and what that costs. Empty if there was no choice."""
    if not (sizes := sizes_of(decoded_as(support.decoding, spread_of(examples)))):
        return ""
    text = "Shape and size tell the examples apart, so they count too. " * (
        OUTLINE in model.members
    )
    if not support.close:
        is_choice = are_frames(sizes) and model.alone.priors
        whole = "Looking at each image whole. --look close would see smaller things, but is slower."
        return (text + whole * bool(is_choice)).strip()
    view = model.members[PATCHES].view
    grids = (Layout.of(*size, view.patch, view.patches) for size in sizes)
    patches = round(median(rows.length * columns.length for rows, columns in grids))
    cost = round(patches / FEWEST_PATCHES) + (not support.close.has_normal)
    if view.patches > FEWEST_PATCHES:
        text += f"Looking closely, at about {patches:,} patches an image. "
        text += f"That takes about {cost} times as long as --look whole. " * (cost > 1)
    if support.close.background and (salience := support.close.background.salience):
        text += f"The marks on {counted(len(salience.held_out), 'example')} say what matters. "
    if support.close.has_normal:
        text += (
            f"Whatever is unlike {support.normal} is flagged, and with it about "
            f"{100 * support.close.false_alarms:g}% of {support.normal} (--min-familiarity)."
        )
    return text.strip()


class _Trial:
    """Looks closely at the examples, and at none twice."""

    def __init__(self, whole: Looked, examples: Sequence[Item], deadline: Deadline | None) -> None:
        self._deadline = deadline
        self._whole, self._examples, self._look = whole, examples, CloseLook({})

    @cached_property
    def _model(self) -> MetaModel:
        return with_patches(self._whole.model)

    def pays(self) -> bool:
        """Judged on a few examples of the classes that fare worst, so that it costs little."""
        model, support = self._whole
        truth, losses = _held_out(self._whole)
        if not len(truth):
            return False
        if len(truth) >= _ENOUGH_TESTED and _mean(truth, losses > np.log(2)) <= _FEW_ERRORS:
            return False
        classes = sorted(set(support.labels))
        worst = sorted(set(truth.tolist()), key=lambda own: -losses[truth == own].mean())
        tried = [classes[own] for own in worst[:_MOST_CLASSES_TRIED]]
        tried = tried if len(tried) > 1 else classes[:_MOST_CLASSES_TRIED]
        in_use = sorted(support.rows_in_use, key=support.keys.__getitem__)
        each = _MOST_TRIED // len(tried)
        rows = [r for own in tried for r in [r for r in in_use if support.labels[r] == own][:each]]
        gain = _gain(Looked(model, support.only(rows)), close := self.close(rows))
        # A few examples can seem easy by chance, so it also counts if something small stands out.
        return gain > _LEAST_GAIN or (gain > -_MOST_HARM and _contrast(close) > _LEAST_CONTRAST)

    def close(self, rows: Sequence[int], has_normal: bool = False) -> Looked:
        support, known = self._whole.support.only(rows), self._look.coresets
        new = {
            k: self._examples[r] for k, r in zip(support.keys, rows, strict=True) if k not in known
        }
        coresets = coresets_of(self._model, new.values())
        chunks = in_time(coresets, len(new), self._deadline)
        found = dict(zip(new, itertools.chain.from_iterable(chunks), strict=True))
        pairs = zip(support.keys, (self._examples[row].marks for row in rows), strict=True)
        marks = {key: own for key, own in pairs if own}
        self._look = CloseLook({**known, **found}, has_normal=has_normal, marks=marks)
        return _weighed(self._model, replace(support, close=self._look, pile=None).refitted())


def _weighed(model: MetaModel, support: Support) -> Looked:
    """Beside a normal class the patches answer alone, since whole images add only their cost."""
    assert support.close is not None
    parts, alone = parts_of(next(iter(support.close.coresets.values()))), support.close.has_normal
    model = weighing(model, PATCHES, parts, alone)
    features = {name: support.features[name] for name in model.members}
    return Looked(model, replace(support, features=features, folds={} if alone else support.folds))


def _lopsided_towards(support: Support) -> Any:
    """The class that has so many more examples than any other that it may be the normal one."""
    sizes = Counter(support.label_of.values())
    if not sounds_normal(sizes.most_common(1)[0][0]):
        if any(map(sounds_normal, sizes)):
            return None
        sizes = Counter(support.labels[row] for row in support.rows_in_use)
    (largest, most), (_, second) = sizes.most_common(2)
    is_taken = UNKNOWN in support.classes and not has_no_class(support.labels)
    is_so = most >= max(_LOPSIDED * second, examples_needed(FALSE_ALARMS))
    return largest if is_so and not (support.class_names or is_taken) else None


def _with_features(support: Support, more: dict[str, Floats]) -> Support:
    return replace(support, features={**support.features, **more}, pile=None)


def _held_out(looked: Looked) -> tuple[np.ndarray, Floats]:
    """The class and the loss of each example that can be tested."""
    trials = looked.support.with_pile(None).classifier(looked.model).trials
    truth = trials.labels[0]
    return truth, -log_softmax(trials.logits[0])[np.arange(len(truth)), truth]


def _mean(truth: np.ndarray, values: np.ndarray) -> float:
    """In which every class counts alike."""
    return float(np.mean([values[truth == own].mean() for own in np.unique(truth)]))


def _gain(before: Looked, after: Looked) -> float:
    """The share of the held-out loss that goes."""
    old, new = _held_out(before), _held_out(after)
    if not (len(old[0]) and len(new[0])):
        return 0.0
    return (_mean(*old) - _mean(*new)) / (_mean(*old) + _SMALL_LOSS)


def _contrast(looked: Looked) -> float:
    """That of a typical example, among those that are no background."""
    close, background = looked.support.close, looked.support.background
    assert close is not None
    assert background is not None
    keys = close.coresets.keys() - background.frames.keys() or close.coresets.keys()
    return median(background.contrast(close.coresets[key], key) for key in keys)
