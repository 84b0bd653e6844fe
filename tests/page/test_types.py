"""The page's files have their types, whatever the system says."""

import mimetypes
from pathlib import Path

import pytest

from handful.page import server

pytestmark = pytest.mark.slow


def test_no_type_comes_from_the_registry(monkeypatch):
    mimetypes.init()
    for suffix in (".html", ".js", ".css", ".svg"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    responses = {route.path: route.endpoint for route in server._static_routes()}
    folder = Path(server.__file__).with_name("static")
    for file in (own for own in folder.rglob("*.*") if own.is_file()):
        response = responses[f"/{file.relative_to(folder).as_posix().removesuffix('index.html')}"]
        assert file.suffix[1:].replace("js", "javascript") in response.headers["content-type"]
