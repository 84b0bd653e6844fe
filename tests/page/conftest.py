import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from browsing import CHROMIUM, chromium, serving
from in_ci import skip_unless_in_ci
from label_tables import labels_in, write_labels
from page_tabs import TWO_CLASSES, Tab, write_pile
from support import handful_command

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        skip_unless_in_ci("chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def pile(tmp_path):
    return write_pile(tmp_path / "pile")


def server_on(pile, *flags):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # A test limits the size of files.
    command = handful_command("label", pile.name, "--allow=tiny_learners:Tiny", *flags)
    return serving(command, cwd=pile.parent, env=environment)


@pytest.fixture
def start(pile, model_folder):
    """Starts a server on the pile, by default with a model that needs no torch."""
    with ExitStack() as stack:

        def start(*flags, model=("--model", model_folder), pile=pile):
            return stack.enter_context(server_on(pile, *model, *flags))

        yield start


@pytest.fixture
def visit(browser):
    """Opens a tab. No page may raise an error, break its policy or ask another host."""
    faults = []  # It is so tall that every image of the pile has an element.
    with browser.new_context(viewport={"width": 1280, "height": 1500}) as context:
        context.set_default_timeout(60_000)

        def visit(server):
            page, origin = context.new_page(), server.address.rsplit("/", 2)[0]
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
            page.on("request", lambda own: own.url.startswith(origin) or faults.append(own.url))
            return Tab(page, server.address)

        yield visit
    assert faults == []


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory, model_folder):
    pile = write_pile(tmp_path_factory.mktemp("shared") / "pile")
    write_labels(pile.parent / "labels.csv", **TWO_CLASSES)
    with server_on(pile, "--model", model_folder) as server:
        yield server


@pytest.fixture
def tab(shared_server, visit):
    """On a server that tests share, with the labels `TWO_CLASSES`. What a test does is undone."""
    tab = visit(shared_server)
    tab.wait_for_guesses()
    yield tab
    for revision in reversed(tab.ask("history")["undo"]):
        tab.ask("undo", revision=revision, tab="fixture")
    assert labels_in(tab.table) == TWO_CLASSES
