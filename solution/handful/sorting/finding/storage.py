"""The stored form of a finder."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from handful.core.errors import trying_to
from handful.methods.patches.centres import CentreMap, Projection
from handful.methods.patches.peaks import Threshold
from handful.model.manifests import FolderContents, naming_damage, read_json, read_tensors
from handful.model.storage import dump_member, dump_model, parse_member, parse_model
from handful.sorting.predictor.storage import SavedDecoding
from handful_data.images.rasters import Decoding
from .detector import Detector
from .looking import Lens
from .second_look import SecondLook

MANIFEST, _FORM = "finder.json", "handful-finder"
_ARRAYS = "labels", "folds", "strengths"


def save_detector(
    detector: Detector, folder: Path, at_hand: Mapping[str, Path] | None = None
) -> None:
    """The caller is `holding` the folder."""
    with trying_to(f"save the finder to {folder}"):
        _contents(detector).write(folder, at_hand)


def manifest_of(detector: Detector) -> str:
    """It names every array by its content, so it tells one finder from another."""
    return _contents(detector).files[MANIFEST].decode()


def _contents(detector: Detector) -> FolderContents:
    contents, lens = FolderContents(), detector.lens
    record: dict[str, Any] = {
        "member": dump_member(lens.member, contents),
        "cell": lens.cell,
        "decoding": {key: getattr(lens.decoding, key) for key in SavedDecoding.model_fields},
        "classes": detector.classes,
        "least_contrast": detector.least_contrast,
        "frames": detector.frames,
        "frame_sizes": detector.frame_sizes,
        "thresholds": [own._asdict() for own in detector.thresholds],
        "sizes": contents.add({"sizes": detector.sizes}),
        "projection": contents.add(asdict(detector.projection)),
        "centres": contents.add(asdict(detector.centres)),
        "second_look": None,
    }
    if second := detector.second_look:
        record["second_look"] = {
            "model": dump_model(second.model, contents),
            "features": contents.add(dict(second.features)),
            "arrays": contents.add({key: getattr(second, key) for key in _ARRAYS}),
        }
    contents.add_json(MANIFEST, _FORM, record)
    return contents


def read_detector(folder: Path, allow: Collection[str]) -> Detector:
    record = read_json(folder, MANIFEST, _FORM)
    with naming_damage(folder / MANIFEST):
        decoding = Decoding(**SavedDecoding.model_validate(record["decoding"]).model_dump())
        lens = Lens(parse_member(folder, record["member"], allow), float(record["cell"]), decoding)
        thresholds = [Threshold(**own) for own in record["thresholds"]]
        sizes = read_tensors(folder, record["sizes"])["sizes"]
        if not len(record["classes"]) == len(thresholds) == len(sizes):
            raise ValueError("its lists of classes, thresholds and sizes do not match")
        if not min(lens.cell, *(min(own[:3]) for own in thresholds)) > 0:
            raise ValueError("its scale or a threshold is impossible")
        projection = Projection(**read_tensors(folder, record["projection"]))
        centres = CentreMap(**read_tensors(folder, record["centres"]))
        learnt = record["classes"], sizes, projection, centres, thresholds
        shapes = [(width, height) for width, height in record["frame_sizes"]]
        facts = float(record["least_contrast"]), int(record["frames"]), shapes
        if not (saved := record["second_look"]):
            return Detector(lens, *learnt, *facts)
        model, features = parse_model(folder, saved["model"], allow), saved["features"]
        arrays = read_tensors(folder, saved["arrays"])
        second = SecondLook(model, read_tensors(folder, features), **arrays)
        return Detector(lens, *learnt, *facts, second)
