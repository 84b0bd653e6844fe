"""The labelling page.

The clicks and keys that a pile takes, and three camera cards in turn.
"""

import csv
import random
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser

from browsing import Tab, chromium, serving
from common import Figures, Options, handful, print_table, tabulate
from handful_data.datasets import read_dataset
from handful_data.files import read_file
from own_draws import read_classes

PARTS = "actions", "cards"
_GOAL, _CARDS = 0.95, 3
_SCREEN = {"width": 1440, "height": 900}
_BY_KEY, _A_ROUND = 0.16, 16  # The share of the pile that gets a key each, and how many at a time.

# Scrolls through the list, and returns each section's places and file names.
_READ_LIST = """async () => {
  const grid = document.getElementById("grid"), tiles = new Map(), tops = new Set();
  const topOf = (node) => parseFloat(node.style.translate.split(" ")[1] ?? 0);
  const captionOf = (tile) => tile.querySelector(".name").title;
  for (let top = 0; top < grid.scrollHeight; top += grid.clientHeight) {
    grid.scrollTop = top;
    do await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    while (grid.querySelector(".tile:not([title])"));
    for (const header of grid.querySelectorAll(".section")) tops.add(topOf(header));
    for (const tile of grid.querySelectorAll(".tile"))
      tiles.set(Number(tile.dataset.place), [topOf(tile), tile.title, captionOf(tile)]);
  }
  grid.scrollTop = 0;
  return [...tiles].sort((a, b) => a[0] - b[0]).map(([place, [top, path, caption]]) =>
    ({ place, top, path, caption, section: [...tops].filter((own) => own < top).length }));
}"""


class Labeller:
    """Knows every image's class, and reads the page only as it is shown. Scrolling is free."""

    def __init__(self, tab: Tab, table: Path, truth: dict[str, str]) -> None:
        self._tab, self._table, self._truth = tab, table, truth
        known = {own["name"] for own in tab.wait_for_guesses()["classes"]}
        for name in sorted(set(truth.values()) - known):  # One by one needs the classes too.
            tab.click("#add-class")
            tab.answer(name)
        self._keys = {own["name"]: own["key"] for own in tab.wait_for_guesses()["classes"]}
        self._earlier = len(self._rows())
        tab.actions = self.typed = self.crossed = 0

    def right(self) -> int:
        self._tab.wait_until_saved()
        rows = self._rows()[self._earlier :]
        given = [(self._truth[Path(row["path"]).name], row["label"]) for row in rows]
        assert all(label in (truth, "") for truth, label in given), "a label went astray"
        return sum(truth == label for truth, label in given)

    def sort(self, by_key: float) -> None:
        """Gives that share of the pile a key each, and then accepts guesses where that pays."""
        while self.right() < by_key * len(self._truth):
            self.label_suggested(_A_ROUND)
        self.check_guesses(least=2)
        while not self.is_done():
            self.label_suggested(_A_ROUND)
            self.check_guesses(least=2)

    def guessed_right(self) -> int:
        tiles = (tile for section in self._sections("All images") for tile in section)
        return sum(tile["caption"] == tile["truth"] for tile in tiles)

    def is_done(self) -> bool:
        return self.right() >= _GOAL * len(self._truth)

    def check_guesses(self, least: int) -> None:
        """Accepts each class's guesses as far as that labels `least` images for each action."""
        for tiles in [] if self.is_done() else self._sections("Check the guesses"):
            guess, best, worth, end = tiles[0]["caption"], least - 1, 0, None
            for place, tile in enumerate(tiles):
                worth += 1 if tile["truth"] == guess else -least
                best, end = (worth, place) if worth > best else (best, end)
            if end is not None and not self.is_done():
                for tile in tiles[:end]:
                    if tile["truth"] != guess:
                        self._click(tile)
                        self.crossed += 1
                self._scroll_to(tiles[end])
                self._tab.tile(tiles[end]["place"]).hover()
                self._tab.click(self._tab.tile(tiles[end]["place"]).locator(".down"))

    def label_suggested(self, count: int) -> None:
        for tiles in self._sections("Label next"):
            for tile in tiles[:count]:
                if not self.is_done():
                    self._tab.press(self._keys[tile["truth"]])
                    self.typed += 1

    def _rows(self) -> list[dict]:
        lines = self._table.read_text().splitlines() if self._table.exists() else []
        return list(csv.DictReader(lines))

    def _sections(self, view: str) -> list[list[dict]]:
        self._tab.wait_for_guesses()
        self._tab.open(view)
        sections: dict[int, list[dict]] = {}
        for tile in self._tab.page.evaluate(_READ_LIST):
            truth = self._truth[Path(tile["path"]).name]
            sections.setdefault(tile["section"], []).append(tile | {"truth": truth})
        return list(sections.values())

    def _scroll_to(self, tile: dict) -> None:
        self._tab.page.locator("#grid").evaluate(
            "(grid, top) => grid.scrollTop = top - 200", tile["top"]
        )

    def _click(self, tile: dict) -> None:
        self._scroll_to(tile)
        self._tab.click(self._tab.tile(tile["place"]), position={"x": 20, "y": 50})


def actions(browser: Browser, dataset: Path) -> Figures:
    with TemporaryDirectory() as name:
        (pile := Path(name, "pile")).mkdir()
        truth = {}
        for label, items in read_classes(dataset).items():
            for item in items:  # Named by content, so that their order tells nothing.
                truth[file := f"{item.identified().digest[:12]}.jpg"] = label
                (pile / file).write_bytes(read_file(*item.file))
        with (
            serving(handful("label", "pile"), cwd=name) as server,
            browser.new_page(viewport=_SCREEN) as page,
        ):
            tab = Tab(page, server.address)
            labeller = Labeller(tab, Path(name, "labels.csv"), truth)
            labeller.sort(_BY_KEY)
            yield "Images", len(truth)
            yield "Clicks and keys", tab.actions
            yield "% of one key for each label", 100 * tab.actions / labeller.right()


def deal_cards(dataset: Path, seed: int) -> list[list[tuple[bytes, str]]]:
    """Each card's files and their classes. The frames of one visit stay on one card."""
    data, visits = read_dataset(dataset), dict[str, list[tuple[bytes, str]]]()
    for label, files in sorted(data.classes.items()):
        for file in sorted(files):
            frame = read_file(data.files, file), label
            visits.setdefault(data.groups.get(file, file), []).append(frame)
    dealt: list[list[tuple[bytes, str]]] = [[] for _ in range(_CARDS)]
    for visit in random.Random(seed).sample(list(visits.values()), len(visits)):
        min(dealt, key=len).extend(visit)
    return dealt


def cards(browser: Browser, dataset: Path, seed: int) -> Iterator[list]:
    """A row for each card. All have the same file names, and the server is stopped between them."""
    with TemporaryDirectory() as name:
        for week, card in enumerate(deal_cards(dataset, seed)):
            here = Path(name, "project")
            shutil.rmtree(pile := here / "pile", ignore_errors=True)
            pile.mkdir(parents=True)
            truth = {}
            for number, (content, label) in enumerate(card, 1):
                truth[file := f"IMG_{number:04}.JPG"] = label
                (pile / file).write_bytes(content)
            with (
                serving(handful("label", "pile"), cwd=here) as server,
                browser.new_page(viewport=_SCREEN) as page,
            ):
                tab = Tab(page, server.address)
                state = tab.wait_for_guesses()
                labeller = Labeller(tab, here / "labels.csv", truth)
                first = 100 * labeller.guessed_right() / len(truth)
                tab.actions = 0
                labeller.sort(0 if state["has_guesses"] else _BY_KEY)
                work = labeller.typed, labeller.crossed, tab.actions
                yield [week + 1, len(truth), state["marked"], f"{first:.0f}", *work]
                server.process.send_signal(signal.SIGINT)
                server.process.wait(60)


def print_tables(options: Options, parts: list[str]) -> None:
    with chromium() as browser:
        if "actions" in parts:
            datasets = options.datasets or ["weeds", "plankton"]
            tabulate(datasets, lambda name: actions(browser, options.zip(name)))
        if "cards" in parts:
            start = "Card", "Images", "Labelled at the start", "First guesses right, %"
            rows = cards(browser, options.zip("wildlife"), (options.seeds or [0])[0])
            print_table((*start, "Typed", "Crossed out", "Clicks and keys"), rows)
