"""Stand-ins for the organisers' modules that submissions import."""

import enum
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from handful_data.splits import ClassSet


class Split(enum.Enum):
    """A stand-in for Meta-Dataset's `learning_spec.Split`."""

    TRAIN = 0
    VALID = 1
    TEST = 2


class DatasetSpec:
    """A stand-in for Meta-Dataset's dataset specification. Class ids run train, then valid."""

    def __init__(self, train: Sequence[ClassSet], valid: Sequence[ClassSet]) -> None:
        self.name, self.path = train[0].dataset.name, str(train[0].dataset.files.path)
        classes = [(part.dataset, name) for part in (*train, *valid) for name in part.names]
        self.class_names = {n: name for n, (_, name) in enumerate(classes)}
        self.images_per_class = {n: len(d.classes[name]) for n, (d, name) in enumerate(classes)}
        count = sum(len(part.names) for part in train)
        self._ids = {"TRAIN": range(count), "VALID": range(count, len(classes)), "TEST": range(0)}
        self.classes_per_split = {split: len(self._ids[split.name]) for split in Split}

    def get_classes(self, split: enum.Enum) -> range:
        return self._ids[split.name]


def provide_modules() -> None:
    """Make the stand-ins importable, unless the real package is installed or shipped."""
    # The organisers' base classes only name the methods, so these need none.
    members = {"__init__": lambda *_, **__: None}
    api = {name: type(name, (), members) for name in ("MetaLearner", "Learner", "Predictor")}
    modules: dict[str, dict[str, Any]] = {
        "metadl.api.api": api,
        "cdmetadl.api.api": api,
        "meta_dataset.data.learning_spec": {"Split": Split},
    }
    for path, contents in modules.items():
        parts = path.split(".")
        if find_spec(parts[0]) is not None:
            continue
        for depth in range(1, len(parts) + 1):
            name = ".".join(parts[:depth])
            module = sys.modules[name] = ModuleType(name)
            module.__path__ = []
            if depth > 1:
                setattr(sys.modules[name.rpartition(".")[0]], parts[depth - 1], module)
        vars(sys.modules[path]).update(contents)
