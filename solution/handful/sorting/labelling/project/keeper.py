"""Keeps a small copy of each labelled image, so that its label teaches once its file is gone."""

import hashlib
import io
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from handful.core.errors import HandfulError
from handful.core.files import writing
from handful.model.member import USUAL_SIDE
from handful.sorting.images.items import Item
from handful_data.errors import InputError, UnreadableImageError
from handful_data.images.rasters import Decoding
from handful_data.tables.checksums import STORE, kept_copies, kept_name
from .catalogue import Catalogue
from .labels import Labels
from .notices import Notices

_LARGEST_WHOLE = 200 << 10  # Bytes. A larger file is kept at twice the size that a model sees.


class Keeper:
    """Its methods are slow, and one thread at a time calls them."""

    def __init__(
        self, catalogue: Catalogue, labels: Labels, notices: Notices, decoding: Decoding
    ) -> None:
        self._catalogue, self._labels, self._notices = catalogue, labels, notices
        self._decoding, self._folder = decoding, labels.path.parent
        self._done: set[int] = set()
        self._compared: set[tuple[int, int]] = set()
        self._there = set(kept_copies(self._folder))
        self._has_warned = False

    def waiting(self) -> list[int]:
        """The labelled images that may have no copy yet, the latest first."""
        usable, kept = self._catalogue.usable(), self._catalogue.kept
        said = self._labels.rows.said
        left = (said.keys() & usable) - self._done - kept
        return [i for i in said if i in left and (said[i].mark.taught or said[i].boxes)][::-1]

    def keep(self, images: list[int]) -> None:
        for image in images:
            checksum = self._catalogue.checksum(image)
            try:
                if checksum and checksum not in self._there:
                    self._copy(image, checksum)
            except OSError as error:
                if not self._has_warned and self._folder.is_dir():
                    self._has_warned = True
                    self._notices.add(
                        f"Cannot keep copies of labelled images in {self._folder / STORE}: "
                        f"{error.strerror}. Their labels teach only while their files are there."
                    )
                continue
            self._done.add(image)

    def find_retagged(self, most: int) -> bool:
        """Leave a label with its file if only its metadata has changed. False if more remain."""
        labels = self._labels
        with labels.lock:
            rows = labels.rows
            others = {i: rows.successor_of(i) for i in self._catalogue.kept if i in rows}
        pairs = list(
            {(old, new) for old, new in others.items() if new is not None} - self._compared
        )
        same = [pair for pair in pairs[:most] if self._show_the_same(*pair)]
        self._compared.update(pairs[:most])
        with labels.lock, suppress(HandfulError):
            free = {new: old for old, new in same if old in labels.rows and new not in labels.rows}
            labels.follow({old: new for new, old in free.items()})
        return len(pairs) <= most

    def _copy(self, image: int, checksum: str) -> None:
        item = self._catalogue.items[image]
        content, suffix = self._whole(item), Path(item.name).suffix
        if content is None:
            content, suffix = self._reduced(item), ".jpg"
        if content and self._catalogue.is_intact(image):
            (self._folder / STORE).mkdir(exist_ok=True)
            with writing(self._folder / STORE / kept_name(checksum, item.name, suffix)) as partial:
                partial.write_bytes(content)
            self._there.add(checksum)

    def _show_the_same(self, kept: int, image: int) -> bool:
        copy, item = (self._catalogue.items[own] for own in (kept, image))
        if not (content := self._reduced(item)):
            return False
        is_its_copy = hashlib.sha256(content).hexdigest() == copy.identified().digest
        return is_its_copy or content == self._reduced(copy)

    def _whole(self, item: Item) -> bytes | None:
        assert item.file
        with suppress(OSError, InputError), item.file[0].open(item.file[1]) as file:
            content = file.read(_LARGEST_WHOLE + 1)
            return content if len(content) <= _LARGEST_WHOLE else None
        return None

    def _reduced(self, item: Item) -> bytes:
        """Nothing if it cannot be read."""
        content = io.BytesIO()
        with suppress(UnreadableImageError):
            image = replace(item, decoding=self._decoding).open(USUAL_SIDE).copy()
            image.info.clear()
            image.save(content, "JPEG", quality=92, subsampling=0)
        return content.getvalue()
