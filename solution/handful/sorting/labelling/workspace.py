"""Everything that can be done with a pile that is being labelled, in terms of plain data."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from handful.core.arrays import Floats
from handful.core.errors import HandfulError
from handful.sorting.cluster.means import means_on
from handful.sorting.images.items import Item
from handful.sorting.learning.options import Options, Run
from handful.sorting.predictor.heat import heat_map
from handful.sorting.predictor.storage import check_predictor_folder
from handful_data.tables.marked import Marked
from handful_data.text import counted
from . import spot_check
from .exports import ExportName, Exports, place_of
from .finds import Finds
from .guessing.assistant import Assistant
from .guessing.guesses import inherited_labels
from .guessing.lookout import Lookout
from .improvement import Improver, TuningRequest
from .models import Models
from .overview import Json, Overview
from .project.catalogue import Catalogue
from .project.classes import spelling_of
from .project.keeper import Keeper
from .project.labels import Labels
from .project.marks import NONE, NOTHING, OPEN, Mark
from .project.notices import Notices
from .spot_check import USUAL_SIZE, SpotCheck
from .starting import Start, prepare, tell_of_other_piles
from .viewer import header_of, neighbours_of, overlay_of, picture_of, place_in
from .views import Section, ViewName
from .watcher import Watcher

_NEAREST_SHOWN, _CHANGES_SHOWN = 4, 200

Id = Annotated[int, Field(ge=0)]


class Marking(NamedTuple):
    """Some images, and the mark that they are to get."""

    images: list[Id]
    label: str
    aside: Literal["", "none", "skipped"]


class Workspace:
    """A pile, its labels and the work in the background. Threads may share it."""

    def __init__(
        self,
        catalogue: Catalogue,
        labels: Labels,
        notices: Notices,
        start: Start,
        tuning: Options,
        allow: Sequence[str],
    ) -> None:
        self._catalogue, self._labels, self._notices = catalogue, labels, notices
        self._start, self._tuning = start, tuning
        self._decoding, open_first = prepare(start, catalogue, labels)
        tell_of_other_piles(catalogue, labels, notices)
        self._models = Models(labels.path, catalogue, open_first, start.origin, allow)
        lookout = Lookout(catalogue, labels, notices, start.look, start.normal)
        self._assistant = Assistant(catalogue, labels, lookout)
        self._improver = Improver(self._models, labels, self._assistant, notices)
        self._finds = Finds(catalogue, labels, start.open_model, self._decoding)
        keeper = Keeper(catalogue, labels, notices, self._decoding)
        self._watcher = Watcher(catalogue, labels, notices, keeper, self._assistant.is_busy)
        self._exports = Exports(catalogue, labels, self._assistant, self._watcher, start.folders)
        self._overview = Overview(
            catalogue,
            labels,
            notices,
            self._assistant,
            lookout,
            self._models,
            self._improver,
            self._exports,
            self._watcher,
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        with means_on(self._tuning.backend, self._tuning.address) as means, self._watcher.running():
            self._assistant.start(lambda: self._models.open_usual(self._notices), means.workers)
            try:
                yield
            finally:
                self._assistant.stop()
                self.cancel_export()
                self.cancel_improving()

    def version(self) -> int:
        return self._overview.version()

    def state(self) -> Json:
        return self._overview.state()

    def view(self, name: ViewName, subject: Id | Mark | list[Id] | None = None) -> Json:
        """`subject` is what others are to be `like`, or a `guessed` or `marked` class."""
        revision, views = self._labels.revision, self._overview.views()
        is_early = name in ("groups", "next") and not self._overview.is_ready()
        subject = [subject] if isinstance(subject, int) else subject
        if is_early:
            sections = views.sample()
        elif name == "spot":
            sections = [Section(SpotCheck.of(self._catalogue, self._labels).images)]
        elif name == "like" and subject and isinstance(subject, list):
            sections = views.like(list(map(self._known, subject)))
        elif name in ("guessed", "marked") and isinstance(subject, Mark):
            sections = getattr(views, name)(subject)
        elif name in ("like", "guessed", "marked"):
            raise HandfulError(f"The view {name} needs another subject.")
        else:
            sections = getattr(views, name)()
        found = [section._asdict() for section in sections if section.images]
        is_about_pile = not found and name not in ("elsewhere", "unreadable")
        empty = self._watcher.status()[1] if is_about_pile else None
        drawn = sections[0].images if name == "spot" else ()
        start = next((at for at, i in enumerate(drawn) if not views.marks.get(i, OPEN).taught), 0)
        facts = {"revision": revision, "is_early": is_early, "start": start}
        return facts | {"sections": found, "empty": empty}

    def describe(self, images: list[Id]) -> Json:
        """Each image's name, mark and guess."""
        revision, views, catalogue = self._labels.revision, self._overview.views(), self._catalogue
        classes = {NONE, *(Mark(own.name) for own in self._labels.classes)}

        def one(asked: int) -> Json:
            image = self._known(asked)
            guess, said = views.guess_for(image), views.said.get(image, NOTHING)
            is_gone = image in catalogue.gone
            return {
                "id": asked,
                "name": self._name_of(image),
                "mark": said.mark,
                "guess": guess if guess and guess[0] in classes else None,
                "accepted": views.is_accepted(image),
                "rejected": said.rejected,
                "suspect": views.is_suspect(image),
                "confirmed": said.is_confirmed,
                "boxes": said.boxes,
                "elsewhere": image not in catalogue.pile and image not in catalogue.given,
                "copies": views.copies_of(image),
                "error": "It is gone." if is_gone else catalogue.unreadable.get(image),
            }

        return {"revision": revision, "images": list(map(one, images))}

    def nearest(self, image: Id) -> Json:
        """`describe` of the labelled images that are most like this one."""
        views, image = self._overview.views(), self._known(image)
        usable = self._catalogue.usable() - {image}
        others = [i for i, mark in self._labels.marks.items() if mark.label and i in usable]
        is_blind = image in views.hidden
        return self.describe([] if is_blind else views.nearest([image], others, _NEAREST_SHOWN))

    def details(self, image: Id) -> Json:
        """Its size, when it was taken, and `describe` of its neighbours."""
        header = header_of(self._item(image))
        images, is_burst = neighbours_of(self._known(image), self._catalogue)
        return {
            "width": header and header.width,
            "height": header and header.height,
            "taken": str(header.taken) if header and header.taken else None,
            "is_burst": is_burst,
            "neighbours": self.describe(images)["images"],
        }

    def finds(self, image: Id) -> list[tuple[Marked, float]]:
        """What the marks on other images suggest for this one, each with its confidence."""
        known, check = self._known(image), SpotCheck.of(self._catalogue, self._labels)
        return [] if known in check.waiting else self._finds.on(known)

    def jpeg(self, image: int, side: int | None) -> bytes:
        """The image as the model sees its colours, at most `side` pixels wide and high."""
        content = picture_of(self._item(image), side)
        if not self._catalogue.is_intact(self._known(image)):
            raise HandfulError("Another image has taken the place of that one.")
        return content

    def heat(self, image: int) -> bytes:
        """A PNG file to lay over the image. It is clear if there is no heat map."""
        return overlay_of(self._heat_of(image))

    def place(self, image: int, side: int) -> bytes:
        """As `jpeg`, of its hottest place if it has one."""
        heat = self._heat_of(image)
        return self.jpeg(image, side) if heat is None else place_in(self._item(image), heat, side)

    def class_named(self, name: str) -> Json:
        """How a name that has been typed would be kept."""
        classes = self._labels.classes
        name = spelling_of(classes, name)
        return {"name": name, "exists": any(own.name == name for own in classes)}

    def history(self) -> Json:
        with self._labels.lock:
            return dict(zip(("undo", "redo"), self._labels.history.stacks(), strict=True))

    def explain(self, revision: int) -> Json:
        """What a change did. Of its images, only the first few."""
        with self._labels.lock:
            edit = self._labels.edit_of(revision)
            some = itertools.islice(edit.said.items(), _CHANGES_SHOWN)
            changes = [
                {"id": image, "name": self._name_of(image), "before": old.mark, "after": new.mark}
                for earlier, (old, new) in some
                for image in [self._catalogue.current(earlier)]
            ]
        images = [own["id"] for own in changes if own["id"] in self._catalogue.usable()]
        is_elsewhere = changes and self._catalogue.listed().isdisjoint(images) and not edit.classes
        text = f"{edit.text}, in another pile" if is_elsewhere else edit.text
        facts = {"text": text, "renamed": edit.renamed, "count": len(edit.said)}
        return facts | {"images": images, "changes": changes}

    def mark(self, markings: list[Marking], tab: str, seen: int, only_open: bool = False) -> int:
        """This and the next seven return a revision, as `Labels` explains."""
        marks = {
            self._known(image): Mark(label, "" if label else aside)
            for images, label, aside in markings
            for image in images
        }
        fit = {image: marks[image] for image in self._fit_to_label(list(marks))}
        return self._labels.mark(fit, tab, seen, only_open)

    def reject(self, images: list[Id], mark: Mark, tab: str, rejected: bool = True) -> int:
        if not mark.taught or (mark.label and mark.aside):
            raise HandfulError("Only a class can be ruled out.")
        fit = self._fit_to_label(list(map(self._known, images)))
        return self._labels.reject(fit, mark, rejected, tab)

    def confirm(self, images: list[Id], tab: str) -> int:
        return self._labels.confirm(list(map(self._known, images)), tab)

    def set_boxes(self, image: Id, boxes: list[Marked], tab: str, seen: int) -> int:
        (image,) = self._fit_to_label([self._known(image)])
        return self._labels.set_boxes(image, boxes, tab, seen)

    def add_class(self, name: str, tab: str) -> int:
        return self._labels.add_class(name, tab)

    def set_key(self, name: str, key: str, tab: str) -> int:
        return self._labels.set_key(name, key, tab)

    def rename_class(self, old: str, new: str | None, tab: str) -> int:
        return self._labels.rename(old, new, tab)

    def undo(self, revision: int, tab: str, images: list[int] | None = None) -> int:
        only = None if images is None else set(map(self._catalogue.current, images))
        return self._labels.undo(revision, tab, only)

    def dismiss(self, notice: int) -> None:
        if (shown := self._notices.shown.get(notice)) and shown.undo is not None:
            with self._labels.lock:
                self._labels.history.settle(shown.undo, self._labels.rows)
        self._notices.dismiss(notice)

    def start_spot_check(self, size: Annotated[int, Field(gt=0)] = USUAL_SIZE) -> None:
        """Unless one is going on."""
        with self._labels.lock:
            if not (views := self._overview.views()).hidden:
                spot_check.start(self._labels, views.fitted, views.open_images, size)

    def cancel_spot_check(self) -> None:
        """Its labels stay, as ordinary ones. A finished one cannot be taken back."""
        with self._labels.lock:
            if (check := SpotCheck.of(self._catalogue, self._labels)).waiting or check.skipped:
                self._labels.draw(dict.fromkeys(check.images, ""))

    def tuning_seconds(self) -> float:
        """The time that Improve offers. It depends on the CPU, which takes torch to tell."""
        run = Run(self._tuning, None, False, 0)
        return self._tuning.time_limit or run.trainer("tune").config.time_limit

    def improve(self, seconds: Annotated[float, Field(gt=0, le=86_400)]) -> None:
        self._improver.improve(self._tuning_request(seconds))

    def use_model(self, improved: bool) -> None:
        self._improver.switch(improved)

    def cancel_improving(self) -> None:
        self._improver.cancel()

    def export(self, name: ExportName, path: Annotated[str, Field(pattern=r"^[^\x00]+$")]) -> str:
        """`path` is relative to the table's folder. Returns it in full, once it is written."""
        self._exports.write(name, place := place_of(self._labels.path, path))
        return str(place)

    def cancel_export(self) -> None:
        self._exports.cancel()

    def _fit_to_label(self, images: list[int]) -> list[int]:
        """Without those whose files are no longer what was shown, unless they have a row."""
        catalogue, said = self._catalogue, self._labels.rows.said
        readable = (image for image in images if image in said or image not in catalogue.unreadable)
        fit = [image for image in readable if image in said or catalogue.is_intact(image)]
        if images and not fit:
            cause = "An image that is unreadable, gone or replaced cannot be labelled."
            raise HandfulError(self._labels.problem or cause)
        if left := len(images) - len(fit):
            self._notices.add(f"Left out, as unreadable or gone: {counted(left, 'image')}.")
        return fit

    def _tuning_request(self, seconds: float) -> TuningRequest:
        pile, examples = self._assistant.pile, self._labels.examples()
        if pile and pile.inherited.least_classes == 1:
            raise HandfulError(
                "Beside a normal class there is nothing to train. Labels improve it."
            )
        if len({label for _, label in examples}) < 2:
            raise HandfulError("Improving needs labelled images of two classes or more.")
        if pile is None:
            raise HandfulError("The model has not been loaded yet.")
        if lacking := len(inherited_labels(pile, self._labels)):
            raise HandfulError(f"Improving needs the files of {lacking:,} of the saved examples.")
        check_predictor_folder(self._models.folder)
        items, labels = zip(*examples, strict=True)
        others = [self._catalogue.items[image] for image in self._overview.views().open_images]
        origin = None if self._start.is_default else self._start.open_model()
        options = replace(self._tuning, time_limit=seconds, verbose=False)
        data = items, labels, others, self._decoding, origin, self._start.look
        return TuningRequest(options, self._improver.scratch, data)

    def _heat_of(self, image: int) -> Floats | None:
        """None until it has a guess, and while a spot check hides that."""
        guesses, known = self._assistant.guesses, self._known(image)
        if not (guesses and guesses.close and guesses.guess_for(known)):
            return None
        is_hidden = known in SpotCheck.of(self._catalogue, self._labels).waiting
        is_shown = not is_hidden and self._catalogue.is_intact(known)
        return heat_map(guesses.close, self._item(image)) if is_shown else None

    def _known(self, image: int) -> int:
        if not 0 <= image < len(self._catalogue.paths):
            raise HandfulError(f"There is no image {image}.")
        return self._catalogue.current(image)

    def _item(self, image: int) -> Item:
        return replace(self._catalogue.items[self._known(image)], decoding=self._decoding)

    def _name_of(self, image: int) -> str:
        """That of its own file, even if that is gone."""
        is_gone = image < 0 or image in self._catalogue.kept
        return self._labels.rows.name_of(image)[0] if is_gone else self._catalogue.items[image].name
