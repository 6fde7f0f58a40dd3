"""Running task graphs on the current Dask cluster, or on this machine where there is none."""

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

import dask
from dask.base import get_scheduler
from dask.local import get_sync
from dask.task_spec import DataNode
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, wait
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from ridgewise.engines.cluster.workers import with_tiles_reused

Graph = dict[Any, Any]
_PATIENCE = "distributed.comm.timeouts.connect"


def new_name(purpose: str) -> str:
    return f"ridgewise-{purpose}-{uuid4().hex}"


class LocalScheduler:
    """Runs one task at a time, so that one partition is in memory and its task has all the threads."""

    def compute(self, graph: Graph, keys: list[Any]) -> list[Any]:
        return list(get_sync(graph, keys))

    def keep(self, graph: Graph, keys: list[Any]) -> Graph:
        """Compute the keys, and return a graph that holds their results."""
        return {key: DataNode(key, value) for key, value in zip(keys, self.compute(graph, keys), strict=True)}


class Cluster:
    """Dask itself recomputes what a dead worker held. This only explains a loss that it cannot repair."""

    def __init__(self, client: Client) -> None:
        self.client = client

    def compute(self, graph: Graph, keys: list[Any]) -> list[Any]:
        return self.gather(list(self.keep(graph, keys).values()))

    def keep(self, graph: Graph, keys: list[Any]) -> Graph:
        """Start computing the keys, and return a graph that refers to their results on the workers."""
        with self.explained():
            return dict(zip(keys, self.client.get(graph, keys, sync=False), strict=True))

    def share(self, value: Any) -> Future:
        """Send a value through the scheduler, which can restore it. A scattered one dies with its worker."""
        key = new_name("shared")
        return self.keep({key: DataNode(key, value)}, [key])[key]

    def stream(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Iterable[tuple[Any, Any]]
    ) -> Iterator[tuple[Any, Any]]:
        """For each label and value, in order, the label and `function(shared, value)`. Few are in flight."""
        remote, ahead = self.share(shared), 2 * len(self.threads())
        pending: deque[tuple[Any, Future]] = deque()

        def finish() -> tuple[Any, Any]:
            label, future = pending.popleft()
            return label, self.gather([future])[0]

        for index, (label, value) in enumerate(items):
            pending.append((label, self.start(index, self.threads(), "batch", function, remote, value)))
            if len(pending) > ahead:
                yield finish()
        while pending:
            yield finish()

    def start(self, turn: int, threads: list[str], purpose: str, *call: Any) -> Future:
        """Deal a call to the next of the threads, or to any other if its worker dies.

        Left to itself, Dask would queue all calls at the one worker that has their shared argument.
        """
        worker = threads[turn % len(threads)] if threads else None
        with self.explained():
            return self.client.submit(
                with_tiles_reused,
                *call,
                key=new_name(purpose),
                workers=worker,
                allow_other_workers=worker is not None,
            )

    def gather(self, futures: list[Future]) -> list[Any]:
        with self.explained():
            self._wait(futures)
            return self.client.gather(futures)

    def threads(self) -> list[str]:
        """The address of each worker, once for each of its threads."""
        return [
            address
            for address, count in sorted(self._ask(self.client.nthreads).items())
            for _ in range(count)
        ]

    def memory(self) -> float:
        """The sum of the workers' memory limits."""
        workers = self._ask(lambda: self.client.sync(self.client.scheduler.identity))["workers"]
        return sum(worker["memory_limit"] or float("inf") for worker in workers.values())

    def _ask(self, question: Any) -> Any:
        if self.client.status != "running":
            raise _lost("the connection to its scheduler is closed")
        try:
            return question()
        except OSError as error:
            raise _lost("its scheduler does not answer") from error

    def _wait(self, futures: list[Future]) -> None:
        """Dask would wait for ever on a cluster whose workers are all gone."""
        patience, last_seen = parse_timedelta(dask.config.get(_PATIENCE)), time.monotonic()
        while True:
            with suppress(TimeoutError), self.client.as_current():
                wait(futures, timeout=1)
                return
            if any(future.status == "error" for future in futures):
                return
            if self.threads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > patience:
                raise _lost(f"it has had no worker for {patience:g} s (Dask's setting {_PATIENCE})")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                # Its advice, to scatter, would leave nothing to recompute from.
                warnings.filterwarnings("ignore", "Sending large graph")
                yield
        except KilledWorker as error:
            raise _lost(
                "one task killed each worker that ran it. That usually means too little memory: "
                "use smaller partitions or a lower rank"
            ) from error
        except (CancelledError, ClosedClientError, CommClosedError) as error:
            raise _lost("its scheduler stopped, or data that only it held is gone") from error


def _lost(cause: str) -> ConnectionError:
    return ConnectionError(
        f"The Dask cluster was lost: {cause}. Check the scheduler and its workers, and run this again."
    )


def current_scheduler() -> Cluster | LocalScheduler:
    client = getattr(get_scheduler(), "__self__", None)
    return Cluster(client) if isinstance(client, Client) else LocalScheduler()
