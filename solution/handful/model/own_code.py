"""Finds the code that must travel with a user's class, to a node or into a bundle."""

import ast
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from handful.core.plugins import is_own


def own_code(kinds: Iterable[str]) -> list[Path]:
    """Each kind's module or package, and whatever it imports from the same folder."""
    found: dict[str, Path] = {}
    names = {kind.partition(":")[0].partition(".")[0] for kind in kinds if is_own(kind)}
    modules = [sys.modules[name] for name in sorted(names)]  # Reading the config imported them.
    places = (list(getattr(module, "__path__", [module.__file__])) for module in modules)
    waiting = [Path(path).absolute() for paths in places for path in paths[:1]]
    while waiting:
        path = waiting.pop()
        if path.stem not in (*found, "handful"):
            found[path.stem] = path
            if not is_installed(path):  # Libraries are installed at the other end.
                waiting += _neighbours_imported(path)
    return list(found.values())


def is_installed(path: Path) -> bool:
    return str(path.parent) in (*site.getsitepackages(), site.getusersitepackages())


def _neighbours_imported(path: Path) -> Iterator[Path]:
    for source in path.rglob("*.py") if path.is_dir() else [path]:
        for name in _imports(source):
            folder, file = path.parent / name, path.parent / f"{name}.py"
            if file.is_file():
                yield file
            elif any(folder.glob("*.py")):
                yield folder


def _imports(source: Path) -> set[str]:
    """The top-level modules that a file imports, even inside functions that have not run."""
    names: list[str] = []
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}
