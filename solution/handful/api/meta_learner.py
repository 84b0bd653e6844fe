"""The public `MetaLearner`, which `handful fit` also runs."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from handful.core.errors import HandfulError
from handful.sorting.images.decoding import Page, PixelRange, decoding_from
from handful.sorting.images.items import as_handful_error
from handful.sorting.learning.jobs import run_fit
from handful.sorting.learning.options import Options, Run
from handful.sorting.predictor.loading import AnyPath
from handful_data.datasets import DatasetPath
from .model import Model


@dataclass(frozen=True)
class MetaLearner(Options):
    """Trains several learners on base classes within a time limit, and keeps the best ensemble.

    Attributes:
        time_limit: Seconds from the start of `meta_fit` to its result. None takes the preset's.
        preset: The name of a built-in hyperparameter file, such as "fast". None is "default".
        config: The path of a hyperparameter file, instead of a preset.
        seed: Decides the class split, the episodes and the initial weights.
        backend: Where learners run: "local" processes, "inline" in this one, or on "ray".
        address: The Ray cluster to join, as HOST:PORT.
        max_steps: The most episodes for each learner, which makes a run repeat exactly.
        latency_limit: The most milliseconds that the model may take to embed an image.
        verbose: Whether to show progress on standard error.
    """

    def meta_fit(
        self,
        data: AnyPath | Sequence[AnyPath],
        *,
        out: AnyPath | None = None,
        resume: bool = False,
        pixel_range: PixelRange | None = None,
        page: Page | None = None,
    ) -> Model:
        """Train on base classes, and return the `Model`.

        Args:
            data: The path of a dataset (a folder, zip or label table), or a list of them.
            out: A folder in which the model is saved within the time limit, and the run is kept.
            resume: Go on with the unfinished run in `out`.
            pixel_range, page: How to read deep images and stacks, as for `Model.fit`.

        Raises:
            HandfulError: An option or the data is wrong, pretrained weights cannot be had, or
                no learner was scored in time.
        """
        places, decoding = dataset_paths(data), decoding_from(pixel_range, page)
        run = Run(self, Path(out) if out else None, resume, time.monotonic())
        with as_handful_error():
            return Model(run_fit(run, places, decoding)[0])


def dataset_paths(data: AnyPath | Sequence[AnyPath]) -> list[DatasetPath]:
    paths = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise HandfulError("Meta-training takes the path of a dataset, or a list of them.")
    return list(map(DatasetPath.of, paths))
