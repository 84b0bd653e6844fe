"""Finds an encoder's files, in a folder or on the Hugging Face Hub. It imports no torch."""

import json
from pathlib import Path
from typing import Any

_PATIENCE = 3.0  # Seconds.


def hub_repository(encoder: str) -> str:
    return encoder.removeprefix("hf-hub:") if "/" in encoder else f"timm/{encoder}"


def is_within_reach(encoder: str) -> bool:
    """Whether its weights are cached or the Hub answers. A download retries for half a minute."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    weights = hub_repository(encoder), "model.safetensors"
    if isinstance(try_to_load_from_cache(*weights), str):
        return True
    try:
        get_hf_file_metadata(hf_hub_url(*weights), timeout=_PATIENCE)
    except Exception:  # Hub clients raise many unrelated types.
        return False
    return True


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
