"""Training rows for the Nyström solver that stay on their workers, or in their files."""

import logging
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ridgewise.checks import checked_targets, checked_weights
from ridgewise.distributed.data import LazyData, rows_at
from ridgewise.engines import Engine
from ridgewise.engines.cluster.scheduler import Cluster
from ridgewise.engines.cluster.workers import with_tiles_reused
from ridgewise.engines.sparse import canonical
from ridgewise.models.solving import Recipe, Solved, solve_nystrom
from ridgewise.models.training_rows import Reopen
from ridgewise.solvers.problem import weighted_mean
from ridgewise.solvers.rows import Block, Job
from ridgewise.tables.batch import Batch
from ridgewise.uncertainty.bounds import target_scale

log = logging.getLogger("ridgewise")

# Without a cluster, rows up to this size are read once. More are read again on every pass.
_KEPT_BYTES = 256e6


@dataclass(frozen=True)
class _Survey:
    """What the client needs to know of one block, once its rows of zero weight are gone."""

    count: int
    output_shape: tuple[int, ...]
    # Rows with the block's total weight, and the mean and variance of its targets.
    Y: np.ndarray
    weights: np.ndarray
    checksum: float = 0.0


class LazyRows:
    """`Rows` over checked blocks. Targets lose `offset`, which starts at zero, when a job reads them."""

    def __init__(self, engine: Engine, data: LazyData) -> None:
        self.engine, self._data, self._blocks = engine, data, data.map("check", _checked)
        scheduler = self._blocks.scheduler
        if isinstance(scheduler, Cluster):
            # Workers start spilling to disk at 60% of their limit, and reading again is no slower.
            keep = data.size <= 0.4 * scheduler.memory()
        else:
            keep = data.size <= _KEPT_BYTES and engine.fits(4 * data.size)
        if keep:
            self._blocks = self._blocks.kept()
        surveys = self._blocks.map("survey", _survey).compute()
        self._counts = np.array([survey.count for survey in surveys])
        if not self._counts.any():
            raise ValueError("sample_weight is zero in every row: at least one weight must be positive.")
        self._blocks = self._blocks.select(np.flatnonzero(self._counts))
        self._counts = self._counts[self._counts > 0]
        Y, weights = np.vstack([each.Y for each in surveys]), np.hstack([each.weights for each in surveys])
        self.count, self.total_weight = int(self._counts.sum()), float(weights.sum())
        self.output_shape, self.offset = surveys[0].output_shape, np.zeros(Y.shape[1])
        self.blocks, self._passes = len(self._blocks), 0
        self._checksums = [survey.checksum for survey in surveys]
        self.mean, self.scale = weighted_mean(Y, weights), target_scale(Y, weights)

        # A block lives for one job, so it has no use for a budget to store entries in.
        self._block_engine = copy(engine)
        self._block_engine.max_memory, self._block_engine.repeats = np.inf, engine.repeats * self.blocks
        if data.on_cluster:  # a worker runs a task on each of its threads
            self._block_engine.threads = 1

    def sum(self, job: Job) -> tuple[np.ndarray, ...]:
        self._passes += 1
        log.info("Pass %d over %s rows", self._passes, f"{self.count:,}")
        run = partial(with_tiles_reused, _run, job, self._block_engine, self.offset)
        return self._blocks.map("job", run, range(self.blocks)).sum()

    def sample(self, count: int, rng: np.random.Generator) -> Block:
        positions = rng.choice(self.count, min(count, self.count), replace=False)
        order = np.argsort(positions)
        picked = rows_at(self._blocks, self._counts, positions[order])
        return _block(self.engine, self.offset, 0, picked.take(np.argsort(order)))

    def reopener(self) -> Reopen:
        """A way back to these rows that holds none of them in memory."""
        return partial(_reopened, self._data, self.offset, self._checksums)


def solve_lazily(rows: LazyRows, recipe: Recipe) -> Solved:
    """The recipe's Nyström model of rows that stay where they are."""
    if recipe.center_y:
        rows.offset = rows.mean
    return solve_nystrom(rows, recipe, rows.offset, rows.scale)


def _reopened(data: LazyData, offset: np.ndarray, checksums: list[float], engine: Engine) -> LazyRows | None:
    rows = LazyRows(engine, data)
    rows.offset = offset
    return rows if np.allclose(rows._checksums, checksums, rtol=1e-12) else None


def _checked(batch: Batch) -> Batch:
    X = check_array(batch.X, "csr", dtype=np.float64, order="C", input_name="X")
    y = checked_targets(batch.y, X.shape[0])
    weights = checked_weights(batch.sample_weight, len(y), all_zero=True)
    checked = Batch(canonical(X), y, weights)
    return checked if weights.all() else checked.take(np.flatnonzero(weights))


def _survey(batch: Batch) -> _Survey:
    weights, shape = batch.sample_weight, batch.y.shape[1:]
    Y = batch.y.reshape(len(weights), int(np.prod(shape)))
    if not len(Y):
        return _Survey(0, shape, Y, weights)
    mean, std = weighted_mean(Y, weights), target_scale(Y, weights) * (Y[0] != Y).any(axis=0)
    checksum = float(batch.X.sum() + weights @ Y.sum(axis=1))
    return _Survey(len(Y), shape, np.array([mean - std, mean + std]), np.full(2, weights.sum() / 2), checksum)


def _block(engine: Engine, offset: np.ndarray, number: int, batch: Batch) -> Block:
    return Block(engine, number, batch.X, batch.y.reshape(len(batch.y), -1) - offset, batch.sample_weight)


def _run(job: Job, engine: Engine, offset: np.ndarray, number: int, batch: Batch) -> tuple[Any, ...]:
    with engine:
        return job(_block(engine, offset, number, batch))
