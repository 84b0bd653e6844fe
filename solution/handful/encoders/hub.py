"""Finds an encoder's files, in a folder or on the Hugging Face Hub. It imports no torch."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..core.errors import WEIGHTS_REMEDY, HandfulError

_WEIGHTS = "model.safetensors"
_PATIENCE = 3.0  # Seconds.


@contextmanager
def fetching(encoder: str, remedy: str = WEIGHTS_REMEDY) -> Iterator[None]:
    """Turns any failure to get the encoder into one message."""
    try:
        yield
    except HandfulError:
        raise
    except Exception as error:  # Hub clients raise many unrelated types.
        cause = str(error).strip().partition("\n")[0]
        raise HandfulError(
            f"Cannot get the weights of {encoder} ({type(error).__name__}: {cause}). {remedy}"
        ) from error


def hub_repository(encoder: str) -> str:
    return encoder.removeprefix("hf-hub:") if "/" in encoder else f"timm/{encoder}"


def needs_download(encoder: str) -> bool:
    if encoder == "convnet" or Path(encoder).is_dir():
        return False
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # No repository can have that name.
        return not isinstance(try_to_load_from_cache(hub_repository(encoder), _WEIGHTS), str)
    return False


def is_within_reach(encoder: str) -> bool:
    """Whether its weights are cached or the Hub answers. A download retries for half a minute."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        if needs_download(encoder):
            get_hf_file_metadata(hf_hub_url(hub_repository(encoder), _WEIGHTS), timeout=_PATIENCE)
    except Exception:  # Hub clients raise many unrelated types.
        return False
    return True


def verified(path: str | Path) -> Path:
    """Returns the path, unless its content does not match the hash that the cache names it by."""
    blob = Path(path).resolve()
    if re.fullmatch("[0-9a-f]{64}", blob.name):
        with blob.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != blob.name:
                raise HandfulError(
                    f"The downloaded weights in {blob} are damaged: their checksum does not match. "
                    "Delete that file, and they will be downloaded again."
                )
    return Path(path)


def check_cached_weights(encoder: str) -> None:
    """For a library that finds its own files, of which there may be several."""
    if config := find_file(encoder, "config.json"):
        for path in config.parent.iterdir():
            if path.suffix in (".safetensors", ".bin") and path.exists():
                verified(path)


def read_json(name: str, file_name: str) -> dict[str, Any]:
    path = find_file(name, file_name)
    return json.loads(path.read_bytes()) if path else {}


def find_file(name: str, file_name: str) -> Path | None:
    if Path(name).is_dir():
        return path if (path := Path(name, file_name)).is_file() else None
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError

    repository = hub_repository(name)
    cached = try_to_load_from_cache(repository, file_name)  # It never waits on the network.
    if cached is not None:
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hf_hub_download(repository, file_name))
    except (RemoteEntryNotFoundError, RepositoryNotFoundError):
        return None
