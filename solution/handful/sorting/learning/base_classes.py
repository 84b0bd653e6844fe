"""Splits datasets' classes for `fit`, and streams episodes from them."""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from handful.core.episodes import Episode, Source, Stream
from handful.core.errors import HandfulError
from handful.sorting.images.reading import SIDES
from handful_data.datasets import Dataset
from handful_data.errors import UnreadableImageError
from handful_data.images.rasters import Decoding
from handful_data.images.reading import resize_smooth
from handful_data.sampler import TaskSampler, TaskShape
from handful_data.splits import ClassSet, split_classes
from handful_data.terminal import printable_logger

_WAYS = 5
_TRAIN_WAYS = 16
_TRAIN_IMAGES_A_CLASS = 6
_VALID_IMAGES_A_CLASS = 20
_MOST_VALID_SHOTS = 4
_SAMPLED_FILES = 32
_FEWEST_CLASSES = 4
_FEW_IMAGES = 10
_TUNE = "To recognise these very classes, use `handful tune`."

log = printable_logger(__name__)


def datasets_fingerprint(datasets: Sequence[Dataset]) -> str:
    """Every file's name and class, and a sample of their contents: all would take too long."""
    digest = hashlib.sha256()
    for dataset in datasets:
        digest.update(repr((list(dataset.classes.items()), dataset.declared_splits)).encode())
        files = [name for held in dataset.classes.values() for name in held]
        for name in files[:: max(1, len(files) // _SAMPLED_FILES)]:
            with suppress(OSError), dataset.files.open(name) as file:
                digest.update(file.read())
        if dataset.asked != Decoding():
            digest.update(repr(dataset.asked).encode())
    return digest.hexdigest()


def image_side(sets: Sequence[ClassSet]) -> int:
    """The size that keeps the images' detail, up to what encoders use."""
    sides = []
    for classes in sets:
        for name in classes.names[:10]:
            with suppress(UnreadableImageError):  # It is reported if a task draws it.
                first = classes.dataset.classes[name][0]
                sides.append(max(classes.dataset.image(first, SIDES[1]).size))
    return min(max([SIDES[0], *sides]), SIDES[1])


def base_classes(
    datasets: Sequence[Dataset], seed: int
) -> tuple[Callable[[int], Source], list[Mapping[str, Sequence[str]]]]:
    """The source of episodes for each attempt at a run, and each dataset's class split."""
    splits = [_split(dataset, seed) for dataset in datasets]
    train, valid = (
        [ClassSet(d, classes[split]) for d, classes in zip(datasets, splits, strict=True)]
        for split in ("train", "valid")
    )
    if not any(classes.names for classes in train):
        raise HandfulError(f"The splits.json of {datasets[0].files.path} lists no train classes.")
    new_domains = sum(bool(classes.names) for classes in train) > 1
    if new_domains:
        # Only a domain that training never saw says how learners will fare on the next one.
        # The smallest is the least loss to training.
        place = min((n for n, c in enumerate(train) if c.names), key=lambda n: len(train[n].names))
        held_out = train.pop(place)
        unseen = ClassSet(held_out.dataset, [*valid.pop(place).names, *held_out.names])
        shape = _fitting_shape("valid", [unseen], _WAYS, _VALID_IMAGES_A_CLASS)
        valid = [unseen, *(classes for classes in valid if _can_serve(classes, *shape))]
        others = ", ".join(classes.dataset.name for classes in valid[1:])
        text = "Validating on %s, which training will not see%s."
        log.info(text, held_out.dataset.name, others and f", and on the valid classes of {others}")
    elif not any(classes.names for classes in valid):
        train, valid = _set_aside(max(train, key=lambda classes: len(classes.names)), seed)
    side = image_side([*train, *valid])

    ways, images = _fitting_shape("train", train, _TRAIN_WAYS, _TRAIN_IMAGES_A_CLASS)
    train_shape = TaskShape.fixed(ways, 1, images - 1)
    ways, images = _fitting_shape("valid", valid, _WAYS, _VALID_IMAGES_A_CLASS)
    shots = min(_MOST_VALID_SHOTS, images // 2)
    valid_shape = TaskShape((ways, ways), (1, shots), images - shots)
    log.info(
        "Training on %d classes, in episodes of %d ways with %d images each. "
        "Validating on %d others, with %d ways and up to %d shots.",
        sum(len(classes.names) for classes in train),
        train_shape.ways[0],
        train_shape.images_a_class,
        sum(len(classes.names) for classes in valid),
        ways,
        shots,
    )
    training = TaskSampler("train", train, train_shape, side, resize_smooth)
    validation = TaskSampler("valid", valid, valid_shape, side, resize_smooth)
    for sampler in (training, validation):
        sampler.warn_of_small_classes()

    def source(attempt: int) -> Source:  # A resumed run should not see the same episodes again.
        # A short run has room for few datasets, so the first, which is held out, must lead.
        leading = len(valid) if new_domains else 0
        streams = _stream(training, (seed, 0, attempt)), _stream(validation, (seed, 1), leading)
        return Source(*streams, new_domains=new_domains)

    return source, splits


def _split(dataset: Dataset, seed: int) -> Mapping[str, Sequence[str]]:
    usable = sorted(name for name, files in dataset.classes.items() if len(files) >= 2)
    if dataset.declared_splits is not None or len(usable) >= 3 * _WAYS:
        if max(map(len, dataset.classes.values())) <= _FEW_IMAGES:
            log.warning("%s has few images a class for meta-training. %s", dataset.name, _TUNE)
        return split_classes(dataset, seed, _WAYS, images_a_class=2)
    if len(usable) < _FEWEST_CLASSES:
        raise HandfulError(
            f"{dataset.files.path} has {len(usable)} classes with two images or more, and fit "
            f"needs {_FEWEST_CLASSES}. {_TUNE}"
        )
    text = "%s has only %d classes, so none is kept for testing. %s"
    log.warning(text, dataset.name, len(usable), _TUNE)
    (train,), (valid,) = _set_aside(ClassSet(dataset, usable), seed)
    return {"train": sorted(train.names), "valid": sorted(valid.names), "test": []}


def _set_aside(classes: ClassSet, seed: int) -> tuple[list[ClassSet], list[ClassSet]]:
    """Train and valid classes, for a dataset that has no valid classes of its own."""
    names = np.random.default_rng(seed).permutation(classes.names).tolist()
    count = max(2, len(names) // 4, min(_WAYS, len(names) // 2))
    return [ClassSet(classes.dataset, names[count:])], [ClassSet(classes.dataset, names[:count])]


def _fitting_shape(split: str, sets: Sequence[ClassSet], ways: int, images: int) -> tuple[int, int]:
    """The ways and images a class, reduced until most classes of every dataset can serve."""
    for classes in [classes for classes in sets if classes.names] or sets:
        sizes = np.array([len(classes.dataset.classes[name]) for name in classes.names])
        sizes = sizes[sizes >= 2]
        if len(sizes) < 2:
            problem = f"{classes.dataset.files.path} needs two {split} classes with two images each"
            is_declared = classes.dataset.declared_splits is not None
            raise HandfulError(f"{problem}{': list more in its splits.json' * is_declared}.")
        images = min(images, int(np.quantile(sizes, 0.25, method="lower")))
        ways = min(ways, int((sizes >= images).sum()))
    return ways, images


def _can_serve(classes: ClassSet, ways: int, images: int) -> bool:
    """Whether it can validate without making every dataset's tasks much smaller."""
    sizes = [len(classes.dataset.classes[name]) for name in classes.names]
    needed = min(images, _FEW_IMAGES)
    return len(sizes) >= ways and int(np.quantile(sizes, 0.25, method="lower")) >= needed


def _stream(sampler: TaskSampler, seed: tuple[int, ...], leading: int = 0) -> Stream:
    """`leading` tasks come first, which go through the datasets in their order."""
    openings = itertools.count()

    def episodes() -> Iterator[Episode]:
        first = sampler.take(leading, seed[0])
        for task in itertools.chain(first, sampler.stream((*seed, next(openings)))):
            sets = task.support_images, task.support_labels, task.query_images, task.query_labels
            yield Episode(*sets, task.class_ids, task.dataset)

    return episodes
