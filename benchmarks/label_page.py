"""The labelling page: the clicks and keys that a pile takes, and its speed on a large one.

python benchmarks/label_page.py DATA [--parts actions speed] [--cached 20000] [--cache DIR]
"""

import argparse
import csv
import os
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser

from browsing import Tab, chromium, serving
from common import Figures, handful, print_table, tabulate
from handful_data.files import read_file
from own_draws import read_classes
from pile_speed import fill_cache, lay_out

_GOAL = 0.95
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
  return [...tiles].sort((a, b) => a[0] - b[0]).map(([place, [top, path, caption]]) =>
    ({ place, top, path, caption, section: [...tops].filter((own) => own < top).length }));
}"""


class Labeller:
    """Knows every image's class, and reads the page only as it is shown. Scrolling is free."""

    def __init__(self, tab: Tab, table: Path, truth: dict[str, str]) -> None:
        self._tab, self._table, self._truth = tab, table, truth
        for name in sorted(set(truth.values())):  # Labelling one by one needs the classes too.
            tab.click("#add-class")
            tab.answer(name)
        self._keys = {own["name"]: own["key"] for own in tab.wait_for_guesses()["classes"]}
        tab.actions = 0

    def right(self) -> int:
        self._tab.wait_until_saved()
        rows = csv.DictReader(self._table.read_text().splitlines()) if self._table.exists() else []
        return sum(row["label"] == self._truth[Path(row["path"]).name] for row in rows)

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
                self._scroll_to(tiles[end])
                self._tab.tile(tiles[end]["place"]).hover()
                self._tab.click(self._tab.tile(tiles[end]["place"]).locator(".down"))

    def label_suggested(self, count: int) -> None:
        for tiles in self._sections("Label next"):
            for tile in tiles[:count]:
                if not self.is_done():
                    self._tab.press(self._keys[tile["truth"]])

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
            while labeller.right() < _BY_KEY * len(truth):
                labeller.label_suggested(_A_ROUND)
            labeller.check_guesses(least=2)
            while not labeller.is_done():
                labeller.label_suggested(_A_ROUND)
                labeller.check_guesses(least=2)
            yield "Images", len(truth)
            yield "Clicks and keys", tab.actions
            yield "% of one key for each label", 100 * tab.actions / labeller.right()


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
    parser.add_argument(
        "--parts", nargs="+", choices=["actions", "speed"], default=["actions", "speed"]
    )
    parser.add_argument("--datasets", nargs="+", default=["weeds", "plankton", "leaves"])
    parser.add_argument("--cached", type=int, nargs="+", default=[20_000, 100_000])
    parser.add_argument("--cache", help="a folder, to keep the real features")
    options = parser.parse_args()
    os.environ["HANDFUL_CACHE"] = options.cache or "off"
    with chromium() as browser:
        if "actions" in options.parts:
            tabulate(options.datasets, lambda name: actions(browser, options.data / f"{name}.zip"))
        if "speed" in options.parts:
            times = "Saved, ms", "Guesses follow, ms", "A frame, ms"
            headings = "Images", "First images, s", "All read, s", *times, "Elements", "Peak GB"
            print_table(headings, (speed(browser, options.data, n) for n in options.cached))
