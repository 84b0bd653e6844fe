"""Decides, as labels come, how the pile is to be looked at: as `predict` would with them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from handful.core.choices import Look
from handful.core.errors import HandfulError
from handful.model.novelty import examples_needed
from handful.sorting.features.cache import cache_file
from handful.sorting.images.items import Item, decoded_as
from handful.sorting.images.reading import sizes_of
from handful.sorting.labelling.project.catalogue import Catalogue
from handful.sorting.labelling.project.labels import Labels
from handful.sorting.labelling.project.notices import Notices
from handful.sorting.predictor import looking
from handful.sorting.predictor.close_look import FALSE_ALARMS, FEWEST_FRAMES
from handful.sorting.predictor.support import choose_examples, with_examples
from handful_data.images.reading import spread_of
from .embedded import EmbeddedPile

_MOST_EXAMPLES = 300


class Lookout:
    """It thinks again each time that the labels have doubled, or their marks have changed.

    A close look then stays.

    `normal` is a class that the command was given alone.
    """

    def __init__(
        self, catalogue: Catalogue, labels: Labels, notices: Notices, look: Look, normal: str | None
    ) -> None:
        self._catalogue, self._labels, self._notices = catalogue, labels, notices
        self._look, self._normal = look, normal
        self._revision, self._tried = -1, 0
        self._marked: set[tuple[Item, str]] = set()
        self._offered: dict[EmbeddedPile, EmbeddedPile] = {}
        """The last new pile, by the one whose place it is to take."""

    def is_inspection(self, sizes: Counter[str]) -> bool:
        """Whether classes of these `sizes` are a normal one alone, and not merely the first."""
        if len(sizes) != 1 or sizes.total() < examples_needed(FALSE_ALARMS):
            return False
        (name,) = sizes
        return self._look == "close" or name == self._normal or looking.sounds_normal(name)

    def better_than(self, pile: EmbeddedPile) -> EmbeddedPile | None:
        """A pile that is yet to be filled, if the labels call for another look."""
        if pile.first is None or pile in self._offered:
            return self._offered.get(pile)
        self._offered = {}
        if self._revision == (revision := self._labels.revision):
            return None
        self._revision = revision
        has_boxes = any(own.boxes for own in self._labels.rows.said.values())
        if self._tried >= _MOST_EXAMPLES and not (has_boxes or self._marked):
            return None
        examples = self._labels.examples()
        marked = {own for own in examples if own[0].marks and self._look != "whole"}
        sizes = Counter(label for _, label in examples)
        has_classes = sum(size >= FEWEST_FRAMES for size in sizes.values()) > 1
        is_enough = has_classes or self._has_normal(sizes)
        has_doubled = self._tried < _MOST_EXAMPLES and len(examples) >= 2 * self._tried
        if not (is_enough and (has_doubled or marked != self._marked)):
            return None
        self._tried, self._marked, labels = len(examples), marked, [label for _, label in examples]
        keys = [f"{not item.marks}{item.name}" for item, _ in examples]  # Marked ones come first.
        places = choose_examples(labels, keys, _MOST_EXAMPLES)
        items = list(decoded_as(pile.inherited.decoding, (examples[at][0] for at in places)))
        try:
            found = self._fitted(pile, items, [labels[at] for at in places])
        except HandfulError as error:
            self._notices.add(f"The images cannot be looked at closely. {error}")
            return None
        if found is None:
            return None
        if found.model.members.keys() != pile.model.members.keys():
            self._notices.add(looking.describe(*found, items).replace(" (--min-familiarity)", ""))
        new = EmbeddedPile(found.model, found.support.only([]), self._catalogue, pile.first)
        self._offered = {pile: new}
        return new

    def _has_normal(self, sizes: Counter[str]) -> bool:
        """Whether one class would be normal by itself, and the others are few."""
        return any(self.is_inspection(Counter(dict([own]))) for own in sizes.most_common(1))

    def _fitted(
        self, pile: EmbeddedPile, items: Sequence[Item], labels: Sequence[str]
    ) -> looking.Looked | None:
        if close := pile.inherited.close:  # A larger background is worth reading the cache again.
            if cache_file() is None:
                return None
            start = replace(pile.inherited, close=replace(close, is_fixed=False, marks={}))
            support = with_examples(pile.model, start, items, labels)
            old, new = close.background, support.background
            assert old is not None
            assert new is not None
            is_new = 2 * len(new.frames) >= 3 * len(old.frames) or old.salience or new.salience
            return looking.Looked(pile.model, support) if is_new else None
        assert pile.first is not None
        model, start = pile.first
        look = "close" if self._look == "auto" and self._normal in labels else self._look
        look = looking.look_for(items, look)
        if len(set(labels)) > 1 and look != "close":
            sizes = sizes_of(spread_of(items))
            has_choice = sizes and (looking.are_frames(sizes) or looking.differ(sizes))
            if look == "whole" or not (has_choice and model.alone.priors):
                return None
        found = looking.fitted(model, start, items, labels, look)
        return found if found.model.members.keys() - pile.model.members.keys() else None
