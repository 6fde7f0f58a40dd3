"""The ways in which people write dates, times of day and durations.

Each parser maps text to values, with null where the text is not such a value. A month, a quarter or a week
is its first day.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ridgewise.tables.parsing import sql
from ridgewise.tables.parsing.spellings import anywhere, cast_all, normalized, only

STAMP = pa.timestamp("us")
_ORDERS = {"dmy": ("%d %m %y", "%d %m %Y"), "mdy": ("%m %d %y", "%m %d %Y"), "ymd": ("%y %m %d",)}
ORDERS = tuple(_ORDERS)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
_NAMED_MONTHS = ("%d %b %y", "%d %b %Y", "%b %d %Y", "%b %d %y", "%b %Y")

_YEAR = r"(1[5-9]\d\d|2[01]\d\d)"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MONTH_END = r"(?:uary|ruary|tember|ember|ober|ust|ch|il|e|y|t)"
_CLOCK = r"\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_OFFSET = r" ?(?:z|utc|gmt|(?:utc|gmt)?(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)$"
_IN_DIGITS = r"^(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?\. ?\d\d?\. ?\d{4})"
_DATE_SHAPE = rf"(?i){_IN_DIGITS}|^\d{{4}}-[qw]\d|^(\d\d?[-./ ]+)?{_MONTH}[-./ ]+\d"
_COULD_BE_DATE = rf"(?i)^.{{0,24}}(\d[-/.mqtw]\d|{_MONTH}|[qw]\d)"
# Rarer spellings, as those that the formats above cover. They apply in this order.
_REWRITES = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
    (_MONTH + _MONTH_END, r"\1"),
    (rf"{_MONTH}\. ?", r"\1 "),
    (rf"^{_YEAR}(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3 \4:\5:\6"),
    (r"(\d)(?:st|nd|rd|th)\b(?: of)?|,? at\b", r"\1"),
    (rf"^(\d\d?){_MONTH}(\d{{4}}|\d\d)(?::|\b)", r"\1 \2 \3 "),
    (rf"^({_MONTH} +\d\d?) (\d?{_CLOCK}) (\d{{4}})$", r"\1 \4 \3"),
    (rf"^{_YEAR}[-/ ]{_MONTH}[-/ ](\d\d?)\b", r"\3 \2 \1"),
    (rf"^{_YEAR}[-/ ]?{_MONTH}$", r"\2 \1"),
    (rf"^{_MONTH}{_YEAR}$", r"\1 \2"),
    (rf"^{_MONTH}(?:-| ?')(\d\d)$", r"1 \1 \2"),
    (rf"^{_YEAR}(?:[-/]|-?m)(\d\d?)$", r"\1-\2-01"),
    (rf"^(\d\d?)[-/]{_YEAR}$", r"\2-\1-01"),
    (rf"^{_YEAR}[-/ ]?q([1-4])$", r"\1-Q\2"),
    (rf"^(?:q([1-4])|([1-4])q)[-/ ]?{_YEAR}$", r"\3-Q\1\2"),
    (r"^q([1-4])[-/ ']+(\d\d)$", r"20\2-Q\1"),
    (rf"^w(\d\d?)[-/ ]{_YEAR}$", r"\2-W\1"),
    (rf"^{_YEAR}[-/ ]?w(\d\d)-?([1-7])$", r"\1-W\2-\3"),
    (rf"^{_YEAR}[-/ ]?w(\d\d?)$", r"\1-W\2-1"),
)
_DURATION = (
    r"^(?:(?P<days>-?\d{1,6}) days?,? \+?|(?P<sign>-?))"
    r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)$"
)
# Where no year has four digits, the middle of the years is taken to lie in the century from this one.
_EARLIEST_MIDDLE = 1940


def dates(text: pa.Array, order: str) -> pa.Array:
    """Timestamps, of text without offsets. A year of two digits lies in 1969 to 2068."""
    if (iso := cast_all(text, STAMP)) is not None:
        return iso
    days = _ORDERS[order] + _NAMED_MONTHS
    formats = [*days, *(f"{day} {clock}" for day in days for clock in _CLOCKS)]
    spaced = r"regexp_replace(regexp_replace(cell, '[-/, ]+', ' ', 'g'), '^(\w+)\. ?(\w+)\.? ?', '\1 \2 ')"
    year_first = r"regexp_replace(cell, '^(\d{4})[./](\d+)[./]', '\1-\2-')"
    # pandas prints a week as its first and last day.
    expression = rf"""CASE
        WHEN cell[6] = 'Q' THEN try_strptime(cell[:5] || (3 * try_cast(cell[7:] AS INT) - 2), '%Y-%m')
        WHEN cell[6] = 'W' THEN try_strptime(cell, '%G-W%V-%u')
        WHEN cell LIKE '____-__-__/____-__-__' THEN try_cast(cell[:10] AS TIMESTAMP)
        WHEN regexp_matches(cell, '^\d{{4}}') THEN coalesce(
            try_strptime({year_first}, {[f"%Y-%m-%d {clock}" for clock in _CLOCKS]}),
            try_cast({year_first} AS TIMESTAMPTZ)::TIMESTAMP)
        ELSE try_strptime({spaced}, {formats}) END"""
    cells = text.dictionary_encode()
    return _where_shaped(expression, _rewritten(cells.dictionary), _DATE_SHAPE, STAMP).take(cells.indices)


def times(text: pa.Array, _: str = "") -> pa.Array:
    """Times of day."""
    cells = text.dictionary_encode()
    clocks = pc.replace_substring_regex(normalized(cells.dictionary, "NFKC"), r"(\.\d{6})\d+$", r"\1")
    expression = f"try_strptime(cell, {list(_CLOCKS)})::TIME"
    return _where_shaped(expression, clocks, r"^\d\d?:\d\d", pa.time64("us")).take(cells.indices)


def durations(text: pa.Array, _: str = "") -> pa.Array:
    """Durations as pandas, Python and spreadsheets print them: '1 days 02:00:00', '26:00:00'."""
    days, sign, *clock = pc.extract_regex(text, _DURATION).flatten()
    hours, minutes, seconds = map(_or_zero, clock)
    total = ((24 * _or_zero(days) + hours) * 60 + minutes) * 60 + seconds
    micros = pa.array(np.round(1e6 * total * _signs(sign)).astype("timedelta64[us]"))
    return only(micros, sign.is_valid())


def _or_zero(digits: pa.Array) -> np.ndarray:
    return only(digits, pc.not_equal(digits, "")).cast(pa.float64()).fill_null(0).to_numpy()


def _signs(marks: pa.Array) -> np.ndarray:
    return pc.if_else(pc.equal(marks, "-"), -1, 1).fill_null(1).to_numpy()


def _rewritten(cells: pa.Array) -> pa.Array:
    cells = normalized(cells, "NFKC")
    rare = pc.and_not(
        pc.match_substring_regex(cells, _COULD_BE_DATE), pc.match_substring_regex(cells, _IN_DIGITS)
    )
    if not anywhere(rare):
        return cells
    usual = cells.filter(rare)
    for pattern, replacement in _REWRITES:
        usual = pc.replace_substring_regex(usual, f"(?i){pattern}", replacement)
    return pc.replace_with_mask(cells, rare, pc.utf8_trim_whitespace(usual))


def _where_shaped(expression: str, cells: pa.Array, shape: str, result: pa.DataType) -> pa.Array:
    shaped = pc.match_substring_regex(cells, shape)
    if not anywhere(shaped):
        return pa.nulls(len(cells), result)
    return sql.evaluate(expression, only(cells, shaped)).cast(result)


def has_offset(text: pa.Array) -> pa.Array:
    """Which cells end in a time zone's offset."""
    return pc.match_substring_regex(text, f"(?i){_CLOCK}{_OFFSET}")


def without_offset(text: pa.Array) -> pa.Array:
    """The cells as their own clocks showed them."""
    if not anywhere(has_offset(text)):
        return text
    return pc.replace_substring_regex(text, f"(?i)({_CLOCK}){_OFFSET}", r"\1")


def in_utc(stamps: pa.Array, text: pa.Array) -> pa.Array:
    """The `stamps` that `text` gave without its offsets, with those applied."""
    sign, hours, minutes = pc.extract_regex(text, f"(?i){_OFFSET}").flatten()
    offsets = (60 * _or_zero(hours) + _or_zero(minutes)) * _signs(sign)
    return pc.subtract(stamps, pa.array((60 * offsets).astype("timedelta64[s]"))).cast(
        pa.timestamp("us", "UTC")
    )


def lacks_century(text: pa.Array) -> np.ndarray:
    """Which dates, without offsets, have a year of two digits."""
    full = pc.match_substring_regex(text, r"^[^:]*\d{4}| \d{4}$")
    return ~full.fill_null(True).to_numpy(zero_copy_only=False)


def years_of(stamps: pa.Array) -> np.ndarray:
    """Each date's year, or NaN."""
    return pc.year(stamps).cast(pa.float64()).to_numpy(zero_copy_only=False)


def likely_span(years: np.ndarray) -> list[float]:
    """The shortest run of years that has the last two digits of all these."""
    digits = np.unique(years % 100)
    gaps = np.diff(digits, append=digits[0] + 100)
    length = 100 - gaps.max()
    middle = digits[(gaps.argmax() + 1) % len(digits)] + length / 2
    middle = _EARLIEST_MIDDLE + (middle - _EARLIEST_MIDDLE) % 100
    return [middle - length / 2, middle + length / 2]


def add_years(stamps: pa.Array, years: np.ndarray) -> pa.Array:
    """Each timestamp, moved by its number of years."""
    moments = stamps.to_numpy(zero_copy_only=False)
    months = moments.astype("datetime64[M]")
    return pa.array(months + (12 * years).astype("timedelta64[M]") + (moments - months), from_pandas=True)
