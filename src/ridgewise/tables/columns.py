"""How one input column is read, and how that is decided from the training rows."""

import re
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from ridgewise.tables import categories, numbers, roles, text, times
from ridgewise.tables.target_encoding import TargetMeans, Training

_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|index|row|rowid|rownames|unnamed: 0|__index_level_0__|)|.*[a-z]I[dD]"
)
# With fewer rows, distinct values throughout say little.
_IDENTIFIER_ROWS = 10


@dataclass(frozen=True)
class Column:
    """One input column. `kind` is "number", "boolean", "category", "datetime" or "ignored"."""

    name: str
    kind: str
    description: str
    # Numbers and times: a scaled value, cycles, and a flag for missing values.
    scaled: bool = False
    flagged: bool = False
    origin: float = 0.0
    form: str | None = None
    zone: str | None = None
    cycles: list[str] = field(default_factory=list)
    # Categories: a row of `vectors` for each level, and a last one for unseen levels.
    levels: list[str] = field(default_factory=list)
    vectors: np.ndarray | None = field(default=None, repr=False, compare=False)
    # Names of the columns that `read` gives beside the value.
    extras: list[str] = field(default_factory=list)
    # "time" or "counter", if the rows can be put in order by its values.
    axis: str | None = None
    # Whether a column of numbers or times had gaps in training.
    had_gaps: bool = False

    @classmethod
    def of_quantities(cls, array: pa.Array, name: str) -> Self:
        """The plain reading of a column of numbers, dates, times or durations."""
        if form := times.time_form(array):
            return cls(name, "datetime", form[:-1], form=form, zone=getattr(array.type, "tz", None))
        return cls(name, "number", "number", origin=numbers.integer_origin(array))

    @property
    def by_target(self) -> bool:
        """Whether its levels are encoded by their mean targets."""
        return self.extras[:1] == [f"{self.name}:target0"]

    def read(self, array: pa.Array) -> tuple[np.ndarray | None, np.ndarray]:
        """The unscaled value (n,) if the column has one, and its other features (n, extras)."""
        if self.vectors is not None:
            return None, self.vectors[categories.match_levels(array, self.levels)]
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if self.form:
            values, clock = times.read_seconds(array, self.name, self.form, self.zone)
            features = times.cycle_features(clock, self.cycles)
        else:
            values, features = numbers.read_numbers(array, self.name, self.origin), np.empty((len(array), 0))
        if self.flagged:
            features = np.column_stack([features, missing_flag(values)])
        return values, features


def missing_flag(values: np.ndarray) -> np.ndarray:
    return categories.STEP * np.isnan(values)


@dataclass(frozen=True)
class Learned:
    """A column, and what the encoder needs from its training rows."""

    column: Column
    spread: numbers.ColumnSpread | None = None
    means: TargetMeans | None = None
    looks_like_identifier: bool = False


def ignored(name: str, reason: str) -> Learned:
    return Learned(Column(name, "ignored", f"ignored: {reason}"))


def holds_levels(array: pa.Array) -> bool:
    """Whether a column, with its text interpreted, is one of categories."""
    return text.is_text(array) or pa.types.is_dictionary(array.type) or pa.types.is_boolean(array.type)


def learn_column(
    array: pa.Array, name: str, training: Training, flags_seen: set[bytes], named: bool
) -> Learned:
    """Decide how to read a column. `flags_seen` collects the patterns of missing values flagged so far."""
    typed = text.interpret(array, name)
    if holds_levels(typed):
        return _learn_category(typed, name, training)

    column = Column.of_quantities(typed, name)
    if column.form:
        values, clock = times.read_seconds(typed, name, column.form, column.zone)
        cycles = times.find_cycles(clock[~np.isnan(clock)], column.form)
    else:
        values, cycles = numbers.read_numbers(typed, name, column.origin), []

    missing = np.isnan(values)
    present, weights, flagged = values, training.weights, False
    if missing.all():
        return ignored(name, "empty")
    if missing.any():
        present, weights = values[~missing], weights[~missing]
        pattern = np.packbits(missing).tobytes()
        flagged = pattern not in flags_seen
        flags_seen.add(pattern)
    spread = numbers.measure_spread(present, weights)
    if spread is None and not flagged:
        return ignored(name, "constant")

    cycles = cycles if spread else []
    notes = [column.description + (", from text" if text.is_text(array) else "")]
    if cycles:
        notes.append(f"trend and {', '.join(cycles)} cycle{'s' * (len(cycles) > 1)}")
    if spread and spread.wild:
        notes.append(f"{spread.wild:,} extreme, pulled in")
    if missing.any():
        notes.append(f"{training.counts[missing].sum():,} missing")
    extras = [f"{name}:{cycle}_{wave}" for cycle in cycles for wave in ("sin", "cos")]
    column = replace(
        column,
        description="; ".join(notes),
        scaled=spread is not None,
        flagged=flagged,
        cycles=cycles,
        axis=_axis(column, present) if spread and named else None,
        had_gaps=bool(missing.any()),
        extras=extras + [f"{name}:missing"] * flagged,
    )
    return Learned(column, spread, looks_like_identifier=is_identifier(column, values))


def _axis(column: Column, present: np.ndarray) -> str | None:
    if column.form:
        return "time" if column.form == "dates" else None
    return None if is_identifier(column, present) else roles.find_axis(column.name, present)


def is_identifier(column: Column, values: np.ndarray) -> bool:
    """The values alone cannot tell a row counter from a time step, so the name must agree."""
    return bool(
        not column.form
        and _IDENTIFIER_NAME.fullmatch(column.name.strip())
        and len(values) >= _IDENTIFIER_ROWS
        and (values == np.round(values)).all()
        and len(np.unique(values)) == len(values)
    )


def levels_identify(counts: np.ndarray) -> bool:
    """Whether nearly every row has a level of its own."""
    return bool(counts.sum() >= _IDENTIFIER_ROWS and (counts == 1).sum() >= 0.95 * counts.sum())


def _learn_category(array: pa.Array, name: str, training: Training) -> Learned:
    levels, labels, codes = categories.find_levels(array)
    counts = np.bincount(codes)
    if len(levels) == 1:
        return ignored(name, "empty" if levels == [categories.MISSING] else "constant")
    if levels_identify(counts):
        return ignored(name, "identifier, different in nearly every row")

    kind = "boolean" if set(levels) - {categories.MISSING} == {"0", "1"} else "category"
    has_missing = levels[0] == categories.MISSING
    description = kind if kind == "boolean" else f"category, {len(levels) - has_missing:,} levels"
    common = categories.common_levels(counts)
    few = len(common) <= categories.MAX_ONE_HOT and (
        len(levels) <= categories.MAX_ONE_HOT or counts[common].sum() >= 0.95 * len(codes)
    )
    means = None
    if few or training.y is None:
        chosen = np.sort(common[np.argsort(-counts[common], kind="stable")[: categories.MAX_ONE_HOT]])
        shares = np.bincount(codes, training.weights) / training.weights.sum()
        vectors, marked = categories.one_hot(chosen, shares)
        extras = [
            f"{name}={label}" if label else f"{name}:missing" for label in labels.take(marked).to_pylist()
        ]
        if len(levels) - len(chosen) > 1:
            description += f"; {len(levels) - len(chosen):,} rare ones pooled"
    else:
        means = TargetMeans.of(codes, training)
        vectors = means.vectors
        extras = [f"{name}:target{index}" for index in range(vectors.shape[1])]
        description += "; by mean target"
    if not extras:
        return ignored(name, "its levels say nothing about other rows")
    if has_missing:
        description += f"; {training.counts[codes == 0].sum():,} missing"
    vectors = np.vstack([vectors, np.zeros(len(extras))])
    column = Column(name, kind, description, levels=levels, vectors=vectors, extras=extras)
    return Learned(column, means=means)
