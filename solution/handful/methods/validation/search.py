"""A small seeded population search over the unit cube."""

from collections.abc import Callable, Sequence

import numpy as np

from handful.core.arrays import Floats

_GENERATIONS = 3
_FIRST_STEP = 0.25


def search(
    loss: Callable[[Floats], float], dimensions: int, seed: int, starts: Sequence[Floats] = ()
) -> Floats:
    """The best point tried, which is never worse than the centre or any of `starts`."""
    centre = np.full(dimensions, 0.5)
    if dimensions == 0:
        return centre
    random = np.random.default_rng(seed)
    size = 1 + 2 * dimensions
    ranked: list[tuple[float, Floats]] = []
    population = [*starts, centre, *random.random((size, dimensions))]
    for generation in range(_GENERATIONS):
        ranked += [(loss(point), point) for point in population]
        ranked.sort(key=lambda entry: entry[0])
        steps = random.normal(0, _FIRST_STEP / 2**generation, (size, dimensions))
        population = [np.clip(ranked[n % 2][1] + step, 0, 1) for n, step in enumerate(steps)]
    return ranked[0][1]
