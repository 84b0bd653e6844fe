"""Everything that can be done with a pile that is being labelled, in terms of plain data."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from handful.core.errors import HandfulError, trying_to
from handful.sorting.learning.options import Options
from handful.sorting.predictor.storage import check_predictor_folder
from handful_data.errors import InputError, UnreadableImageError
from .assistant import Assistant
from .exports import ExportName, Exports
from .guesses import inherited_labels
from .improvement import Improvement, TuningRequest
from .project.catalogue import Catalogue
from .project.labels import Labels
from .project.marks import NONE, OPEN, SKIPPED, Mark
from .project.notices import Notices
from .spot_check import SpotCheck
from .starting import Start, prepare
from .views import ENOUGH_TO_GROUP, Section, ViewName, Views

_WATCH_SECONDS = 0.5
_NEAREST_SHOWN = 4

Json = dict[str, Any]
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
        self._start, self._tuning, self._allow = start, tuning, allow
        self._decoding, self._open_pile = prepare(start, catalogue, labels)
        self._assistant = Assistant(catalogue, labels)
        self._spot_check: SpotCheck | None = None
        self._improvement: Improvement | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()
        self._assistant.start(self._open_pile)
        threading.Thread(target=self._watch, args=(stop,), daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            self._assistant.stop()
            self.cancel_improving()
            with self._labels.lock:  # A save that has begun is finished.
                pass

    def version(self) -> int:
        """A number that is quick to compute, and changes whenever `state` does."""
        assistant, labels, catalogue = self._assistant, self._labels, self._catalogue
        replaced = (
            *(assistant.guesses, assistant.estimate, self._spot_check),
            *(self._notices.shown, catalogue.gone, catalogue.unreadable),
        )
        progress = self._improvement and self._improvement.progress()
        problems = labels.problem, assistant.problem
        facts = assistant.inputs, assistant.answered, assistant.settled, len(catalogue.paths)
        return hash((*map(id, replaced), facts, progress, problems)) % 2**48

    def state(self) -> Json:
        version, assistant, labels = self.version(), self._assistant, self._labels
        inputs, answered, settled = assistant.inputs, assistant.answered, assistant.settled
        views = self._views()
        counts, guessed, usable = labels.counts(), views.guess_counts(), self._catalogue.usable()
        pile, estimate = usable & self._catalogue.pile, assistant.estimate
        if estimate and math.isnan(estimate.accuracy):
            estimate = None
        return {
            "version": version,
            "revision": inputs.revision,
            "answered": answered.revision,
            "is_answered": answered == inputs,
            "is_settled": settled == inputs,
            "title": ", ".join(Path(os.path.abspath(s)).name for s in self._catalogue.sources),
            "table": str(labels.path),
            "images": len(pile),
            "marked": len(pile.intersection(views.marks)) - counts[SKIPPED],
            "embedded": [self._embedded(), len(usable)],
            "is_ready": self._is_ready(),
            "has_guesses": views.fitted is not None,
            "classes": [
                {"name": name, "key": key, "count": counts[own], "guessed": guessed.get(own, 0)}
                for name, key, _ in labels.classes
                for own in [Mark(name)]
            ],
            "none": {"count": counts[NONE], "guessed": guessed.get(NONE, 0)},
            "skipped": counts[SKIPPED],
            "unreadable": len(views.unreadable()[0].images),
            "missing": len(labels.rows.lost()),
            "estimate": estimate and {"accuracy": estimate.accuracy, "interval": estimate.interval},
            "spot_check": self._spot_check and self._spot_check.result(views.marks, usable),
            "improving": self._improvement and self._improvement.progress(),
            "tuning_seconds": self._tuning.time_limit,
            "problems": list(filter(None, (labels.problem, assistant.problem))),
            "notices": [[number, *notice] for number, notice in self._notices.shown.items()],
        }

    def view(self, name: ViewName, subject: Id | Mark | None = None) -> Json:
        """`subject` is the image that others are to be `like`, or a `guessed` or `marked` class."""
        revision, views = self._labels.revision, self._views()
        is_early = name in ("groups", "next") and not self._is_ready()
        if is_early:
            sections = views.sample()
        elif name == "spot":
            sections = [Section(self._spot_check.images)] if self._spot_check else []
        elif name == "like" and isinstance(subject, int):
            sections = views.like(self._known(subject))
        elif name in ("guessed", "marked") and isinstance(subject, Mark):
            sections = getattr(views, name)(subject)
        elif name in ("like", "guessed", "marked"):
            raise HandfulError(f"The view {name} needs another subject.")
        else:
            sections = getattr(views, name)()
        found = [section._asdict() for section in sections if section.images]
        return {"revision": revision, "is_early": is_early, "sections": found}

    def describe(self, images: list[Id]) -> Json:
        """Each image's name, mark and guess."""
        revision, views = self._labels.revision, self._views()
        classes = {NONE, *(Mark(own.name) for own in self._labels.classes)}

        def one(asked: int) -> Json:
            image = self._known(asked)
            guess = views.guess_for(image)
            is_gone = image in self._catalogue.gone
            return {
                "id": asked,
                "name": self._catalogue.items[image].name,
                "mark": views.marks.get(image, OPEN),
                "guess": guess if guess and guess[0] in classes else None,
                "error": "It is gone." if is_gone else self._catalogue.unreadable.get(image),
            }

        return {"revision": revision, "images": list(map(one, images))}

    def nearest(self, image: Id) -> Json:
        """`describe` of the labelled images that are most like this one."""
        views = self._views()
        others = [i for i, mark in views.marks.items() if mark.label and i != image]
        is_blind = self._known(image) in views.hidden
        return self.describe([] if is_blind else views.nearest(image, others, _NEAREST_SHOWN))

    def jpeg(self, image: int, side: int) -> bytes:
        """The image as the model sees its colours, at most `side` pixels wide and high."""
        item = replace(self._catalogue.items[self._known(image)], decoding=self._decoding)
        try:
            return item.jpeg(side)
        except UnreadableImageError as error:
            raise HandfulError(str(error)) from error

    def mark(self, markings: list[Marking], tab: str, seen: int, only_open: bool = False) -> int:
        """This and the next three return a revision, as `Labels` explains."""
        marks = {
            self._known(image): Mark(label, "" if label else aside)
            for images, label, aside in markings
            for image in images
        }
        # A new row for such a file would make `--support` refuse the table.
        unfit = self._catalogue.gone.union(self._catalogue.unreadable)
        usable = {i: own for i, own in marks.items() if i not in unfit or i in self._labels.marks}
        if marks and not usable:
            raise HandfulError("An image that is unreadable or gone cannot be labelled.")
        revision = self._labels.mark(usable, tab, seen, only_open)
        if self._spot_check:
            self._spot_check.note({i: m for i, m in self._labels.marks.items() if i in marks})
        return revision

    def add_class(self, name: str, tab: str) -> int:
        return self._labels.add_class(name, tab)

    def rename_class(self, old: str, new: str | None, tab: str) -> int:
        revision = self._labels.rename(old, new, tab)
        if self._spot_check and new:
            self._spot_check.rename(Mark(old), Mark(new.strip()))
        return revision

    def undo(self, revision: int, tab: str) -> int:
        return self._labels.undo(revision, tab)

    def dismiss(self, notice: int) -> None:
        self._notices.dismiss(notice)

    def start_spot_check(self) -> None:
        views = replace(self._views(), hidden=())
        self._spot_check = SpotCheck(views.fitted, views.open_images)

    def improve(self, seconds: Annotated[float, Field(gt=0, le=86_400)]) -> None:
        with self._labels.lock:
            if self._improvement and self._improvement.progress():
                raise HandfulError("It is already improving.")
            request = self._tuning_request(seconds)
            parts = self._catalogue, self._assistant, self._notices
            self._improvement = Improvement(request, self._allow, *parts)

    def cancel_improving(self) -> None:
        if self._improvement:
            self._improvement.cancel()

    def export(self, name: ExportName, path: Annotated[str, Field(pattern=r"^[^\x00]+$")]) -> str:
        """`path` is relative to the table's folder. Returns it in full."""
        place, assistant = self._labels.path.parent / os.path.expanduser(path), self._assistant
        guesses = assistant.full_guesses() if name in ("csv", "folders") else None
        exports = Exports(self._catalogue, self._labels, assistant.pile, guesses)
        with trying_to(f"write {place}"):
            getattr(exports, name)(place)
        return os.path.abspath(place)

    def _tuning_request(self, seconds: float) -> TuningRequest:
        pile, examples = self._assistant.pile, self._labels.examples()
        if len({label for _, label in examples}) < 2:
            raise HandfulError("Improving needs labelled images of two classes or more.")
        if pile is None:
            raise HandfulError("The model has not been loaded yet.")
        if lacking := len(inherited_labels(pile, self._labels)):
            raise HandfulError(f"Improving needs the files of {lacking:,} of the saved examples.")
        table = self._labels.path
        check_predictor_folder(out := table.with_name(f"{table.stem}-improved"))
        items, labels = zip(*examples, strict=True)
        others = [self._catalogue.items[image] for image in self._views().open_images]
        origin = None if self._start.is_default else self._start.open_model()
        options = replace(self._tuning, time_limit=seconds, verbose=False)
        return TuningRequest(options, out, (items, labels, others, self._decoding, origin))

    def _embedded(self) -> int:
        pile = self._assistant.pile
        return len(self._catalogue.usable().intersection(pile.rows)) if pile else 0

    def _is_ready(self) -> bool:
        return self._embedded() >= min(len(self._catalogue.usable()), ENOUGH_TO_GROUP)

    def _views(self) -> Views:
        marks, assistant = self._labels.marks, self._assistant
        hidden = self._spot_check.waiting(marks) if self._spot_check else ()
        found = assistant.pile, assistant.guesses, assistant.estimate
        return Views(self._catalogue, marks, *found, hidden)

    def _known(self, image: int) -> int:
        if not 0 <= image < len(self._catalogue.paths):
            raise HandfulError(f"There is no image {image}.")
        return self._catalogue.current(image)

    def _watch(self, stop: threading.Event) -> None:
        has_compared, last_error = False, ""
        while not stop.wait(_WATCH_SECONDS):
            try:
                if self._catalogue.has_changed():
                    found = self._catalogue.list_again()
                    with self._labels.lock:
                        self._catalogue.update(*found)
            except (HandfulError, InputError) as error:
                if str(error) != last_error:
                    self._notices.add(f"New and moved images cannot be seen. {error}")
                last_error = str(error)
            self._labels.watch()
            if not has_compared and self._assistant.embedded >= len(self._catalogue.usable()):
                has_compared = True
                self._labels.warn_of_replaced_files()
