"""Keeps the code of a user's own classes with a model, so that it loads without that module."""

import atexit
import logging
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from handful.core.arrays import Tensors
from handful.core.errors import HandfulError
from handful.core.plugins import import_class, is_own
from .own_code import is_installed, own_code

log = logging.getLogger(__name__)


def code_of(kind: str) -> Tensors:
    """The source files' bytes, by relative path. None for our own classes and installed ones."""
    files: dict[str, Path] = {}
    with suppress(HandfulError):  # A model that cannot run here can still be copied.
        if is_own(kind) and import_class(kind).__module__ != "__main__":
            for top in (path for path in own_code([kind]) if not is_installed(path)):
                sources = sorted(top.rglob("*.py")) if top.is_dir() else [top]
                files |= {path.relative_to(top.parent).as_posix(): path for path in sources}
    return {name: np.fromfile(path, np.uint8) for name, path in files.items() if path.is_file()}


def make_importable(kind: str, read_code: Callable[[], Tensors]) -> None:
    """For a class that the user has allowed. Any module of that name comes first."""
    module = kind.partition(":")[0].partition(".")[0]
    if not is_own(kind) or module in sys.modules or find_spec(module) or not (code := read_code()):
        return
    folder = Path(tempfile.mkdtemp(prefix="handful-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name, content in code.items():
        if not (path := (folder / name).resolve()).is_relative_to(folder):
            raise ValueError(f"the path {name!r} of its code leads outside the model")
        path.parent.mkdir(parents=True, exist_ok=True)
        content.tofile(path)
    log.warning("There is no module %s here, so the copy that the model holds is run.", module)
    sys.path.append(str(folder))
