"""The entry point that a MetaDL host imports."""

import os
import sys
import time
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def _wait_for_copy() -> None:
    """The 2021 scorer may import this folder while ingestion is still copying it."""
    earlier = None
    for _ in range(240):
        files = {path: path.stat().st_size for path in _HERE.rglob("*")}
        if files == earlier:
            return
        earlier = files
        time.sleep(0.5)


if _HERE.name == "code_dir":
    _wait_for_copy()
# The 2020 host leaves TensorFlow free to reserve nearly all GPU memory on first use.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# Hosts put this folder last on the path, where an installed copy of Handful would win.
sys.path.insert(0, str(_HERE))

from handful.hosts.metadl import MyLearner, MyMetaLearner  # noqa: E402

__all__ = ["MyLearner", "MyMetaLearner"]
