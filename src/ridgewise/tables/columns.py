"""How one input column is read, and how that is decided from the training rows."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from ridgewise.tables import categories, numbers, roles, times, words
from ridgewise.tables.parsing.reading import Reading
from ridgewise.tables.reduction import Reduction
from ridgewise.tables.target_encoding import TargetMeans, Training
from ridgewise.tables.target_scores import TargetScores, unsupervised

# Text whose scores follow the targets by fewer standard errors than this is names or codes.
_LEAST_EVIDENCE = 2.0


@dataclass(frozen=True)
class Column:
    """One input column: how its cells are read, and how its values are encoded.

    `kind` is "number", "boolean", "category", "datetime", "text", "sparse" or "ignored".
    """

    name: str
    kind: str
    description: str
    reading: Reading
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
    # Whether the level "NA" is a code like the others, which a gap must not be taken for.
    na_is_code: bool = False
    # Free text, and the columns of a wide sparse matrix.
    reduction: Reduction | None = field(default=None, repr=False, compare=False)
    # Names of the columns that `read` gives beside the value.
    extras: list[str] = field(default_factory=list)
    # "time" or "counter", if the rows can be put in order by its values.
    axis: str | None = None
    # Whether a column of numbers, times or text had gaps in training.
    had_gaps: bool = False

    @classmethod
    def of_quantities(cls, array: pa.Array, name: str, reading: Reading) -> Self:
        """A column of numbers, dates, times or durations, before anything is learned from its values."""
        if form := times.time_form(array):
            return cls(name, "datetime", form[:-1], reading, form=form, zone=getattr(array.type, "tz", None))
        description = f"number; in {reading.unit}" if reading.unit else "number"
        return cls(name, "number", description, reading, origin=numbers.integer_origin(array))

    @property
    def by_target(self) -> bool:
        """Whether it is encoded from the targets: by its levels' means, or by the scores of its terms."""
        return self.extras[:1] == [f"{self.name}:target0"]

    def codes(self, array: pa.Array) -> np.ndarray:
        """Each row's index into `levels`, or their number for an unseen one."""
        return categories.match_levels(array, self.levels, self.na_is_code).astype(np.intp)

    def quantities(self, array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Of parsed numbers or times: the unscaled values (n,), and the other features (n, extras)."""
        if self.form:
            values, clock = times.read_seconds(array, self.form, self.zone)
            features = times.cycle_features(clock, self.cycles)
        else:
            values, features = numbers.read_numbers(array, self.name, self.origin), np.empty((len(array), 0))
        if self.flagged:
            features = np.column_stack([features, missing_flag(values)])
        return values, features

    def ignored(self, reason: str) -> "Column":
        """The same input, left out."""
        return Column(self.name, "ignored", f"ignored: {reason}", self.reading)


def missing_flag(values: np.ndarray) -> np.ndarray:
    return categories.STEP * np.isnan(values)


@dataclass(frozen=True)
class Learned:
    """A column, and what the encoder needs from its training rows."""

    column: Column
    spread: numbers.ColumnSpread | None = None
    means: TargetMeans | TargetScores | None = None
    looks_like_identifier: bool = False
    # The source of its terms, if it is text or sparse. `learn_terms` then has the last word.
    terms: str | None = None


def learn_column(
    array: pa.Array, name: str, reading: Reading, training: Training, flags_seen: set[bytes], named: bool
) -> Learned:
    """Decide how to encode parsed values. `flags_seen` collects the patterns of gaps flagged so far."""
    if reading.kind == "sparse":
        empty = Column(name, "sparse", "", reading).ignored("no two rows share an entry")
        return Learned(empty, terms="sparse")
    if reading.kind == "category":
        return _learn_category(array, Column(name, "category", "", reading), training)

    column = Column.of_quantities(array, name, reading)
    if column.form:
        values, clock = times.read_seconds(array, column.form, column.zone)
        cycles = times.find_cycles(clock[~np.isnan(clock)], column.form)
    else:
        values, cycles = numbers.read_numbers(array, name, column.origin), []

    missing = np.isnan(values)
    present, weights, flagged = values, training.weights, False
    if missing.all():
        return Learned(column.ignored("empty"))
    if missing.any():
        present, weights = values[~missing], weights[~missing]
        pattern = np.packbits(missing).tobytes()
        flagged = pattern not in flags_seen
    identifies = is_identifier(column, present)
    if flagged and not identifies:
        flags_seen.add(pattern)
    spread = numbers.measure_spread(present, weights)
    if spread is None and not flagged:
        return Learned(column.ignored("constant"))

    cycles = cycles if spread else []
    notes = [column.description]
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
        axis=_axis(column, present) if spread and named and not identifies else None,
        had_gaps=bool(missing.any()),
        extras=extras + [f"{name}:missing"] * flagged,
    )
    return Learned(column, spread, looks_like_identifier=identifies)


def _axis(column: Column, present: np.ndarray) -> str | None:
    if roles.is_attribute(column.name, present):
        return None
    if column.form:
        return "time" if column.form == "dates" else None
    return roles.find_axis(column.name, present)


def is_identifier(column: Column, present: np.ndarray) -> bool:
    """Whether a column of quantities only labels the rows."""
    return not column.form and roles.is_index(column.name, present, column.reading.is_index)


def levels_identify(counts: np.ndarray) -> bool:
    """Whether nearly every row has a level of its own."""
    return bool(counts.sum() >= roles.FEWEST_ROWS and (counts == 1).sum() >= 0.95 * counts.sum())


def learn_terms(array: pa.Array, otherwise: Learned, training: Training, others: np.ndarray) -> Learned:
    """Encode text or sparse rows by their terms, if those say anything. `others` are encoded columns."""
    source, name = otherwise.terms, otherwise.column.name
    assert source is not None
    scores = None if training.y is None else TargetScores.of(array, source, training, others)
    if scores and source != "sparse" and scores.evidence < _LEAST_EVIDENCE:
        return otherwise
    reduction = scores.reduction if scores else unsupervised(array, source)
    if reduction is None:
        return otherwise
    width = len(reduction.centre)
    scored = width - scores.directions.shape[1] if scores else 0
    extras = [f"{name}:target{index}" for index in range(scored)]
    extras += [f"{name}:component{index}" for index in range(width - scored)]
    kind, what = ("sparse", "sparse") if source == "sparse" else ("text", "free text")
    description = f"{what}; {len(reduction.terms.kept):,} terms in {width} columns"
    if array.null_count:
        description += f"; {training.counts[np.asarray(array.is_null())].sum():,} missing"
    column = Column(name, kind, description, otherwise.column.reading, reduction=reduction, extras=extras)
    return Learned(replace(column, had_gaps=array.null_count > 0), means=scores)


def _learn_category(array: pa.Array, column: Column, training: Training) -> Learned:
    levels, labels, codes = categories.find_levels(array)
    counts = np.bincount(codes)
    if len(levels) == 1:
        return Learned(column.ignored("empty" if levels == [categories.MISSING] else "constant"))
    terms = None
    if words.is_free_text(levels, counts):
        terms = "words and pieces" if words.is_short(levels) else "words"
    if not levels_identify(counts):
        return replace(_learn_levels(levels, labels, codes, column, training), terms=terms)
    reason = "text whose words say nothing about the target" if terms else "identifier"
    return Learned(column.ignored(f"{reason}, different in nearly every row"), terms=terms)


def _learn_levels(
    levels: list[str], labels: pa.Array, codes: np.ndarray, column: Column, training: Training
) -> Learned:
    name, counts = column.name, np.bincount(codes)
    kind = "boolean" if set(levels) - {categories.MISSING, "NA"} == {"0", "1"} else "category"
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
        return Learned(column.ignored("its levels say nothing about other rows"))
    if has_missing:
        description += f"; {training.counts[codes == 0].sum():,} missing"
    vectors = np.vstack([vectors, np.zeros(len(extras))])
    column = Column(name, kind, description, column.reading, levels=levels, vectors=vectors, extras=extras)
    return Learned(replace(column, na_is_code=categories.holds_na_as_code(levels)), means=means)
