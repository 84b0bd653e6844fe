"""The public `Predictor`."""

import itertools
import weakref
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from handful.core.arrays import Floats
from handful.core.choices import PredictorMode
from handful.core.errors import HandfulError
from handful.model.estimate import Estimate
from handful.sorting.boxes.box import Box
from handful.sorting.boxes.marking import with_marks
from handful.sorting.boxes.regions import Regions
from handful.sorting.boxes.writing_back import LISTED, region_writer
from handful.sorting.cluster.means import means_on
from handful.sorting.images.items import Item, items_of
from handful.sorting.images.labels import labelled
from handful.sorting.pile.audit import estimate_of
from handful.sorting.pile.suggestions import Suggestion, audit_items, audited, suggestions
from handful.sorting.predictor import editing
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.answers import Prediction, Question
from handful.sorting.predictor.heat import heat_map
from handful.sorting.predictor.loading import AnyPath
from handful.sorting.predictor.storage import holding, revision_of, save_predictor
from handful.sorting.predictor.support import Support, with_examples
from handful.sorting.predictor.teaching import MOST_FITTED
from handful.sorting.review import Review
from handful.sorting.students.distillation import Distillation
from handful.sorting.students.route import Route, agreement_of, route_for


class Scale(TypedDict, total=False):
    """The options with which a `Predictor` gets through a large pile sooner.

    Attributes:
        cascade: Let a quick student answer the images that it is sure of.
        agreement: The share of each class that keeps the predictor's own answer in a cascade.
            Giving it asks for one. None means 0.9.
        backend: "ray" reads the images on a cluster, or on all of this machine's GPUs.
        address: The Ray cluster to join, as HOST:PORT. None starts Ray here.
    """

    cascade: bool
    agreement: float | None
    backend: str
    address: str | None


class Predictor:
    """Labels images with the classes that it learnt from a few examples.

    `Model.fit`, `tune` and `load_predictor` make one. Threads may share it.
    """

    def __init__(self, answerer: Answerer) -> None:
        self._model, self._answerer = answerer.model, answerer
        self._revisions: dict[Path, str | None] = {}
        """Of the folder that it was loaded from, as this predictor last saw it."""

    @property
    def _support(self) -> Support:
        return self._answerer.support

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, sorted. `unknown` is one of them if some examples are of no class."""
        return self._answerer.classes

    @property
    def examples(self) -> list[tuple[str, Any]]:
        """Each example's path, or else its place among the images given, and its class."""
        return list(dict.fromkeys(zip(self._support.names, self._support.labels, strict=True)))

    @property
    def mode(self) -> PredictorMode:
        """The query mode: see `Model.fit`."""
        return self._answerer.mode

    @property
    def look(self) -> str:
        """ "close" if it sees an image's patches apart, and otherwise "whole": see `Model.fit`."""
        return "close" if self._support.close else "whole"

    @property
    def normal(self) -> Any:
        """The class, such as good parts, beside which whatever is unlike it is flagged, or None."""
        return self._support.normal

    @property
    def pixel_ranges(self) -> list[tuple[float, float]]:
        """The values that become black and white in images of more than 8 bits.

        There is one pair for all channels or one for each, and none if no example was that deep.
        """
        return list(self._support.decoding.ranges)

    @property
    def distillation(self) -> Distillation | None:
        """If `distil` made it, how it compared with its teacher."""
        return Distillation.of(self._model)

    def __repr__(self) -> str:
        images = len(self._support.labels)
        return f"<Predictor of {len(self.classes_)} classes from {images} images>"

    def predict(
        self,
        images: Any,
        *,
        unknown: Any = None,
        min_familiarity: float | None = None,
        **scale: Unpack[Scale],
    ) -> NDArray[Any]:
        """Return an array with each image's class, or None where an image is unreadable.

        Args:
            images: One or many of: paths of files, folders or zips; Pillow images; NumPy arrays or
                torch tensors of pixels, 0 to 255 or 0 to 1; or a torch dataset.
            unknown: The label for images that fit no class. With None, every image gets a class,
                unless the predictor has a `normal` one. That label is then "unknown".
            min_familiarity: About what share of the classes' own images may be called `unknown`.
                None means 0.1, or the false-alarm rate that was saved with the predictor.
            scale: For a large pile: `cascade`, `agreement`, `backend` and `address`. See `Scale`.

        Raises:
            HandfulError: A path does not exist, an array is no image, `unknown` names a class,
                the `normal` class has too few examples for `min_familiarity`, or Ray cannot be had.
        """
        images = self._gathered(images)
        answers = self.explain(images, unknown=unknown, min_familiarity=min_familiarity, **scale)
        labels = [answer.label for answer in answers]
        plain = set(labels) <= set(self.classes_.tolist())
        return np.array(labels, dtype=self.classes_.dtype if plain else object)

    def predict_proba(self, images: Any, **scale: Unpack[Scale]) -> Floats:
        """Return probabilities [images, classes], in the order of `classes_`.

        An unreadable image's row is NaN. The arguments and errors are as for `predict`.
        """
        rows = [answer.probabilities for answer in self.explain(self._gathered(images), **scale)]
        return np.array(rows).reshape(-1, len(self.classes_))

    def explain(
        self,
        images: Any,
        *,
        top: int = 0,
        nearest: int = 0,
        unknown: Any = None,
        min_familiarity: float | None = None,
        **scale: Unpack[Scale],
    ) -> Iterator[Prediction]:
        """Yield a `Prediction` for each image, in order, as the images are read.

        In `auto` mode a stream, such as a camera's frames, is answered as it comes, and so
        teaches nothing.

        Args:
            top: How many of the likeliest classes to list.
            nearest: How many of the most similar examples to list.
            images, unknown, min_familiarity, scale: As for `predict`, whose errors it raises too.
        """
        backend, address, agreement = _checked(**scale)
        if (self.mode == "joint" or agreement) and _is_stream(images):
            images = list(self._items(images))
        answerer, question = self._answerer.asked(Question(top, nearest, unknown, min_familiarity))
        with ExitStack() as stack:
            route = Route(answerer, stack.enter_context(means_on(backend, address)))
            if not _is_stream(images):
                route = route_for(answerer, self._items(images), question, route.means, agreement)
            return _closing(route.explain(self._items(images), question), stack.pop_all())

    def predict_regions(
        self,
        regions: Any,
        images: Any = (),
        *,
        out: AnyPath | None = None,
        unknown: Any = None,
        min_familiarity: float | None = None,
        **scale: Unpack[Scale],
    ) -> dict[str, list[Box]]:
        """Classify the boxes that a detector found, and return them by their image's path.

        A box that lies outside its image, has no size, or is for a missing file is named in a
        warning, and left out.

        Args:
            regions: The path of a file, folder or zip of boxes, or a mapping from each image's
                path to its `Box`es.
            images: The images, if they are not beside it. Only these are then answered.
            out: Also write them here, as `handful predict --regions` does.
            unknown, min_familiarity, scale: As for `predict`.

        Raises:
            HandfulError: `regions` has no known format, the wrong unit, or only bad boxes.
        """
        found = Regions(regions, list(self._items(images)), self._support.decoding)
        backend, address, agreement = _checked(**scale)
        with (
            region_writer(Path(out), found) if out else nullcontext() as write,
            means_on(backend, address) as means,
        ):
            answerer, question = self._answerer.asked(Question(LISTED, 0, unknown, min_familiarity))
            route = route_for(answerer, found.pile, question, means, agreement)
            answers = found.answered(route, question)
            if write:
                write(answers, self.classes_.tolist(), 0)
        boxes = dict[str, list[Box]]()
        for frame in found.classified(answers):
            boxes.setdefault(frame.item.name, []).extend(frame.boxes)
        return boxes

    def heat_map(self, image: Any) -> Floats:
        """Return where in one image the answer was decided: [rows, columns], from 0 to 1.

        The grid spans the whole image, with a cell a patch. It is cool where nothing is rare.

        Raises:
            HandfulError: The predictor's `look` is not "close", or that is not one readable image.
        """
        if len(items := list(itertools.islice(self._items(image), 2))) != 1:
            raise HandfulError("A heat map is of one image.")
        return heat_map(self._answerer, items[0])

    def review(
        self,
        images: Any,
        *,
        accept: float | None = None,
        may_miss: Mapping[Any, float] | None = None,
        unknown: Any = None,
        min_familiarity: float | None = None,
        **scale: Unpack[Scale],
    ) -> Review:
        """Answer a whole pile, and return the `Review` that counts it, sorts it and shows it.

        Args:
            accept: The share of the accepted answers that should be right. None means 0.95.
            may_miss: For a class that matters, the share of its images that may be accepted as
                another class, such as `{"faulty": 0.05}`.
            images, unknown, min_familiarity, scale: As for `predict`, whose errors it raises too.
        """
        question = Question(unknown=unknown, min_familiarity=min_familiarity)
        (backend, address, agreement), pile = _checked(**scale), list(self._items(images))
        with means_on(backend, address) as means:
            return Review(self._answerer, pile, question, accept, may_miss, means, agreement)

    def suggest(
        self, images: Any, count: int = 20, *, audit: int = 0, seed: int = 0, skip: Any = ()
    ) -> list[Suggestion]:
        """Return the `count` images that are most worth labelling next, best first.

        It never offers an example, or a near-duplicate of one or of another suggestion, so there
        may be fewer.

        Args:
            images: As for `predict`, whose errors it raises too.
            audit: Return this many images that are drawn at random instead. Once you `add` them
                with their labels, `review` and `estimate` rest on them.
            seed: It matters only for an audit, and for a pile of thousands.
            skip: More images that are not to be offered, such as those that you passed over.
        """
        pile, skipped = list(self._items(images)), list(self._items(skip))
        if audit:
            earlier = self._support.drawn
            items = audit_items(self._answerer, pile, audit, earlier.values(), seed)
            drawn = {**earlier, **{item.digest: item.drawn for item in items}}
            self._use(replace(self._support, drawn=drawn))
            return list(map(audited, items))
        return suggestions(self._answerer, pile, skipped, count, seed)

    def estimate(self) -> Estimate:
        """Return the `Estimate` of this predictor's accuracy, which needs no other images.

        It cross-validates the examples. If some were drawn for an audit, it rests on those.
        """
        return estimate_of(self._answerer)

    def teach(self, pile: Any) -> Self:
        """Learn from unlabelled images, in place of any earlier ones, and return this predictor.

        It then answers each image by itself, as `joint` mode would have answered this pile, and is
        saved and exported with what it has learnt. A pile that is too small changes nothing.

        Args:
            pile: Images as for `predict`, whose errors it raises too.
        """
        self._answerer = self._answerer.taught_by(self._items(pile))
        return self

    def add(self, support: Any, labels: Iterable[Any] | None = None, *, boxes: Any = None) -> Self:
        """Learn from more examples, of old classes or new, and return this predictor.

        An image that is already an example takes its new label. The arguments and errors are those
        of `Model.fit`.
        """
        images, given = labelled(support, labels, self._model.largest_view)
        images = with_marks(images, boxes, self._support.decoding, self.look)
        return self._use(with_examples(self._model, self._support, images, given))

    def remove(self, images: Any = None, *, classes: Iterable[Any] = ()) -> Self:
        """Forget some examples, or whole `classes`, and return this predictor.

        Args:
            images: Examples in any form that `predict` takes. A file that is gone is known by the
                path that `examples` shows.

        Raises:
            HandfulError: An image is no example, a class does not exist, or under two classes
                would be left. Nothing is then changed.
        """
        gone = [classes] if isinstance(classes, str) else list(classes)
        return self._use(editing.without(self._support, images, gone))

    def relabel(self, images: Any, label: Any) -> Self:
        """Give some examples another class, old or new, and return this predictor.

        `images` and the errors are as for `remove`.
        """
        return self._use(editing.relabelled(self._support, images, label))

    def rename(self, old: Any, new: Any = None) -> Self:
        """Rename a class, and return this predictor. If `new` exists already, the two merge.

        `old` may instead be a mapping from old names to new. The errors are as for `remove`.
        """
        changes = old if isinstance(old, Mapping) else {old: new}
        return self._use(editing.renamed(self._support, changes))

    def save(self, path: AnyPath) -> None:
        """Write the predictor to the folder `path`. It loads without the examples or a network.

        Raises:
            HandfulError: The folder holds something other than a predictor or cannot be written, or
                it is where this one was loaded from, and another has been saved there since.
        """
        with holding(folder := Path(path)):
            now = revision_of(folder)
            if now and self._revisions.get(folder.resolve(), now) != now:
                raise HandfulError(
                    f"{folder} has changed since this predictor was loaded, and saving would undo "
                    "that. Load it again and add your examples, or save to another folder."
                )
            save_predictor(self._model, self._support, self.mode, folder)
            if folder.resolve() in self._revisions:
                self._revisions[folder.resolve()] = revision_of(folder)

    def export(
        self, path: AnyPath, *, fallback: bool = False, min_familiarity: float | None = None
    ) -> None:
        """Write one ONNX file, from pixels to the probabilities of each image by itself.

        Args:
            path: The file. An earlier export there is replaced.
            fallback: If the winner cannot be exported, export the best candidate that can.
            min_familiarity: Beside a `normal` class, the false-alarm rate, as for `predict`. The
                file has the threshold inside.

        Raises:
            HandfulError: The `onnx` extra is missing, the model cannot be exported, or `path` holds
                another file.
        """
        from handful.sorting.exporting.onnx_file import export_onnx

        answerer = self._answerer.asked(Question(min_familiarity=min_familiarity))[0]
        export_onnx(answerer, Path(path), fallback)

    def _items(self, images: Any) -> Iterator[Item]:
        return items_of(images, self._model.largest_view)

    def _gathered(self, images: Any) -> Any:
        """A stream as a list, so that it can teach, unless that would fill the memory."""
        if self.mode != "auto" or not _is_stream(images):
            return images
        items, held, in_memory = self._items(images), list[Item](), 0
        for item in items:
            held.append(item)
            if (in_memory := in_memory + (item.pixels is not None)) > MOST_FITTED:
                return itertools.chain(held, items)
        return held

    def _use(self, support: Support) -> Self:
        self._answerer = Answerer(self._model, support, self.mode)
        return self


def _checked(
    *,
    cascade: bool = False,
    agreement: float | None = None,
    backend: str = "local",
    address: str | None = None,
) -> tuple[str, str | None, float | None]:
    return backend, address, agreement_of(cascade, agreement)


def _closing(answers: Iterator[Prediction], stack: ExitStack) -> Iterator[Prediction]:
    """The stack closes once they are used up, or dropped."""

    def each() -> Iterator[Prediction]:
        with stack:
            yield from answers

    weakref.finalize(result := each(), stack.close)
    return result


def _is_stream(images: Any) -> bool:
    """Whether going through them may use them up."""
    is_sequence = hasattr(images, "__getitem__") and hasattr(images, "__len__")
    return isinstance(images, Iterable) and not (is_sequence or isinstance(images, Set))
