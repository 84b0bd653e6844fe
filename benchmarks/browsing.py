"""Starts `handful label`, and drives its page in headless Chromium as a person would."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from playwright.sync_api import Browser, Locator, Page, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with playwright.chromium.launch(executable_path=CHROMIUM, args=flags) as browser:
            yield browser


@dataclass
class Server:
    process: subprocess.Popen
    address: str


@contextmanager
def serving(command: Sequence[str], **options: object) -> Iterator[Server]:
    with subprocess.Popen(
        [*command, "--no-browser"], stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, "the server did not start"
            yield Server(process, address)
        finally:
            process.kill()


class Tab:
    """The page in one tab. `actions` counts the clicks and keys."""

    def __init__(self, page: Page, address: str) -> None:
        self.page, self.address, self.actions = page, address, 0
        page.goto(address)
        self.wait_for_list()

    def click(self, target: str | Locator, **options: object) -> None:
        self.actions += 1
        (self.page.locator(target) if isinstance(target, str) else target).click(**options)

    def press(self, *keys: str) -> None:
        self.actions += len(keys)
        for key in keys:
            self.page.keyboard.press(key)

    def answer(self, text: str) -> None:
        """Types into the dialog that is open, and presses Enter."""
        self.page.fill("dialog[open] input", text)
        self.press("Enter")
        self.page.wait_for_selector(
            "body:not([data-busy]), body:has(#question[open], #asking[open] output:not(:empty))"
        )

    def open(self, view: str) -> None:
        self.click(
            self.page.locator("aside .row").filter(has=self.page.get_by_text(view, exact=True))
        )
        self.wait_for_list()

    def tile(self, place: int) -> Locator:
        return self.page.locator(f"#tile-{place}")

    def wait_for_list(self) -> None:
        fresh = "#grid[aria-busy=false]:not(:has(.tile[data-fresh=false]))"
        self.page.wait_for_selector(f"body:not([data-busy]) {fresh}", state="attached")

    def wait_until_saved(self) -> None:
        self.page.wait_for_selector("body:not([data-busy]) #saved[data-state=saved]")

    def wait_for_guesses(self) -> dict:
        """Until the whole pile is read and the guesses follow the labels. Returns the state."""
        self.wait_until_saved()
        last = None
        while True:
            state = self.page.request.get(f"{self.address}api/state/0").json()
            assert not state["problems"], state["problems"]
            done, total = state["embedded"]
            shown = self.page.evaluate("document.body.dataset.version")
            if not (done == total and state["is_settled"] and shown == str(state["version"])):
                self.page.wait_for_timeout(50 + total / 100)
            elif state == last:  # Threads change a state while it is put together.
                return state
            last = state
