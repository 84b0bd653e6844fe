"""Array types, and small array functions that several storeys share."""

from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB images, [n, height, width, 3]."""
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Tensors = dict[str, NDArray[Any]]

# Keeps a confident mistake from outvoting everyone, and logarithms finite.
LOG_FLOOR = -30.0


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    total = np.exp(shifted).sum(axis=-1, keepdims=True)
    return np.asarray(np.maximum(shifted - np.log(total), LOG_FLOOR))


def unit_rows(features: Floats) -> Floats:
    lengths = np.linalg.norm(features, axis=-1, keepdims=True)
    return np.asarray(features / np.maximum(lengths, 1e-12))


def one_hot(labels: Integers, ways: int) -> Floats:
    return np.eye(ways)[labels]


def gram_of(features: Floats, precision: type[np.floating[Any]] = np.float64) -> Floats:
    """The rows' inner products. Centring subtracts nearly equal numbers, hence the default."""
    wide = features.astype(precision, copy=False)
    return wide @ wide.T


def submatrices(matrix: Floats, rows: Integers, columns: Integers) -> Floats:
    """[E, R, C] entries of a matrix, at [E, R] rows and [E, C] columns."""
    return matrix[rows[:, :, None], columns[:, None, :]]


def diagonals(matrices: Floats) -> Floats:
    """[E, n, n] matrices' diagonals, as columns [E, n, 1]."""
    return matrices.diagonal(axis1=1, axis2=2)[:, :, None]


def pack_tensors(tensors: Tensors) -> bytes:
    # safetensors writes an array's memory as it lies, whatever its strides say.
    return safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in tensors.items()})
