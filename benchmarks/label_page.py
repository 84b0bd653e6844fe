"""The labelling page: the clicks and keys that piles take, and its speed on a large one.

python benchmarks/label_page.py DATA [--parts actions cards speed] [--cached 20000] [--cache DIR]
"""

import argparse
import csv
import os
import random
import shutil
import signal
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser

from browsing import Tab, chromium, serving
from common import Figures, handful, print_table, tabulate
from handful_data.datasets import read_dataset
from handful_data.files import read_file
from own_draws import read_classes
from pile_speed import fill_cache, lay_out

_GOAL, _CARDS = 0.95, 3
_PAUSE = 1.5  # Before every other label: long enough for the full fit to begin.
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


def cards(browser: Browser, dataset: Path, seed: int, is_one_project: bool) -> Iterator[list]:
    """A row for each card. All have the same file names, and the server is stopped between them."""
    with TemporaryDirectory() as name:
        for week, card in enumerate(deal_cards(dataset, seed)):
            here = Path(name, "project" if is_one_project else str(week))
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


# Presses a key, and times in the page how long it takes to be saved, and to be followed.
_TIME_A_LABEL = """async (key) => {
  const began = performance.now(), saved = document.getElementById("saved");
  saved.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const until = (condition) => new Promise((done) => {
    const observer = new MutationObserver(() => {
      if (condition()) observer.disconnect(), done(performance.now() - began);
    });
    for (const node of [saved, document.body]) observer.observe(node, { attributes: true });
  });
  const isFollowed = () => document.body.dataset.guesses === "current";
  const followed = until(() => !isFollowed()).then(() => until(isFollowed));
  return Promise.all([until(() => saved.dataset.state === "saved"), followed]);
}"""
_TIME_SCROLLING = """async () => {
  const grid = document.getElementById("grid"), frames = [];
  let most = 0, last = await new Promise(requestAnimationFrame);
  for (let frame = 0; frame < 300; frame++) {
    grid.scrollTop += frame % 100 ? 40 : grid.scrollHeight / 4;
    const now = await new Promise(requestAnimationFrame);
    frames.push(now - last);
    last = now;
    most = Math.max(most, grid.querySelectorAll("*").length);
  }
  return [frames, most];
}"""


def speed(browser: Browser, data: Path, count: int) -> list[object]:
    """Half of the pile is labelled, in ten classes, so that both saving and fitting are slow."""
    with TemporaryDirectory() as name:
        lay_out(data, here := Path(name), 1500)
        os.environ["HANDFUL_CACHE"] = str(here / "made-up")
        fill_cache(here, count)
        files = sorted(here.glob("large/*/*.jpg"))[::2]
        rows = (f"{file.relative_to(here)},{file.parent.name}\n" for file in files)
        (here / "labels.csv").write_text("".join(["path,label\n", *rows]))
        began = time.monotonic()
        with (
            serving(handful("label", "large"), cwd=here) as server,
            browser.new_page(viewport=_SCREEN) as page,
        ):
            tab = Tab(page, server.address)
            page.wait_for_selector(".tile img[src]")
            first = time.monotonic() - began
            tab.wait_for_guesses()
            whole = time.monotonic() - began
            tab.open("Label next")
            times = []
            for number in range(20):
                time.sleep(_PAUSE * (number % 2))
                times.append(page.evaluate(_TIME_A_LABEL, str(number % 10)))
            saved, followed = zip(*times, strict=True)
            tab.open("All images")
            frames, elements = page.evaluate(_TIME_SCROLLING)
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
    spreads = (
        f"{statistics.median(own):.0f} / {max(own):.0f}" for own in (saved, followed, frames)
    )
    return [f"{count:,}", f"{first:.1f}", f"{whole:.0f}", *spreads, elements, f"{peak / 1e9:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of zips")
    parts = ["actions", "cards", "speed"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="that deal the cards")
    parser.add_argument("--datasets", nargs="+", default=["weeds", "plankton", "leaves"])
    parser.add_argument("--cached", type=int, nargs="+", default=[20_000, 100_000])
    parser.add_argument("--cache", help="a folder, to keep the real features")
    options = parser.parse_args()
    os.environ["HANDFUL_CACHE"] = options.cache or "off"
    with chromium() as browser:
        if "actions" in options.parts:
            tabulate(options.datasets, lambda name: actions(browser, options.data / f"{name}.zip"))
        if "cards" in options.parts:
            start = "Card", "Images", "Labelled at the start", "First guesses right, %"
            rows = (
                [seed, "one" if is_one else "new", *row]
                for seed in options.seeds
                for is_one in (True, False)
                for row in cards(browser, options.data / "wildlife.zip", seed, is_one)
            )
            print_table(("Seed", "Table", *start, "Typed", "Crossed out", "Clicks and keys"), rows)
        if "speed" in options.parts:
            times = "Saved, ms", "Guesses follow, ms", "A frame, ms"
            headings = "Images", "First images, s", "All read, s", *times, "Elements", "Peak GB"
            print_table(headings, (speed(browser, options.data, n) for n in options.cached))
