"""What can be trusted.

Whether what the defaults say of a pile is so.
"""

import io
import logging
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import handful
from common import Figures, Options, tabulate
from handful.sorting.images.items import Item, file_item
from handful_data.datasets import read_dataset
from own_draws import DATASETS, Draw, draw, read_classes
from piles import ALL, KINDS, draw_pile

_PRECISION, _BINS = 0.95, 10
_COPIES = 50


def modes(path: Path, seeds: list[int]) -> Figures:
    """Calibration and precision are of all the draws' answers together."""
    for kind in KINDS:
        confidence, is_right, accepted = [], [], []
        for seed in seeds:
            own = draw_pile(path, seed, kind)
            for mode in ("independent", "joint"):
                answers = handful.load().fit(own.examples, own.labels, mode=mode).predict(own.pile)
                yield f"Accuracy, `{mode}`, {kind}", own.accuracy(answers)
            review = handful.load().fit(own.examples, own.labels).review(own.pile)
            yield f"Accuracy, default, {kind}", 100 * _right(review, own).mean()
            yield f"% accepted, {kind}", 100 * review.accepted.mean()
            yield f"Error of counts, no audit, {kind}", _error(_shares(review), own)
            confidence += (one.confidence for one in review.predictions)
            is_right += list(_right(review, own))
            accepted += list(review.accepted)
        bins = np.minimum(np.multiply(confidence, _BINS).astype(int), _BINS - 1)
        gaps = np.bincount(bins, np.subtract(confidence, is_right))
        yield f"Calibration error, {kind}", 100 * np.abs(gaps).sum() / len(bins)
        if any(accepted):
            yield f"% right of accepted, {kind}", 100 * np.mean(is_right, where=accepted)


def audits(path: Path, seeds: list[int]) -> Figures:
    for kind in KINDS:
        for seed in seeds:
            own = draw_pile(path, seed, kind)
            review, _ = _audited(own, 100, seed)
            unseen = np.array([not one.is_example for one in review.predictions])
            right = _right(review, own)[review.accepted & unseen]
            yield "Audit of 100: % of the rest accepted", 100 * len(right) / max(1, unseen.sum())
            yield (
                "Audit of 100: % of draws 95% right",
                100.0 * (right.sum() >= _PRECISION * len(right)),
            )
            review, alone = _audited(own, 60, seed)
            yield from _intervals(review, own, kind)
            plain = Counter(one.label for one in review.predictions)
            before = Counter(
                handful.load().fit(own.examples, own.labels).predict(own.pile).tolist()
            )
            yield "Audit of 60: error of counting labels before it", _error(before, own)
            yield "Audit of 60: error of counts", _error(_shares(review), own)
            yield "Audit of 60: error of counting labels after it", _error(plain, own)
            yield "Audit of 60: error of the audit alone", _error(alone, own)


def copies(path: Path, seeds: list[int]) -> Figures:
    for seed in seeds:
        own = draw_pile(path, seed, "even")
        predictor = handful.load().fit(own.examples, own.labels)
        yield "Accuracy, no copies", own.accuracy(predictor.predict(own.pile))
        pile = [*own.pile, *own.pile, *map(_saved_again, own.pile)]
        yield (
            "Accuracy, the pile three times",
            own.accuracy(predictor.predict(pile)[: len(own.pile)]),
        )
        random, label = np.random.default_rng(seed), own.labels[seed % len(own.labels)]
        few = [image for image, its in zip(own.examples, own.labels, strict=True) if its == label]
        more = [_augmented(few[n % len(few)], random) for n in range(_COPIES)]
        predictor = handful.load().fit([*own.examples, *more], [*own.labels, *[label] * _COPIES])
        yield f"Accuracy, {_COPIES} copies of one class", own.accuracy(predictor.predict(own.pile))


def strangers(path: Path, seeds: list[int]) -> Figures:
    """A third of the classes have no examples."""
    right = []
    for seed in seeds if path.stem in DATASETS else ():
        own = draw(read_classes(path), seed, "polluted")
        review = handful.load().fit(own.examples, own.labels).review(own.pile)
        yield "A third of no class: % accepted", 100 * review.accepted.mean()
        right += list(_right(review, own)[review.accepted])
    if right:
        yield "A third of no class: % right of accepted", 100 * np.mean(right)


def rare(path: Path, seeds: list[int]) -> Figures:
    """50 good tiles and 3 faulty ones as examples, and a pile of which a fifth is faulty."""
    dataset = read_dataset(path)
    good, *faults = sorted(dataset.classes.values(), key=len, reverse=True)
    for seed in seeds if path.stem == "tiles" else ():
        random = np.random.default_rng(seed)
        good_ones, faulty = (
            [file_item(dataset.files, str(name)) for name in random.permutation(sorted(names))]
            for names in (good, [name for names in faults for name in names])
        )
        size = min(40, (len(good_ones) - 50) // 4)
        pile = good_ones[50 : 50 + 4 * size] + faulty[3 : 3 + size]
        labels, truth = ["good"] * 50 + ["faulty"] * 3, ["good"] * 4 * size + ["faulty"] * size
        own = Draw(good_ones[:50] + faulty[:3], labels, pile, truth)
        review = handful.load().fit(own.examples, own.labels).review(own.pile)
        passed = review.accepted[-size:] & ~_right(review, own)[-size:]
        yield "Rare class: % of faults accepted as good", 100 * passed.mean()
        yield (
            "Rare class: % of draws with a warning",
            100.0 * ("faulty" in " ".join(review.estimate.warnings)),
        )
        low, high = _audited(own, 60, seed)[0].counts["faulty"].interval
        yield "Rare class: % of audits whose interval holds", 100.0 * (low <= 0.2 <= high)


def _audited(own: Draw, size: int, seed: int) -> tuple[handful.Review, Counter]:
    """The review after an audit, and each class's weight in the audit alone."""
    predictor = handful.load().fit(own.examples, own.labels)
    places = {image.name: place for place, image in enumerate(own.pile)}
    drawn = [places[one.image] for one in predictor.suggest(own.pile, audit=size, seed=seed)]
    predictor.add([own.pile[at] for at in drawn], [own.truth[at] for at in drawn])
    review, alone = predictor.review(own.pile, accept=_PRECISION), Counter()
    audit = review._verdict._audit
    for truth, weight in zip(predictor.classes_[audit.truth], audit.whole_weights, strict=True):
        alone[truth] += weight
    return review, alone


def _intervals(review: handful.Review, own: Draw, kind: str) -> Figures:
    true, unseen = Counter(own.truth), [not one.is_example for one in review.predictions]
    for label, (low, high) in ((label, x.interval) for label, x in review.counts.items()):
        holds = low - 1e-9 <= true[label] / len(own.pile) <= high + 1e-9
        yield f"Audit of 60: % of counts' intervals that hold, {kind}", 100.0 * holds
    if any(unseen):
        low, high = review.estimate.interval
        holds = low <= _right(review, own)[unseen].mean() <= high + 1e-9
        yield f"Audit of 60: % of accuracy's intervals that hold, {kind}", 100.0 * holds


def _right(review: handful.Review, own: Draw) -> np.ndarray:
    return np.array([one.label for one in review.predictions]) == own.truth


def _shares(review: handful.Review) -> Counter:
    return Counter({label: count.share for label, count in review.counts.items()})


def _error(sizes: Counter, own: Draw) -> float:
    """The percentage of the pile that is counted under the wrong class."""
    true = Counter(own.truth)
    return 50 * sum(abs(sizes[c] / sizes.total() - true[c] / true.total()) for c in {*true, *sizes})


def _saved_again(item: Item) -> Image.Image:
    item.open().save(file := io.BytesIO(), "JPEG", quality=80)
    return Image.open(file)


def _augmented(item: Item, random: np.random.Generator) -> Image.Image:
    image = item.open()
    image = ImageOps.mirror(image) if random.random() < 0.5 else image
    image = image.rotate(random.uniform(-20, 20), Image.Resampling.BILINEAR)
    margins = random.uniform(0, 0.1, 4) * np.tile(image.size, 2)
    box = *margins[:2], *(image.size - margins[2:])
    return image.resize(image.size, Image.Resampling.BILINEAR, box)


PARTS = {part.__name__: part for part in (modes, audits, copies, strangers, rare)}


def print_tables(options: Options, parts: list[str]) -> None:
    handful.set_cache(options.keep / "features")
    logging.disable(logging.WARNING)

    def of(dataset: str) -> Figures:
        print(f"{dataset}...", file=sys.stderr, flush=True)
        for part in parts:
            yield from PARTS[part](options.zip(dataset), options.seeds or list(range(5)))

    tabulate(options.datasets or ALL, of, verbose=False)
