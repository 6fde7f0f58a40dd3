"""The arguments of a fit as blocks of rows, in which X, y and the rest line up."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from ridgewise.distributed import is_lazy
from ridgewise.engines import Engine
from ridgewise.engines.cluster.partitions import Partitions
from ridgewise.engines.cluster.products import ClusterEngine
from ridgewise.engines.cluster.scheduler import Cluster
from ridgewise.tables.batch import Batch, take

# Each block adds a task and a rank-sized result to every pass, so partitions are joined up to this size.
_BLOCK_BYTES = 24e6
# But never so far that a few workers could not share the work.
_FEWEST_BLOCKS = 8


def join_batches(batches: Sequence[Batch]) -> Batch:
    """One batch of all their rows."""
    return Batch(*(None if pieces[0] is None else join(pieces) for pieces in zip(*batches, strict=True)))


def join(pieces: Sequence[Any]) -> Any:
    """Arrays or tables of one kind, one below the other."""
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], pa.Table):
        return pa.concat_tables(pieces, promote_options="permissive")
    if hasattr(pieces[0], "iloc"):
        from dask.dataframe.dispatch import concat  # unlike pandas, it unites differing categories

        return concat(list(pieces))
    if sparse.issparse(pieces[0]):
        return sparse.vstack(pieces, format="csr")
    return (np.ma.concatenate if any(map(np.ma.isMaskedArray, pieces)) else np.concatenate)(pieces)


@dataclass(frozen=True)
class LazyData:
    """Each partition is a `Batch`. `counts` are their rows, and `size` is the bytes of them all."""

    batches: Partitions
    counts: np.ndarray
    size: float

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows are matched by position, so the arguments may be partitioned differently, or not at all.

        X may be a `LazyData` already, which holds the other arguments too.
        """
        if isinstance(X, cls):
            return X
        if y is None or X.ndim != 2:
            raise ValueError(
                "fit requires y to be passed, but the target y is None."
                if y is None
                else f"X must have two dimensions, rows and columns, but it has {X.ndim}."
            )
        given = Batch(X, y, sample_weight, groups)._asdict()
        lazy = {name: Partitions.of(values) for name, values in given.items() if is_lazy(values)}
        everything = replace(
            lazy["X"].beside(lazy.values()), keys=list(chain(*(parts.keys for parts in lazy.values())))
        )
        measured = iter(everything.map("measure", _measure).compute())
        shapes = {name: np.array(list(islice(measured, len(parts)))) for name, parts in lazy.items()}
        counts, size = shapes["X"][:, 0], float(sum(shape[:, 1].sum() for shape in shapes.values()))
        if not counts.sum():
            raise ValueError("X is empty: none of its partitions has a row.")
        columns = [
            _Column(name, counts.sum(), lazy[name].keys, shapes[name][:, 0])
            if name in lazy
            else _Column.in_memory(name, counts.sum(), values)
            for name, values in given.items()
        ]
        edges = block_edges(counts, size)
        calls = (_assembly(columns, start, stop) for start, stop in pairwise(edges))
        return cls(everything.derive("block", calls), np.diff(edges), size)

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def map(self, purpose: str, function: Callable[..., Any], *arguments: Iterable[Any]) -> Partitions:
        """`function(*own_arguments, batch)` for each batch. Its errors say which rows it was given."""
        return self.batches.map(purpose, partial(_located, function), self.starts, self.counts, *arguments)

    @property
    def on_cluster(self) -> bool:
        return isinstance(self.batches.scheduler, Cluster)

    def spreading(self, engine: Engine) -> Engine:
        """The engine that shares its products with the workers, if there are any."""
        scheduler = self.batches.scheduler
        return ClusterEngine(scheduler, engine) if isinstance(scheduler, Cluster) else engine

    def gather(self, engine: Engine) -> Batch:
        """All the rows, in this process."""
        purpose = f"A model that holds all {self.count:,} rows"
        engine.require_memory(3 * self.size, purpose, "Use approximation='nystrom', or set max_memory.")
        return join_batches(self.batches.compute())

    def take(self, positions: np.ndarray) -> Batch:
        """The rows at sorted positions."""
        return rows_at(self.batches, self.counts, positions)


def by_block(counts: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
    """Sorted positions among all rows, as positions within each block."""
    starts = np.cumsum(counts) - counts
    split = np.split(positions, np.searchsorted(positions, starts[1:]))
    return [own - start for own, start in zip(split, starts, strict=True)]


def rows_at(batches: Partitions, counts: np.ndarray, positions: np.ndarray) -> Batch:
    """The rows at sorted positions. Only the batches that hold some are read."""
    used = {index: rows for index, rows in enumerate(by_block(counts, positions)) if len(rows)}
    return join_batches(batches.select(used).map("sample", _take_from, used.values()).compute())


def _take_from(rows: np.ndarray, batch: Batch) -> Batch:
    return batch.take(rows)


def _located(function: Callable[..., Any], start: int, count: int, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except ValueError as error:
        raise ValueError(f"In the {count:,} rows from position {start:,}: {error}") from None


def _measure(part: Any) -> tuple[int, int]:
    from dask.sizeof import sizeof

    # A view is priced as its copy, which is what joining or keeping it takes.
    return part.shape[0], part.nbytes if isinstance(part, np.ndarray) else sizeof(part)


def block_edges(counts: np.ndarray, size: float, most: float = np.inf) -> list[int]:
    """The rows between blocks of whole partitions, with both ends. Joining stops at `most` bytes."""
    target = max(counts.sum() * min(_BLOCK_BYTES / size, most / size, 1 / _FEWEST_BLOCKS), 1)
    edges, end = [0], 0
    for count in counts.tolist():
        if end > edges[-1] and count and end + count - edges[-1] > target:
            edges.append(end)
        end += count
    return [*edges, end]


class _Column:
    """One argument of the fit: the keys and row counts of its partitions, or else its `values`."""

    def __init__(self, name: str, expected: int, keys: list[Any], counts: Any, values: Any = None) -> None:
        self.keys, self.values, self.ends = keys, values, np.cumsum(counts)
        self.starts = self.ends - counts
        if (count := self.ends[-1]) != expected:
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {expected} rows, but {name} has {count}."
            )

    @classmethod
    def in_memory(cls, name: str, expected: int, values: Any) -> Self:
        if values is not None and not hasattr(values, "iloc"):
            values = np.asarray(values)
            values = np.broadcast_to(values, expected) if values.ndim == 0 else values
        return cls(name, expected, [], [expected if values is None else len(values)], values)

    def cuts(self, start: int, stop: int) -> list[tuple[Any, int, slice]]:
        """For each partition with some of these rows: its key, its length, and the rows within it."""
        first, last = np.searchsorted(self.ends, [start, stop - 1], side="right")
        return [
            (self.keys[index], int(end - begin), slice(int(max(start - begin, 0)), int(stop - begin)))
            for index in (range(first, last + 1) if self.keys else ())
            if (end := self.ends[index]) > (begin := self.starts[index])
        ]


def _assembly(columns: list[_Column], start: int, stop: int) -> tuple[Callable[..., Batch], list[Any]]:
    cuts = [column.cuts(start, stop) for column in columns]
    held = [None if column.values is None else take(column.values, slice(start, stop)) for column in columns]
    return partial(_assemble, cuts, held), [key for own in cuts for key, _, _ in own]


def _assemble(cuts: list[list[tuple[Any, int, slice]]], held: list[Any], *parts: Any) -> Batch:
    remaining = iter(parts)

    def cut(length: int, rows: slice) -> Any:
        if (part := next(remaining)).shape[0] != length:
            raise ValueError(
                "The data changed between two passes over it. Fit on a copy that stays as it is."
            )
        return take(part, rows)

    pieces = [[cut(length, rows) for _, length, rows in own] for own in cuts]
    return Batch(*(join(own) if own else values for own, values in zip(pieces, held, strict=True)))
