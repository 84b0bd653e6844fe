import os
from contextlib import ExitStack

import pytest
from PIL import Image

from browsing import CHROMIUM, Tab, chromium, serving
from in_ci import skip_unless_in_ci
from support import class_images, handful_command


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        skip_unless_in_ci("chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def pile(tmp_path):
    """Three classes of twelve images: `a0.png` to `c11.png`."""
    (tmp_path / "pile").mkdir()
    for class_id, letter in enumerate("abc"):
        for number, image in enumerate(class_images(class_id, 12, noise=15)):
            Image.fromarray(image).save(tmp_path / "pile" / f"{letter}{number}.png")
    return tmp_path / "pile"


@pytest.fixture
def start(pile, model_folder):
    """Starts a server on the pile, by default with a model that needs no torch."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # A test limits the size of files.
    with ExitStack() as stack:

        def start(*flags, model=("--model", model_folder)):
            command = handful_command("label", "pile", "--allow=tiny_learners:Tiny", *model, *flags)
            return stack.enter_context(serving(command, cwd=pile.parent, env=environment))

        yield start


@pytest.fixture
def visit(browser):
    """Opens a tab. No page may raise an error, break its policy or ask another host."""
    faults = []  # It is so tall that every image of the pile has an element.
    with browser.new_context(viewport={"width": 1280, "height": 1900}) as context:

        def visit(server):
            page, origin = context.new_page(), server.address.rsplit("/", 2)[0]
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
            page.on("request", lambda own: own.url.startswith(origin) or faults.append(own.url))
            return Tab(page, server.address)

        yield visit
    assert faults == []
