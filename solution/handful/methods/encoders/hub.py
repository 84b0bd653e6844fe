"""Finds an encoder's files, in a folder or on the Hugging Face Hub. It imports no torch."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from handful.core.errors import HandfulError, WeightsError

SHIPPED = "handful_encoders"
"""On a Ray node's import path, the folder that has the coordinator's local encoders."""
IMAGENET_INPUTS = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_CONFIG = "config.json"
_WEIGHTS = tuple(
    f"{name}{sharded}"
    for name in ("model.safetensors", "pytorch_model.bin")
    for sharded in ("", ".index.json")
)
_PROCESSORS = "preprocessor_config.json", "processor_config.json"
_CHECK_THE_NAME = "Check the name, or save the model on a connected machine and give its folder."
_PATIENCE = 3.0  # Seconds.
_LAST_PATIENCE = 10.0  # Where giving up ends the command.


@contextmanager
def fetching(encoder: str, remedy: str | None = None) -> Iterator[None]:
    """Turns any failure to get the encoder into one message."""
    try:
        yield
    except WeightsError:
        raise
    except HandfulError as error:
        raise WeightsError(str(error)) from error
    except Exception as error:  # Hub clients raise many unrelated types.
        said = str(error).strip().partition("\n")[0]
        was_cut_short = _names_a_repository(encoder) and _is_at_hand(encoder, _CONFIG)
        remedy = remedy or (None if was_cut_short else _CHECK_THE_NAME)
        raise missing_weights([encoder], f"{type(error).__name__}: {said}", remedy) from error


def missing_weights(encoders: Sequence[str], cause: str, remedy: str | None = None) -> WeightsError:
    problem = f"Cannot get the weights of {' and '.join(encoders)} ({cause})."
    return WeightsError(f"{problem} {remedy or download_remedy(encoders)}")


def download_remedy(encoders: Sequence[str]) -> str:
    from huggingface_hub import constants

    commands = " and ".join(
        f"`hf download {repository}{f' --revision {revision}' if revision else ''}`"
        for repository, revision in map(hub_repository, encoders)
    )
    return (
        f"Run {commands} where there is a network. If that is another machine, copy its "
        f"~/.cache/huggingface/hub to {constants.HF_HUB_CACHE}."
    )


def require_weights(encoders: Iterable[str]) -> None:
    """Raise at once, naming all that are not at hand, if the Hub cannot be reached.

    A download would retry for half a minute. A refusal is left for it to explain.
    """
    names = [n for n in dict.fromkeys(encoders) if _names_a_repository(n) and needs_download(n)]
    if names:
        with ThreadPoolExecutor(len(names)) as pool:
            causes = dict(zip(names, pool.map(_why_unreachable, names), strict=True))
        if missing := [name for name in names if causes[name]]:
            raise missing_weights(missing, f"not cached, and {causes[missing[0]]}")


def _names_a_repository(encoder: str) -> bool:
    """Only timm knows which weights a bare architecture stands for."""
    name = encoder.removeprefix("timm/")
    is_on_the_hub = re.fullmatch(r"(hf-hub:)?(\w[\w.-]*/)?\w[\w.-]*(@.+)?", name)
    return bool(is_on_the_hub and {"/", "."} & set(name)) and not local_folder(encoder)


def local_folder(encoder: str) -> Path | None:
    copies = (Path(place, SHIPPED, shipped_name(encoder)) for place in sys.path)
    return next((folder for folder in (*copies, Path(encoder)) if folder.is_dir()), None)


def shipped_name(encoder: str) -> str:
    return hashlib.sha256(encoder.encode(errors="replace")).hexdigest()[:16]


def hub_repository(encoder: str) -> tuple[str, str | None]:
    """With its revision, if the name ends in `@revision`."""
    name, _, revision = encoder.removeprefix("hf-hub:").partition("@")
    return name if "/" in name else f"timm/{name}", revision or None


def needs_download(encoder: str) -> bool:
    if encoder == "convnet" or local_folder(encoder):
        return False
    with suppress(ValueError):  # No repository can have that name.
        return not any(isinstance(_cached(encoder, name), str) for name in _WEIGHTS)
    return False


def is_within_reach(encoder: str) -> bool:
    """Whether its weights are cached or the Hub answers. A download retries for half a minute."""
    return not needs_download(encoder) or _hub_answers(encoder)


def download_size(encoder: str) -> int:
    """The bytes of its weights that are still to be downloaded, or 0 if that is not known."""
    if needs_download(encoder) and _names_a_repository(encoder):
        answer = _ask_hub(encoder, _WEIGHTS[0], _PATIENCE)
        return 0 if isinstance(answer, Exception) else answer
    return 0


def model_files(encoder: str) -> list[Path]:
    """Its configuration first, and then all else that it needs. They lie in one folder."""
    if (config := find_file(encoder, _CONFIG)) is None:
        raise FileNotFoundError(f"there is no such model, or it has no {_CONFIG}")
    cached_first = sorted(_WEIGHTS, key=lambda name: not _is_at_hand(encoder, name))
    if (weights := next(filter(None, (find_file(encoder, n) for n in cached_first)), None)) is None:
        return [config]  # Its library may know of other files, or will say what is missing.
    shards = (
        read_json(encoder, weights.name)["weight_map"].values() if ".json" in weights.name else ()
    )
    others = (find_file(encoder, name) for name in sorted(set(shards)))
    return [config, verified(weights), *map(verified, filter(None, others))]


def processor_file(encoder: str) -> Path | None:
    """The file that says how pixels are prepared, if the model has one."""
    is_dinov2 = read_json(encoder, _CONFIG).get("model_type") == "dinov2"
    for name in sorted(_PROCESSORS, key=lambda name: not _is_at_hand(encoder, name)):
        is_known = local_folder(encoder) or _cached(encoder, name) is not None
        # transformers caches a model without this file, and DINOv2's values are ImageNet's.
        if is_dinov2 and not (is_known or _hub_answers(encoder)):
            return None
        if (path := find_file(encoder, name)) and _is_for_pixels(path):
            return path
    return None


def input_statistics(encoder: str) -> dict[str, Any]:
    """The `mean` and `std` by which pixels from 0 to 1 are normalised."""
    if timm_config := read_json(encoder, _CONFIG).get("pretrained_cfg"):
        return {key: timm_config[key] for key in IMAGENET_INPUTS}
    path = processor_file(encoder)
    return (_statistics_in(path) if path else None) or dict(IMAGENET_INPUTS)


def _is_for_pixels(path: Path) -> bool:
    saved = json.loads(path.read_bytes())
    return any(key.startswith(("do_", "image_mean")) for key in saved.get("image_processor", saved))


def _statistics_in(path: Path) -> dict[str, Any]:
    saved = json.loads(path.read_bytes())
    saved = saved.get("image_processor", saved)
    if saved.get("do_normalize") is False:
        saved = saved | {"image_mean": 0.0, "image_std": 1.0}
    if saved.get("image_mean") is None or saved.get("image_std") is None:
        return {}
    scale = 255 * (saved.get("rescale_factor", 1 / 255) if saved.get("do_rescale", True) else 1)
    values = {key: saved[f"image_{key}"] for key in IMAGENET_INPUTS}
    triples = {key: own if isinstance(own, list) else [own] * 3 for key, own in values.items()}
    return {key: [value / round(scale, 9) for value in own] for key, own in triples.items()}


def verified(path: str | Path) -> Path:
    """Returns the path, unless its content does not match the hash that the cache names it by."""
    # Only the first link is named for the SHA-256. It may lead on to a store with other hashes.
    expected = Path(path).readlink().name if os.path.islink(path) else ""
    blob = Path(path).resolve()
    if re.fullmatch("[0-9a-f]{64}", expected):
        with blob.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != expected:
                raise HandfulError(
                    f"The downloaded weights in {blob} are damaged: their checksum does not match. "
                    "Delete that file, and they will be downloaded again."
                )
    return Path(path)


def read_json(encoder: str, file_name: str) -> dict[str, Any]:
    path = find_file(encoder, file_name)
    return json.loads(path.read_bytes()) if path else {}


def find_file(encoder: str, file_name: str) -> Path | None:
    if folder := local_folder(encoder):
        return path if (path := folder / file_name).is_file() else None
    from huggingface_hub import errors, hf_hub_download

    if (cached := _cached(encoder, file_name)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    repository, revision = hub_repository(encoder)
    if isinstance(config := _cached(encoder, _CONFIG), str):
        revision = Path(config).parent.name  # The branch may have moved on since.
    try:
        return Path(hf_hub_download(repository, file_name, revision=revision))
    except errors.GatedRepoError:  # Its message says how to get access.
        raise
    except (errors.RemoteEntryNotFoundError, errors.RepositoryNotFoundError):
        return None


def _is_at_hand(encoder: str, file_name: str) -> bool:
    return not local_folder(encoder) and isinstance(_cached(encoder, file_name), str)


def _cached(encoder: str, file_name: str) -> object:
    """A path, a marker if there is no such file, or None if the cache does not know."""
    from huggingface_hub import try_to_load_from_cache

    repository, revision = hub_repository(encoder)
    return try_to_load_from_cache(repository, file_name, revision=revision)


def _hub_answers(encoder: str) -> bool:
    return not isinstance(_ask_hub(encoder, _CONFIG, _PATIENCE), Exception)


def _why_unreachable(encoder: str) -> str | None:
    from huggingface_hub import errors

    failure = _ask_hub(encoder, _CONFIG, _LAST_PATIENCE)
    if isinstance(failure, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(failure, int | errors.HfHubHTTPError | errors.HFValidationError):
        return None
    return f"the Hugging Face Hub does not answer: {str(failure) or type(failure).__name__}"


def _ask_hub(encoder: str, file_name: str, seconds: float) -> int | Exception:
    """The file's size, or what went wrong."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    repository, revision = hub_repository(encoder)
    try:
        url = hf_hub_url(repository, file_name, revision=revision)
        return get_hf_file_metadata(url, timeout=seconds).size or 0
    except Exception as error:  # Hub clients raise many unrelated types.
        return error
