"""Ray's driver for a pile. Ray Data places each batch, holds reading back and retries."""

import logging
import pickle
import threading
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from handful.core.errors import HandfulError
from handful.training.backends.ray.driver import Driver
from . import tasks
from .parcels import Parcel, Root

_MOST_CORES = 4  # Of a worker. Each holds the model, so fewer would need more memory.
_WATCH_SECONDS, _PROBE_SECONDS, _EMPTY_SECONDS = 2.0, 30.0, 30.0
_NODE = "ray.io/node-id"


class _Shape(NamedTuple):
    """The workers that a cluster has room for: one for each GPU, or else for every few cores."""

    nodes: tuple[str, ...]
    workers: int
    cores: int
    gpus: int

    @classmethod
    def now(cls) -> "_Shape":
        from handful.training.backends.ray.reservations import living_nodes

        nodes = [node for node in living_nodes() if node.cores]
        if with_gpus := [node for node in nodes if node.gpus]:
            cores = max(1, min(node.cores // node.gpus for node in with_gpus))
            workers = sum(node.gpus for node in with_gpus)
            return cls(tuple(node.id for node in with_gpus), workers, cores, 1)
        cores = min([_MOST_CORES, *(node.cores for node in nodes)])
        workers = sum(node.cores // cores for node in nodes)
        return cls(tuple(node.id for node in nodes), workers, cores, 0)

    @property
    def resources(self) -> dict[str, int]:
        return {"num_cpus": self.cores, "num_gpus": self.gpus}


class Pipeline(Driver):
    """Runs each window of batches that `Workers` sends as one dataset."""

    def run(self) -> None:
        import ray.data

        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        self._shared: dict[tuple[Root, str], bool] = {}
        threading.Thread(target=self._watch, daemon=True).start()
        self._send(("connected", _Shape.now().workers))
        shipments = {}
        while True:
            match self._inbox.get():
                case "work", key, shipment:
                    shipments[key] = ray.put(shipment)
                case "window", key, window, parcels:
                    self._send(("end", window, self._run_window(shipments[key], window, parcels)))

    def _run_window(self, shipment: Any, window: int, parcels: Sequence[Parcel]) -> str:
        """Returns why some batches have no outcome, if any has none."""
        import ray.data

        while not (shape := _Shape.now()).workers:
            time.sleep(_WATCH_SECONDS)  # `_watch` ends the wait.
        rows = [{"batch": n, "content": pickle.dumps(own)} for n, own in enumerate(parcels)]
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
        if roots := self._not_shared(parcels, shape):
            here = {_NODE: ray.get_runtime_context().get_node_id()}
            # Ray would lend it a process that holds a model, and start another for that.
            apart = {"env_vars": {"HANDFUL_PACKS": "1"}}
            where = {"num_cpus": 0, "label_selector": here, "runtime_env": apart}
            one_at_a_time = ray.data.TaskPoolStrategy(size=1)
            dataset = dataset.map(partial(tasks.pack, roots=roots), compute=one_at_a_time, **where)
        work = partial(tasks.work_on, shipment=[shipment], cores=shape.cores)
        # Without `max_calls`, Ray would end a process that has used a GPU after every task.
        dataset = dataset.map(work, **shape.resources, max_calls=0)
        try:
            for block in dataset.iter_batches(batch_size=None, prefetch_batches=0):
                for batch, content in zip(block["batch"], block["content"], strict=True):
                    self._send(("outcome", window, int(batch), bytes(content)))
        except ray.exceptions.RayError as error:
            return str(error).strip().splitlines()[-1]
        return ""

    def _not_shared(self, parcels: Sequence[Parcel], shape: _Shape) -> set[Root]:
        """The folders and zips of which some node cannot read a sample file."""
        import ray

        samples = dict(pair for parcel in parcels for pair in parcel.each_alone())
        if self._options.address is None:
            return set()
        probe = ray.remote(**shape.resources, max_calls=0, max_retries=0)(tasks.has_file)
        asked = {
            probe.options(label_selector={_NODE: node}).remote(sample): (root, node)
            for root, sample in samples.items()
            for node in shape.nodes
            if (root, node) not in self._shared
        }
        ray.wait(list(asked), num_returns=len(asked), timeout=_PROBE_SECONDS)
        for answer, place in asked.items():
            try:
                self._shared[place] = ray.get(answer, timeout=0)
            except ray.exceptions.RayError:  # Its node is busy, or lost.
                self._shared[place] = False
                ray.cancel(answer)
        return {root for root in samples if not all(self._shared[root, n] for n in shape.nodes)}

    def _watch(self) -> None:
        """Ray Data would wait for ever."""
        seen_at = time.monotonic()
        with self._exit_on_error():
            while time.monotonic() - seen_at < _EMPTY_SECONDS:
                time.sleep(_WATCH_SECONDS)
                self._check_head()
                seen_at = time.monotonic() if _Shape.now().workers else seen_at
            raise HandfulError("The Ray cluster has no node with a core")


main = Pipeline.main
