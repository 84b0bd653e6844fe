"""What is kept of a frame's patches, at the same cost for a frame of any size."""

from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from handful.core.arrays import Floats, Tensors, pack_tensors

CLUSTERS = 128
LEVELS = 127


@dataclass(frozen=True, eq=False)
class Coreset:
    """A frame's patches in clusters, around those that are farthest apart (Roth et al. 2022).

    So a wide background takes few clusters, and an odd patch has one of its own.
    """

    codes: NDArray[np.int8]
    """[clusters, layers, width]: the clusters' means, to a byte a number."""
    steps: Floats
    """[clusters, layers, 1]: what multiplies the codes."""
    owners: NDArray[np.uint8]
    """[rows, columns]: the cluster of each patch."""
    pooled: Floats
    """[parts, width]: unit vectors of the whole frame, two for each layer."""

    @property
    def vectors(self) -> Floats:
        """[clusters, layers * width]."""
        return np.asarray(self.codes * self.steps).reshape(len(self.codes), -1)

    @property
    def counts(self) -> Floats:
        """Each cluster's number of patches, which may be zero."""
        return np.bincount(self.owners.ravel(), minlength=len(self.codes)).astype(np.float32)

    def tensors(self) -> Tensors:
        return dict(vars(self))

    def to_bytes(self) -> bytes:
        return pack_tensors(self.tensors())

    @classmethod
    def from_bytes(cls, content: bytes) -> "Coreset":
        return cls(**safetensors.numpy.load(content))
