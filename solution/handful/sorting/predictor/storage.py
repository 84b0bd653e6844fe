"""The stored form of a predictor."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from handful.core.arrays import Pixels, Tensors
from handful.core.choices import PredictorMode
from handful.core.errors import HandfulError, trying_to
from handful.core.files import locked
from handful.methods.patches.background import Background, Scale
from handful.methods.patches.coreset import Coreset
from handful.methods.patches.salience import Place, Salience
from handful.methods.validation.folds import TUNING_FOLDS
from handful.model.class_names import ClassNames
from handful.model.manifests import FolderContents, naming_damage, read_json, read_tensors
from handful.model.model import MetaModel
from handful.model.storage import check_destination, dump_model, parse_model
from handful.sorting.images.duplicates import thumbnails_of
from handful.sorting.images.labels import NO_CLASS, NoClass, check_classes
from handful.sorting.images.reading import SIDES
from handful_data.images.rasters import Decoding
from .close_look import CloseLook
from .support import Lesson, PileSample, Support, blank_thumbnails

MANIFEST, _FORM = "predictor.json", "handful-predictor"
_Key = Annotated[str, Field(pattern="^([0-9a-f]{2})+$")]


class _Examples(BaseModel, defer_build=True):
    """The fields of `Support` that the manifest holds as they are."""

    side: int = Field(ge=SIDES[0], le=SIDES[1])
    names: list[str]
    labels: list[str | bool | int | float | None]
    """None for an example of no class."""
    keys: list[_Key]
    groups: list[str | None]
    folds: dict[_Key, int]
    drawn: dict[_Key, str]


class _Lesson(BaseModel, defer_build=True):
    classes: list[str | bool | int | float | None]
    logits: str


class _Pile(BaseModel, defer_build=True):
    features: str
    keys: list[_Key]
    by_soft_labels: bool
    ruled_out: dict[_Key, list[str]] = {}
    lesson: _Lesson | None = None


class _Close(BaseModel, defer_build=True):
    coresets: str
    scales: str
    background: list[_Key] = Field(min_length=1)
    groups: dict[_Key, str]
    has_normal: bool
    false_alarms: float = Field(gt=0, lt=1)
    marks: dict[_Key, list[Place]] = {}
    salience: str | None = None


class SavedDecoding(BaseModel, defer_build=True):
    """The fields of `Decoding` that a manifest holds."""

    ranges: list[tuple[FiniteFloat, FiniteFloat]]
    page: Annotated[int, Field(ge=1)] | Literal["max"] | None
    by_brightest: bool


def check_predictor_folder(folder: Path) -> None:
    check_destination(folder, "predictor")


def holding(folder: Path, kind: str = "predictor") -> AbstractContextManager[None]:
    """Lock a folder that a predictor, or a finder, is to be saved to."""
    check_destination(folder, kind)
    folder.mkdir(parents=True, exist_ok=True)
    return locked(folder)


def revision_of(folder: Path) -> str | None:
    """A value that changes whenever another predictor is saved there."""
    with suppress(OSError):
        return hashlib.sha256((folder / MANIFEST).read_bytes()).hexdigest()
    return None


def save_predictor(
    model: MetaModel,
    support: Support,
    mode: PredictorMode,
    folder: Path,
    at_hand: Mapping[str, Path] | None = None,
) -> None:
    contents = FolderContents()
    saved = {key: getattr(support, key) for key in _Examples.model_fields} | {
        "decoding": {key: getattr(support.decoding, key) for key in SavedDecoding.model_fields},
        "features": contents.add(dict(support.features)),
        "labels": _dump_labels(support.labels),
        "thumbnails": contents.add({"pixels": support.thumbnails}),
        "pile": None,
        "class_names": None,
        "close": support.close and _dump_close(support.close, contents),
    }
    if pile := support.pile:
        facts = {key: getattr(pile, key) for key in _Pile.model_fields}
        if lesson := pile.lesson:
            logits = contents.add({"logits": lesson.logits})
            facts["lesson"] = {"classes": _dump_labels(lesson.classes), "logits": logits}
        saved["pile"] = facts | {"features": contents.add(dict(pile.features))}
    if names := support.class_names:
        vectors = contents.add({"vectors": names.vectors})
        saved["class_names"] = {"classes": names.classes, "vectors": vectors}
    record = {"mode": mode, "support": saved, "model": dump_model(model, contents)}
    contents.add_json(MANIFEST, _FORM, record)
    with trying_to(f"save the predictor to {folder}"):
        contents.write(folder, at_hand)


def read_predictor(
    folder: Path, allow: Collection[str]
) -> tuple[MetaModel, Support, PredictorMode]:
    record = read_json(folder, MANIFEST, _FORM)
    with naming_damage(folder / MANIFEST):
        model, saved = parse_model(folder, record["model"], allow), record["support"]
        decoding = Decoding(**SavedDecoding.model_validate(saved["decoding"]).model_dump())
        examples = _Examples.model_validate(saved).model_dump()
        labels = _parse_labels(examples.pop("labels"))
        thumbnails = read_tensors(folder, saved["thumbnails"])
        support = Support(
            **examples,
            labels=labels,
            features=read_tensors(folder, saved["features"]),
            pile=saved["pile"] and _pile(folder, _Pile.model_validate(saved["pile"])),
            thumbnails=_thumbnails(thumbnails.get("pixels"), len(labels)),
            decoding=decoding,
            class_names=_class_names(folder, saved["class_names"]),
            close=saved.get("close") and _close(folder, _Close.model_validate(saved["close"])),
        )
        lists = support.names, support.labels, support.keys, support.groups
        if len({*map(len, lists), *(len(support.features[name]) for name in model.members)}) > 1:
            raise ValueError("its lists of names, labels and keys do not match the examples")
        if support.close and not support.close.coresets.keys() >= set(support.keys):
            raise ValueError("its close look lacks some examples")
        if record["mode"] not in (*model.winners, "independent", "auto") or any(
            a >= b for a, b in decoding.ranges
        ):
            raise ValueError("its mode or its pixel range is impossible")
        try:
            check_classes(support.classes, support.classes, support.least_classes)
        except HandfulError as error:
            raise ValueError(str(error)) from error
        return model, support, record["mode"]


def _thumbnails(saved: Pixels | None, count: int) -> Pixels:
    """Format 1 has none, and format 2's are smaller."""
    return blank_thumbnails(count) if saved is None or not count else thumbnails_of(saved)


def _pile(folder: Path, saved: _Pile) -> PileSample:
    features = read_tensors(folder, saved.features)
    if {len(own) for own in features.values()} != {len(saved.keys)}:
        raise ValueError("its list of keys does not match the pile")
    lesson = None
    if own := saved.lesson:
        lesson = Lesson(_parse_labels(own.classes), read_tensors(folder, own.logits)["logits"])
        if lesson.logits.shape != (1 + TUNING_FOLDS, len(saved.keys), len(own.classes)):
            raise ValueError("its teacher's answers do not match the pile")
    return PileSample(saved.keys, features, saved.by_soft_labels, saved.ruled_out, lesson)


def _dump_labels(labels: Sequence[Any]) -> list[Any]:
    return [None if isinstance(label, NoClass) else label for label in labels]


def _parse_labels(saved: Sequence[Any]) -> list[Any]:
    return [NO_CLASS if label is None else label for label in saved]


def _dump_close(close: CloseLook, contents: FolderContents) -> dict[str, Any]:
    own = close.background
    assert own is not None
    coresets = {**own.frames, **close.coresets}.items()
    tensors = {f"{key}/{name}": array for key, x in coresets for name, array in x.tensors().items()}
    salience = own.salience and {"weights": own.salience.weights, **own.salience.held_out}
    return _Close(
        coresets=contents.add(tensors),
        scales=contents.add({"rarities": np.array(own.rarities), "peaks": np.array(own.peaks)}),
        background=list(own.frames),
        groups=dict(own.groups),
        has_normal=close.has_normal,
        false_alarms=close.false_alarms,
        marks={key: list(places) for key, places in close.marks.items()},
        salience=contents.add(salience) if salience else None,
    ).model_dump()


def _close(folder: Path, saved: _Close) -> CloseLook:
    fields: dict[str, Tensors] = {}
    for path, array in read_tensors(folder, saved.coresets).items():
        key, name = path.split("/")
        fields.setdefault(key, {})[name] = array
    coresets = {key: Coreset(**own) for key, own in fields.items()}
    scales = {name: Scale(*own) for name, own in read_tensors(folder, saved.scales).items()}
    arrays = dict(read_tensors(folder, saved.salience)) if saved.salience else None
    salience = Salience(arrays.pop("weights"), arrays) if arrays else None
    frames = {key: coresets[key] for key in saved.background}
    background = Background(frames, saved.groups, salience=salience, **scales)
    marks = {key: tuple(places) for key, places in saved.marks.items()}
    return CloseLook(coresets, background, saved.has_normal, saved.false_alarms, marks=marks)


def _class_names(folder: Path, saved: Mapping[str, Any] | None) -> ClassNames | None:
    if saved is None:
        return None
    return ClassNames(saved["classes"], read_tensors(folder, saved["vectors"])["vectors"])
