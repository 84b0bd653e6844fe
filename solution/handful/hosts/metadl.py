"""The classes that a MetaDL host calls. The edition is recognised by what it passes."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from handful.core.allocator import reuse_free_memory
from handful.core.arrays import Floats
from handful.core.deadline import Deadline
from handful.core.episodes import Source
from handful.core.errors import HandfulError
from handful.model.classifier import Classifier
from handful.model.model import MetaModel
from handful.model.storage import MANIFEST, load_model, save_model
from handful.training.meta_learner import MetaTrainer
from handful.training.runs.budget import Budget
from . import tf_streams, torch_streams
from .environment import host_config, host_seed, host_time_limit
from .task_tuning import tuned_for


class MyMetaLearner:
    """Meta-trains on a host's generators. The budget counts from its construction.

    Class counts are accepted, and not needed.
    """

    def __init__(
        self,
        train_classes: int | None = None,
        total_classes: int | None = None,
        logger: Any = None,
        *,
        nbr_classes: int | None = None,
    ) -> None:
        self._logger = logger
        now = Deadline.after(0)
        config = host_config()
        seconds = host_time_limit(config)
        self._budget = Budget(seconds, Deadline(now.at + seconds))
        # `joint` answers any task whose queries turn out not to be balanced.
        self._trainer = MetaTrainer(config, ("balanced", "joint"), host_seed(), must_answer=True)

    def meta_fit(self, generator: Any, valid_generator: Any = None) -> "MyLearner":
        if hasattr(generator, "meta_train_pipeline"):
            source = Source(
                partial(tf_streams.episodes, generator.meta_train_pipeline),
                partial(tf_streams.episodes, generator.meta_valid_pipeline),
            )
        else:
            source = torch_streams.TorchHost(generator, valid_generator, self._logger).source()
        model = self._trainer.meta_fit(source, self._budget)
        return MyLearner(model, self._trainer.config.task_time_limit)


class MyLearner:
    """A meta-trained model, which a host saves, loads and fits to each test task."""

    def __init__(self, model: MetaModel | None = None, task_seconds: float | None = None) -> None:
        self._model, self._task_seconds = model, task_seconds

    def save(self, model_dir: str) -> None:
        save_model(self._ready(), Path(model_dir))

    def load(self, model_dir: str) -> None:
        folder = Path(model_dir).resolve()
        manifest = folder / MANIFEST
        content = manifest.read_bytes() if manifest.is_file() else b""
        self._model, self._task_seconds = _load_once(folder, content)

    def fit(self, support: Any) -> "MyPredictor":
        is_tensors = isinstance(support, tuple | list) and hasattr(support[0], "shape")
        convert = torch_streams.support_set if is_tensors else tf_streams.support_set
        images, labels = convert(support)
        if not is_tensors:
            reuse_free_memory()  # The host may have run `from_generator` since the last task.
        model = self._ready()
        if self._task_seconds:
            model = tuned_for(model, images, labels, self._task_seconds, host_seed())
        return MyPredictor(Classifier.of_task(model, images, labels, "balanced"))

    def _ready(self) -> MetaModel:
        if self._model is None:
            raise HandfulError("This learner is empty: call load first.")
        return self._model


class MyPredictor:
    """Answers the queries of one test task."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier

    def predict(self, queries: Any) -> Floats:
        convert = torch_streams.to_pixels if hasattr(queries, "shape") else tf_streams.query_set
        return self._classifier.predict_proba(convert(queries))


@lru_cache(maxsize=1)
def _load_once(folder: Path, manifest: bytes) -> tuple[MetaModel, float | None]:
    """Hosts load for every task. The manifest names files by content, so it shows any change."""
    config = host_config()
    return load_model(folder, allow=config.kinds), config.task_time_limit
