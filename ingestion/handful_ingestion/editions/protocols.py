"""The meta-test protocol of each edition of the competition."""

from dataclasses import dataclass, replace

from handful_data.images.reading import Resize, resize_aligned, resize_smooth
from handful_data.sampler import TaskShape


@dataclass(frozen=True)
class Protocol:
    """One edition's image size, task shape, resizing, number of test tasks and default seed."""

    name: str
    side: int
    shape: TaskShape
    resize: Resize
    episodes: int
    """Test tasks in all, or for each dataset in 2022."""
    seed: int

    @property
    def uses_tensorflow(self) -> bool:
        return self.name != "2022"

    def with_queries(self, queries: int) -> "Protocol":
        return replace(self, shape=replace(self.shape, queries=queries))


PROTOCOLS = {
    "2020": Protocol("2020", 28, TaskShape.fixed(5, 1, 19), resize_aligned, 600, 0),
    # Its `run` module asks for 15 queries; its scoring program, alone, for 19.
    "2021": Protocol("2021", 128, TaskShape.fixed(5, 5, 15), resize_aligned, 600, 0),
    "2022": Protocol("2022", 128, TaskShape((2, 20), (1, 20), 20), resize_smooth, 100, 93),
}
