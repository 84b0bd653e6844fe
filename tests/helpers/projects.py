"""A labelling project as `handful label` opens it, with no server or browser in between."""

import csv
import io
import time
from argparse import Namespace
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from handful.cli.commands.pile.label import open_workspace
from handful.cli.flags import places
from handful.cli.parser import build_parser
from handful.sorting.labelling.project.catalogue import Catalogue
from handful.sorting.labelling.project.marks import Mark
from support import class_images, handful_here, wait_until

TAB = "tab"


class Project:
    """Its folder is the current one."""

    def __init__(self, folder, model):
        self.folder, self.table = folder, folder / "labels.csv"
        self.flags = f"--model={model}", "--allow=tiny_learners:Tiny"
        self._unused = {own: iter(class_images(n, 200, noise=15)) for n, own in enumerate("abcd")}

    def insert_card(self, classes, pile="pile", side=16, suffix=".png"):
        """A new image for each letter, written over `IMG_0` and so on."""
        (self.folder / pile).mkdir(parents=True, exist_ok=True)
        for number, letter in enumerate(classes):
            image = Image.fromarray(next(self._unused[letter])).resize((side, side), 0)
            image.save(self.folder / pile / f"IMG_{number}{suffix}")

    @contextmanager
    def open(self, *flags, pile="pile"):
        words = ["label", pile, *self.flags, *map(str, flags)]
        arguments = build_parser().parse_args(words, Namespace(started=time.monotonic()))
        catalogue = Catalogue(places(arguments, arguments.images))
        workspace = open_workspace(arguments, catalogue, self.table)
        with workspace.running():
            yield Page(workspace)

    def predict(self, pile="pile"):
        """The first letters of the answers in order, and what the command says beside them."""
        result = handful_here("predict", pile, "--support=labels.csv", *self.flags, cwd=self.folder)
        assert result.returncode == 0, result.stderr
        rows = csv.DictReader(io.StringIO(result.stdout))
        return "".join(row["label"][0] for row in rows), result.stderr

    def rows(self, name="labels.csv"):
        return list(csv.DictReader(io.StringIO((self.folder / name).read_text("utf-8-sig"))))


class Page:
    """A `Workspace`, and shorthands for what the page asks of it."""

    def __init__(self, workspace):
        self._workspace = workspace

    def __getattr__(self, name):
        return getattr(self._workspace, name)

    def ids(self, view="all", subject=None):
        return [i for own in self.view(view, subject)["sections"] for i in own["images"]]

    def images(self, view="all", subject=None):
        return self.describe(self.ids(view, subject))["images"]

    def stems(self, view="all", subject=None):
        return [Path(own["name"]).stem for own in self.images(view, subject)]

    def label(self, letters):
        """The first images of the pile. A dot leaves one out."""
        pairs = zip(self.ids(), letters, strict=False)
        return self.mark([([i], own, "") for i, own in pairs if own != "."], TAB, 10**9)

    def give(self, images, label="", aside=""):
        return self.mark([(images, label, aside)], TAB, 10**9)

    def marks(self):
        return "".join((own["mark"].title or ".")[0] for own in self.images())

    def guesses(self):
        self.settled()
        return "".join((own["guess"] or [Mark("?")])[0].title[0] for own in self.images())

    def settled(self):
        def is_settled():
            state = self.state()
            done, total = state["embedded"]
            return done == total and state["is_settled"] and not state["missing"]

        wait_until(is_settled)
        return self.state()

    def notice(self, text):
        """Waits for one that has the text."""

        def found():
            return [own for own in self.state()["notices"] if text in own[1]]

        wait_until(found, 20)
        return found()[0]
