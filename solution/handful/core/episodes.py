"""Episodes, which learners train on, and the streams that supply them."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .arrays import Floats, Integers, Pixels


@dataclass(frozen=True)
class Episode:
    """One few-shot task. A host's plain batch arrives as an episode with no queries.

    Attributes:
        support_images, query_images: RGB pixels, uint8 [n, height, width, 3].
        support_labels, query_labels: Each image's label, from 0 to the number of ways less 1.
        class_ids: For each label, a number that stands for the same class in every episode.
        dataset: The name of its dataset, if the stream tells it.
        id: Its place in its stream.
    """

    support_images: Pixels
    support_labels: Integers
    query_images: Pixels
    query_labels: Integers
    class_ids: Integers
    dataset: str = ""
    id: int = 0

    @classmethod
    def of_batch(cls, images: Pixels, image_classes: Integers) -> "Episode":
        class_ids, labels = np.unique(image_classes, return_inverse=True)
        return cls(images, labels, images[:0], labels[:0], class_ids)

    @property
    def images(self) -> Pixels:
        """Support and query images together."""
        return np.concatenate([self.support_images, self.query_images])

    @property
    def image_classes(self) -> Integers:
        """The class id of each of `images`."""
        return np.take(self.class_ids, np.concatenate([self.support_labels, self.query_labels]))

    @property
    def nbytes(self) -> int:
        return self.support_images.nbytes + self.query_images.nbytes


Stream = Callable[[], Iterable[Episode]]
"""Opens a stream of episodes. One that ends is opened again."""


class Monitor(Protocol):
    """Receives the answers to one episode of its choosing, as training improves them."""

    def episode(self) -> Episode | None:
        """Asked once, after the validation stream has been read."""

    def report(self, probabilities: Floats, loss: float) -> None:
        """How a newly promoted checkpoint answers that episode's queries."""


@dataclass(frozen=True)
class Source:
    """The streams of training and validation episodes, which must not share classes."""

    train: Stream
    valid: Stream
    monitor: Monitor | None = None
    new_domains: bool = False
    """Whether tasks will come from domains that neither stream shows."""


def image_key(image: Pixels) -> bytes:
    """Identifies an image by its content, since streams show the same images again and again."""
    digest = hashlib.sha256(np.ascontiguousarray(image).data)
    digest.update(repr(image.shape).encode())
    return digest.digest()[:16]
