"""Only the page itself reaches the server, and names stay text."""

import http.client
import json
import os
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from handful.page.guard import MOST_BYTES
from label_tables import labels_in

pytestmark = pytest.mark.slow

MARK = json.dumps({"markings": [[[0], "A", ""]], "tab": "test", "seen": 0})


def status_of(server, path, body=None, **headers):
    """`path` follows the page's address, unless it starts with a slash."""
    address = urlsplit(server.address)
    with closing(http.client.HTTPConnection(address.netloc, timeout=30)) as connection:
        path = path if path.startswith("/") else address.path + path
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection.getresponse().status


def test_it_needs_this_machine_its_token_and_its_own_origin(start, pile):
    server, other = start(), start("--labels", "other.csv")
    address = urlsplit(server.address)
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [own.laddr for own in sockets] == [("127.0.0.1", address.port)]
    for path in ("/", "/api/state/0", "/images/small/0", urlsplit(other.address).path):
        assert status_of(server, path) == 403
    for headers in (
        {"Host": f"elsewhere.example:{address.port}"},
        {"Host": "localhost.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": f"http://{urlsplit(other.address).netloc}"},
        {"Origin": "null"},
    ):
        assert status_of(server, "api/mark", MARK, **headers) == 403
    assert status_of(server, "api/mark", "", Content_Length=MOST_BYTES + 1) == 413
    assert status_of(server, "api/mark", "", Transfer_Encoding="chunked") == 411
    assert not (pile.parent / "labels.csv").exists()
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert status_of(server, "api/mark", MARK, **tunnel) == 200

    assert status_of(server, "images/small/35") == 200
    assert status_of(server, "images/small/36") == 400
    for path in ("images/small/-1", "images/small/a0.png", "../server.py", "%2e%2e/server.py"):
        assert status_of(server, path) == 404
    for body in ("", "[", "{}", MARK.replace("[0]", "[-1]"), MARK.replace('"A"', "7")):
        assert status_of(server, "api/mark", body) == 422
    for body in (MARK.replace("[0]", "[99]"), MARK.replace('"A"', '"a\\nb"')):
        assert status_of(server, "api/mark", body) == 400
    assert labels_in(pile.parent / "labels.csv") == {"a0": "A"}


def test_names_of_files_and_classes_stay_text(start, visit, pile):
    stem, name = "0<b onmouseover=alert(1)>&amp;", '=1+1,"<i>../x</i>"'
    (pile / "a0.png").rename(pile / f"{stem}.png")
    (pile / "a1.png").rename(pile / os.fsdecode(b"1\xff.png"))
    tab = visit(start())
    tab.open("All images")
    expect(tab.tile(0).locator(".name")).to_have_text(f"{stem}.png")
    tab.press("/")
    tab.answer(name)
    expect(tab.tile(0).locator(".label:not(.saving) .name")).to_have_text(name)
    expect(tab.page.locator("#classes .name")).to_have_text([name])
    expect(tab.page.locator(".name *")).to_have_count(0)
    assert labels_in(pile.parent / "labels.csv") == {stem: name}
    assert ",\"'=1+1" in (pile.parent / "labels.csv").read_text()
    tab.click("#export")
    tab.click("[data-export=folders] button")
    expect(tab.page.locator("[data-export=folders] output")).to_contain_text("Written")
    assert len(list(pile.parent.glob("sorted/*/*.png"))) == 36
