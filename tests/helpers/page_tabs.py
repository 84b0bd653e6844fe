"""A small pile, and a tab of the labelling page with what tests ask of it."""

import re
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

import browsing
from label_tables import labels_in
from support import class_images

TWO_CLASSES = {f"{letter}{n}": letter.upper() for letter in "ab" for n in range(3)}
THREE_CLASSES = TWO_CLASSES | {f"c{n}": "C" for n in range(3)}
_IN_ORDER = "tiles.sort((a, b) => a.dataset.place - b.dataset.place)"


def write_pile(folder, classes=(0, 1, 2), noise=15):
    """Three classes of twelve images: `a0.png` to `c11.png`."""
    folder.mkdir(exist_ok=True)
    for class_id, letter in zip(classes, "abc", strict=True):
        for number, image in enumerate(class_images(class_id, 12, noise=noise)):
            Image.fromarray(image).save(folder / f"{letter}{number}.png")
    return folder


class Tab(browsing.Tab):
    @cached_property
    def table(self):
        return Path(self.page.request.get(f"{self.address}api/state/0").json()["table"])

    def new_labels(self):
        """What the table has beyond `TWO_CLASSES`, once all is saved."""
        self.wait_until_saved()
        return dict(labels_in(self.table).items() - TWO_CLASSES.items())

    def ask(self, action, **data):
        response = self.page.request.post(f"{self.address}api/{action}", data=data, timeout=120_000)
        assert response.ok, response.text()
        return response.json()

    def expect(self, selector):
        return expect(self.page.locator(selector))

    def named(self, stem):
        return self.page.locator(f".tile[title$='/{stem}.png']")

    def stems(self, which=""):
        script = f"tiles => {_IN_ORDER}.map(tile => tile.title)"
        return [Path(path).stem for path in self.page.locator(f".tile{which}").evaluate_all(script)]

    def selected(self):
        return self.stems("[aria-selected=true]")

    def guesses(self):
        """The class that each tile shows as its guess."""
        script = (
            "tiles => tiles.map(tile => [tile.title, tile.querySelector('.guess .name').title])"
        )
        pairs = self.page.locator(".tile:has(.guess)").evaluate_all(script)
        return {Path(path).stem: name for path, name in pairs}

    def settle(self):
        """Until the tiles show the guesses of all the labels."""
        self.wait_for_guesses()
        self.wait_for_list()

    def go_to(self, stem, view="All images"):
        """Puts the cursor on an image, with nothing selected."""
        self.open(view)
        self.click(self.named(stem))
        self.press("Space")

    def label_as(self, name):
        self.press("/")
        self.answer(name)

    def choose(self, text):
        self.click(self.page.locator("dialog[open]").get_by_role("button", name=text))

    def accept_to(self, tile):
        tile.hover()
        self.click(tile.get_by_text("Accept to here"))

    def export(self, name, path=None):
        form = self.page.locator(f"[data-export={name}]")
        if path:
            form.locator("input").fill(path)
        self.click(form.get_by_text("Write", exact=True))
        expect(form.locator("output")).to_have_text(re.compile("."), timeout=180_000)
        return form.locator("output").text_content()

    @contextmanager
    def holding(self, pattern):
        """Requests that match wait until the block ends."""
        held, is_holding = [], True
        self.page.route(
            pattern, lambda route: held.append(route) if is_holding else route.fallback()
        )
        yield held
        is_holding = False
        for route in held:
            route.continue_()

    def is_uncovered(self, locator):
        """Whether each corner of it is on the screen, under nothing else."""
        return locator.evaluate("""(node) => {
          const { left, right, top, bottom } = node.getBoundingClientRect();
          return [left + 6, right - 6].every((x) => [top + 6, bottom - 6].every((y) =>
            node.contains(document.elementFromPoint(x, y))));
        }""")
