"""Columns that number the rows: indexes, which say nothing, and axes, along which the rows follow each other.

The values alone cannot tell a row number from a time step or a dose, so the name has a say.
"""

import re

import numpy as np

# With fewer rows, distinct values throughout say little.
FEWEST_ROWS = 10
# So many repeats would arise by chance that a column without any must be a sample of row numbers.
_REPEATS_BY_CHANCE = 20
_EARLIEST_YEAR, _LATEST_YEAR = 1500, 2200

# What pandas, Dask, R, Spark and polars call an index that has no name.
_NAMELESS = re.compile(
    r"|unnamed: [\d.]+|__index_level_\d+__|__null_dask_index__|level_0|\.\.\.1|_duplicated_0"
)
_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|index|idx|(row|serial)[ _.-]?(id|idx|index|no\.?|nr|num|number|names?|)|[#№])"
    r"|.*[a-z]I[dD]"
)
# These may also name a measurement, so they need values that count the rows. The words are joined.
_ROW_NUMBER = re.compile(
    r"(line|record|rec|obs|observation|entry|s|sr|sl|seq|sequence|case|sample|item|lfd|)"
    r"(no|nr|num|number|idx|index)"
    r"|row(count|counter)|rn|sn|seq|obs|observation|record|line|counter"
)
_NUMBER_WORDS = {"no", "nr", "num", "number", "n", "index", "idx", "id", "count", "counter"}
_YEAR_WORDS = {"year", "yr", "yyyy", "fy", "jahr", "année", "annee", "año", "ano", "anno"}
# Events in the life of what a row is about, which say nothing of when it was observed.
_LIFE_EVENTS = re.compile(
    r"(date|year|yr)?(of)?(birth|born|built)(date|day|year|yr|dt)?|dob|yob|bday"
    r"|geburts(datum|tag|jahr)|baujahr|naissance|nacimiento|nascimento"
    r"|constructed|construction|founded|established|manufactured?|vintage|expiry|expires|expiration|maturity"
)
# Each word for a time, and the count at which it starts again where it is only a part of a date.
_TIME_WORDS = {
    **dict.fromkeys(["t", "time", "timestep", "timestamp", "timepoint", "step", "period", "date"], 0),
    **dict.fromkeys(["epoch", "tick", "frame", "trend", *_YEAR_WORDS], 0),
    **{"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24, "minute": 60, "second": 60},
}


def words_of(name: str) -> list[str]:
    """A name's words in lower case, however they are joined: "rowNumber", "row_number", "Row number"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_index(name: str, values: np.ndarray, declared: bool | None) -> bool:
    """Whether numbers, all present, only label the rows. `declared` stands in for what the name says."""
    name = name.strip()
    if declared or (declared is None and _NAMELESS.fullmatch(name.lower())):
        # The index starts again in each partition, and in each of the frames that were joined.
        return _are_whole(values) and len(np.unique(values)) >= min(FEWEST_ROWS, len(values))
    if declared is None and _IDENTIFIER.fullmatch(name):
        return _are_whole(values) and len(np.unique(values)) == len(values) >= FEWEST_ROWS
    return declared is None and bool(_ROW_NUMBER.fullmatch("".join(words_of(name)))) and _counts_rows(values)


def _are_whole(values: np.ndarray) -> bool:
    # The first few nearly always settle it.
    return all((part == np.round(part)).all() for part in (values[:FEWEST_ROWS], values))


def is_attribute(name: str, times: np.ndarray) -> bool:
    """Whether times, all present, describe a row's subject, as a date of birth does.

    A series, with as many rows at each even step, follows its time under any name.
    """
    if not any(_LIFE_EVENTS.fullmatch(word) for word in words_of(name)):
        return False
    steps, rows = np.unique(times / 2, return_counts=True)
    gaps = np.diff(steps)
    # Months differ in length by a tenth.
    is_even = np.isclose(gaps, np.median(gaps), rtol=0.11, atol=0) & (rows[1:] == rows[:-1])
    return bool(is_even.mean() < 0.75)


def find_axis(name: str, values: np.ndarray) -> str | None:
    """Whether a column of numbers, all present, is a "time" or a "counter"; otherwise None."""
    words = words_of(name)
    subject = [word for word in words if word not in _NUMBER_WORDS]
    cycle = _TIME_WORDS.get(subject[-1]) if subject and set(subject) <= _TIME_WORDS.keys() else None
    says_year = cycle is not None or not _YEAR_WORDS.isdisjoint(words)
    if says_year and values.min() >= _EARLIEST_YEAR and values.max() <= _LATEST_YEAR:
        return "time"
    if cycle is not None and _counts_steps(values, cycle):
        return "time"
    if _counts_rows(values):
        return "counter" if cycle is None else "time"
    return None


def _counts_rows(values: np.ndarray) -> bool:
    """Whether whole numbers differ in every row, and lie too close together for that to be chance."""
    rows = len(values)
    if rows < FEWEST_ROWS or not _are_whole(values):
        return False
    half_span = values.max() / 2 - values.min() / 2  # halved, so that the difference cannot overflow
    close = half_span < max(rows, rows**2 / (4 * _REPEATS_BY_CHANCE))
    return bool(close and len(np.unique(values)) == rows)


def _counts_steps(values: np.ndarray, cycle: int) -> bool:
    """Whether most values are one step apart. Several rows may share one, as in a panel."""
    steps, rows = np.unique(values / 2, return_counts=True)
    if len(steps) < FEWEST_ROWS or (len(steps) < len(values) and cycle and steps[-1] <= cycle / 2):
        return False
    # Whole minutes or degrees also lie a step apart, but thin out toward their ends.
    if np.quantile(rows, 0.1) < np.median(rows) / 4:
        return False
    gaps = np.diff(steps)
    return bool(np.isclose(gaps, gaps.min(), rtol=1e-3, atol=0).mean() >= 0.75)
