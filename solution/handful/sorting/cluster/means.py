"""Where the work on a pile is done, and who is told how far it has got."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import NamedTuple

from handful.core.choices import BACKENDS
from handful.core.errors import HandfulError
from handful.core.settings import one_of
from handful.training.runs.progress import PileProgress
from .workers import Workers


class Means(NamedTuple):
    """By default, this process works, and says nothing."""

    workers: Workers | None = None
    progress: PileProgress = PileProgress()


HERE = Means()


def check_backend(backend: str, address: str | None) -> None:
    one_of(backend, BACKENDS, "back end")
    if address is not None and backend != "ray":
        raise HandfulError("An address is a Ray cluster's, so it needs the back end ray.")


@contextmanager
def means_on(
    backend: str = "local", address: str | None = None, verbose: bool = False, advice: str = ""
) -> Iterator[Means]:
    """`advice` follows the time that a long run is expected to take."""
    check_backend(backend, address)
    with (
        Workers(address) if backend == "ray" else nullcontext() as workers,
        closing(PileProgress(verbose, advice)) as progress,
    ):
        yield Means(workers, progress)
