"""A list of lazy values, with the maps and sums that fitting needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, Self

from dask.task_spec import Task, TaskRef

from ridgewise.engines.cluster.scheduler import Cluster, Graph, LocalScheduler, current_scheduler, new_name

_FAN_IN = 4


@dataclass(frozen=True)
class Partitions:
    """Plain Dask tasks. `dask.delayed` would copy and optimise the graph on each of a solve's passes."""

    scheduler: Cluster | LocalScheduler
    graph: Graph
    keys: list[Any]

    @classmethod
    def of(cls, collection: Any) -> Self:
        """The row partitions of a Dask array or data frame."""
        if hasattr(collection, "rechunk"):
            collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        # Optimised one by one, X and y would each get a shuffle of their own, and so different orders.
        parts = collection.to_delayed(optimize_graph=False)
        parts = parts if isinstance(parts, list) else parts.ravel()
        return cls(current_scheduler(), dict(parts[0].dask), [part.key for part in parts])

    @classmethod
    def calling(cls, functions: Iterable[Callable[[], Any]]) -> Self:
        return cls(current_scheduler(), {}, []).derive("read", ((function, ()) for function in functions))

    def __len__(self) -> int:
        return len(self.keys)

    def beside(self, others: Iterable["Partitions"]) -> Self:
        """The same values, in a graph from which `derive` can reach those of the others too."""
        return replace(self, graph=reduce(dict.__or__, (other.graph for other in others), self.graph))

    def derive(self, purpose: str, calls: Iterable[tuple[Callable[..., Any], Sequence[Any]]]) -> Self:
        """A new value for each function, which is called with the values of its keys."""
        name = new_name(purpose)
        tasks = {
            (name, index): Task((name, index), function, *map(TaskRef, keys))
            for index, (function, keys) in enumerate(calls)
        }
        return replace(self, graph=self.graph | tasks, keys=list(tasks))

    def map(self, purpose: str, function: Callable[..., Any], *arguments: Iterable[Any]) -> Self:
        """`function(*own_arguments, value)` for each value."""
        rows = zip(self.keys, *arguments, strict=True)
        return self.derive(purpose, ((partial(function, *own), [key]) for key, *own in rows))

    def select(self, indices: Iterable[int]) -> Self:
        return replace(self, keys=[self.keys[index] for index in indices])

    def compute(self) -> list[Any]:
        return self.scheduler.compute(self.graph, self.keys)

    def kept(self) -> Self:
        """Computed once, and held for later passes for as long as the result lives."""
        return replace(self, graph=self.scheduler.keep(self.graph, self.keys))

    def sum(self) -> tuple[Any, ...]:
        """Add up tuples of arrays, in an order that neither timing nor a dead worker affects."""
        if isinstance(self.scheduler, LocalScheduler):
            return self._running_sum().compute()[0]
        level = self
        while len(level) > 1:
            starts = range(0, len(level), _FAN_IN)
            level = level.derive("add", [(_add, level.keys[start : start + _FAN_IN]) for start in starts])
        return level.compute()[0]

    def _running_sum(self) -> Self:
        """A chain holds two terms at a time, where a tree holds some for each of its levels."""
        name, graph, total = new_name("add"), dict(self.graph), self.keys[0]
        for index, key in enumerate(self.keys[1:]):
            graph[name, index] = Task((name, index), _add, TaskRef(total), TaskRef(key))
            total = name, index
        return replace(self, graph=graph, keys=[total])


def _add(*terms: tuple[Any, ...]) -> tuple[Any, ...]:
    # A job gives a plain zero where it has nothing to add, and that is not worth copying an array for.
    return tuple(
        reduce(add, [each for each in same if type(each) is not float or each] or same[:1])
        for same in zip(*terms, strict=True)
    )
