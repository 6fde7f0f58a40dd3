"""Rows that are too many to gather: tune on a sample, and solve on all of them, block by block."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgewise.auto.gross_errors import Screen
from ridgewise.auto.sample import Sample
from ridgewise.auto.seating import Seat, seated, seats_of, solve_seat
from ridgewise.auto.settings import Settings
from ridgewise.auto.sources import (
    WORKING_COPIES,
    Final,
    MemorySource,
    RowSource,
)
from ridgewise.auto.splits import cv_within
from ridgewise.auto.stream_encoding import StreamEncoding
from ridgewise.auto.targets import Targets
from ridgewise.auto.trials import Trial
from ridgewise.auto.views import View
from ridgewise.checks import MOST_CLASSES, checked_labels, checked_targets
from ridgewise.distributed.data import LazyData, by_block
from ridgewise.distributed.rows import LazyRows, solve_lazily
from ridgewise.engines import Engine
from ridgewise.models.local import local_bytes
from ridgewise.models.solving import Solved
from ridgewise.tables.batch import Batch
from ridgewise.tables.encoding import Encoding
from ridgewise.tables.ranks import input_keys
from ridgewise.tuning.schedule import DEFAULT

log = logging.getLogger("ridgewise")

# The exact solver also solves its sample, which then need be no larger than tuning can use.
_SAMPLE_ROWS, _EXACT_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS = 200_000, 20_000, 2000
# A local model peaks at about this many times the size of its encoded rows.
_LOCAL_COPIES = 6
_ROWS_OF_A_RARE_CLASS = 5


def open_source(engine: Engine, data: LazyData, settings: Settings) -> RowSource:
    """Gather the rows if the engine's budget affords it and a sample would not do as well; else draw one."""
    exact = settings.approximation is None
    affordable = int(engine.budget() / (WORKING_COPIES * data.size / data.count))
    size = min(_EXACT_SAMPLE_ROWS if exact else _SAMPLE_ROWS, max(affordable, _FEWEST_SAMPLE_ROWS))
    # Tuning on all rows would keep to this process the very work that the workers are there for.
    spreads = settings.approximation == "nystrom" or (exact and data.on_cluster)
    if data.count <= size or (data.count <= affordable and not spreads):
        return MemorySource(data.gather(engine), data.spreading(engine) if exact else None)
    log.info("Drawing %s of %s rows to tune on", f"{size:,}", f"{data.count:,}")
    drawn = _draw(data, size, settings)
    return StreamedSource(data, drawn, data.take(drawn))


@dataclass(frozen=True)
class StreamedSource:
    """`batch` holds the rows of `data` at the sorted positions `drawn`."""

    data: LazyData
    drawn: np.ndarray
    batch: Batch

    def positions(self, rows: np.ndarray) -> np.ndarray:
        return self.drawn[rows]

    def renumbered(self, cv: Any) -> Any:
        return cv_within(cv, self.drawn)

    def candidates(self, engine: Engine, sample: Sample, settings: Settings) -> tuple[str | None, ...]:
        if settings.approximation != "auto":
            return (settings.approximation,)
        local = _LOCAL_COPIES * self._size(sample) + local_bytes(DEFAULT.neighbours)
        return ("local", "nystrom") if engine.affords(local) else ("nystrom",)

    def solve(self, engine: Engine, sample: Sample, trials: list[Trial], settings: Settings) -> Final:
        tuned = trials[0]
        plan, approximation = tuned.plan, tuned.approximation
        # The final model is better than the sample's, so where it can be scored honestly, it is. Other
        # rows of a group, or later rows, would flatter it: then the sample's figures stay.
        rescored = (
            plan.exchangeable and tuned.choices[0].calibration is not None and approximation is not None
        )
        held = np.concatenate([plan.check, plan.calibration]) if rescored else plan.check[:0]
        learned = (
            sample.learned.taught_by(sample.with_copies(plan.parts[0].inner)) if rescored else sample.learned
        )
        suspects = self._suspect_rows(sample)
        stream = StreamEncoding.of(sample, learned, self.batch, self.drawn)
        encoded = self._encoded(sample, stream, held, suspects)
        arrays = None if approximation == "nystrom" else encoded.gather(engine)[:3]

        def solve_one(seat: Seat) -> Solved:
            if arrays is None:
                return solve_lazily(LazyRows(engine, encoded), seat.recipe(settings))
            return solve_seat(encoded.spreading(engine), seat, settings, *arrays)

        committee, warning = seated(seats_of(sample, trials, settings), solve_one, sample, settings)
        if rescored:
            X = learned.encoding.transform(sample.rows.table.take(sample.leaders[held]))
            unseen = ~self._have_copies(sample, learned.encoding, X)
            trials = [_rescored(tuned, committee.heaviest.model.predict(engine, X), unseen)]
        return Final(committee, warning, learned.encoding, trials, suspects)

    def _suspect_rows(self, sample: Sample) -> np.ndarray:
        """If the sample has gross errors, the other rows are screened by the same limits."""
        sampled = self.drawn[sample.suspect_rows]
        if not len(sampled):
            return sampled
        find = partial(_screened, sample.errors.screens, sample.learned.encoding, sample.targets)
        found = np.concatenate(self.data.map("screen", find, self.data.starts).compute())
        return np.union1d(sampled, np.setdiff1d(found, self.drawn))

    def _size(self, sample: Sample) -> float:
        return 8.0 * self.data.count * (sample.X.shape[1] + sample.rows.Y.shape[1] + 1)

    def _encoded(
        self, sample: Sample, encoding: StreamEncoding, held: np.ndarray, suspects: np.ndarray
    ) -> LazyData:
        """All rows as the model sees them. The leaders `held`, their copies and `suspects` get no weight."""
        data, position = self.data, sample.rows.position
        own = by_block(data.counts, self.drawn)
        units = np.where(position < 0, -1, sample.rows.units[position])
        own_units = np.split(units, np.cumsum([len(rows) for rows in own[:-1]], dtype=np.intp))
        unused = by_block(
            data.counts, np.union1d(self.drawn[np.isin(position, sample.with_copies(held))], suspects)
        )
        blocks = data.map("encode", encoding.encode, data.starts, own, own_units, unused)
        return LazyData(blocks, data.counts, self._size(sample))

    def _have_copies(self, sample: Sample, encoding: Encoding, X: np.ndarray) -> np.ndarray:
        """Which held-out rows the model may have learned from a copy outside the sample.

        A point that the sample has more than once was judged to recur by chance, as it will in new rows.
        """
        keys = input_keys(X)
        sampled = np.sort(input_keys(encoding.transform(sample.rows.table)))
        alone = np.searchsorted(sampled, keys, "right") - np.searchsorted(sampled, keys) == 1
        find = partial(_keys_outside, encoding, keys[alone])
        found = self.data.map("copies", find, by_block(self.data.counts, self.drawn)).compute()
        return np.isin(keys, np.concatenate(found))


def _screened(
    screens: list[Screen], encoding: Encoding, targets: Targets, start: int, batch: Batch
) -> np.ndarray:
    X, Y = View.of(encoding).points(encoding.transform(batch.X)), targets.matrix(batch.y)
    with Engine(1) as engine:
        return start + np.flatnonzero(np.any([screen.flags(engine, X, Y) for screen in screens], axis=0))


def _keys_outside(encoding: Encoding, wanted: np.ndarray, sampled: np.ndarray, batch: Batch) -> np.ndarray:
    keys = np.delete(input_keys(encoding.transform(batch.X)), sampled)
    return np.unique(keys[np.isin(keys, wanted)])


def _rescored(tuned: Trial, predictions: np.ndarray, unseen: np.ndarray) -> Trial:
    """The trial with the final model's predictions for the rows set aside, if most are `unseen`."""
    plan = tuned.plan
    in_check, in_calibration = np.split(unseen, [len(plan.check)])
    if min(in_check.mean(), in_calibration.mean()) < 0.5:
        return tuned
    check, calibration = np.split(tuned.study.on_task_scale(predictions), [len(plan.check)])
    parts = [replace(plan.parts[0], check=plan.check[in_check])]
    plan = replace(plan, parts=parts, calibration=plan.calibration[in_calibration])
    choice = replace(tuned.choices[0], check=check[in_check], calibration=calibration[in_calibration])
    return replace(tuned, study=replace(tuned.study, plan=plan, small=False), choices=[choice])


def _draw(data: LazyData, size: int, settings: Settings) -> np.ndarray:
    """Sorted, so that an order in time survives. All targets are checked now, and not after tuning."""
    positions = np.sort(np.random.default_rng(settings.seed).choice(data.count, size, replace=False))
    if not settings.classifies:
        data.map("targets", _check_targets).compute()
        return positions
    found = data.map("classes", _class_examples, data.starts, by_block(data.counts, positions)).compute()
    labels, examples, sampled = (np.concatenate(each) for each in zip(*found, strict=True))
    classes, codes = np.unique(labels, return_inverse=True)
    # One class too many is enough for the classifier to refuse them.
    absent = np.setdiff1d(np.arange(len(classes)), codes[sampled])[: MOST_CLASSES + 1]
    return np.union1d(
        positions, [row for code in absent for row in examples[codes == code][:_ROWS_OF_A_RARE_CLASS]]
    ).astype(np.intp)


def _check_targets(batch: Batch) -> None:
    checked_targets(batch.y)


def _class_examples(start: int, sampled: np.ndarray, batch: Batch) -> tuple[np.ndarray, ...]:
    """The block's classes, a position of each, and whether the sample has it."""
    labels = checked_labels(batch.y)
    classes, first = np.unique(labels, return_index=True)
    return classes, start + first, np.isin(classes, np.unique(labels[sampled]))
