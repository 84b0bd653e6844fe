"""The page's files have their types, whatever the system says."""

import asyncio
import mimetypes
from pathlib import Path

from handful.page import server


def test_no_type_comes_from_the_registry(monkeypatch):
    mimetypes.init()
    for suffix in (".html", ".js", ".css", ".svg"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    folder = Path(server.__file__).with_name("static")
    static, scope = server._Static(directory=folder), {"method": "GET", "headers": []}
    for file in folder.rglob("*.*"):
        response = asyncio.run(static.get_response(str(file.relative_to(folder)), scope))
        assert file.suffix[1:].replace("js", "javascript") in response.headers["content-type"]
