"""The ways in which people write numbers, dates and missing values.

Each parser maps text to values, with null where the text is not such a value. Numbers and dates have a
convention (the decimal mark, the order of day and month) that a single cell may not reveal.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from .sources import shared_connection

MISSING = (
    *("", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
# In a column of text these may well be categories.
MISSING_UNLESS_TEXT = ("none", "nil", "missing", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
_WITH_UNIT = (
    r"^[-+(]?(?P<before>[A-Z]?\p{Sc}|USD|EUR|GBP|CHF|) ?[-+(]?[\d.,' ]*\d\)? ?"
    r"(?P<after>[%°\p{Sc}\p{L}][\p{L}/23]{0,7}|)\)?$"
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
_NAMED_MONTHS = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")
_ORDERS = {"dmy": ("%d %m %y", "%d %m %Y"), "mdy": ("%m %d %y", "%m %d %Y"), "ymd": ("%y %m %d",)}
_DATE_SHAPE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d|\d{4}-\d\d$|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?\. ?\d\d?\. ?\d{4}"
    r"|(\d\d?[- ])?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-. ]+\d\d?[\d, ])"
)


def only(values: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, values, pa.scalar(None, values.type))


def without(text: pa.Array, words: Sequence[str]) -> pa.Array:
    """`text` with null for each of `words`, in any letter case."""
    lowered = pa.array([word.strip().lower() for word in words], pa.string())
    return only(text, pc.invert(pc.is_in(pc.utf8_lower(text), lowered)))


def normalized(text: pa.Array, form: str) -> pa.Array:
    return text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, form)


def _plain_signs(text: pa.Array) -> pa.Array:
    text = pc.replace_substring(normalized(text, "NFKC"), "\N{MINUS SIGN}", "-")
    return pc.replace_substring(text, "\N{RIGHT SINGLE QUOTATION MARK}", "'")


def units(text: pa.Array) -> pa.Array:
    """'$' for '$12', 'kg' for '3 kg', '' for a bare number, and null for other text."""
    parts = pc.extract_regex(_plain_signs(text), _WITH_UNIT)
    return pc.binary_join_element_wise(*parts.flatten(), "")


def without_unit(text: pa.Array, unit: str) -> pa.Array:
    bare = pc.utf8_trim_whitespace(pc.replace_substring(_plain_signs(text), unit, ""))
    # Beside '12%', a bare 0.12 could be either 12% or 0.12%.
    return only(bare, pc.match_substring(text, "%")) if unit == "%" else bare


def numbers(text: pa.Array, mark: str) -> pa.Array:
    if mark == ",":
        for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
            text = pc.replace_substring(text, old, new)
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    text = pc.replace_substring_regex(_plain_signs(text), r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    grouped = pc.match_substring_regex(text, r"^[-+]?[1-9]\d{0,2}(,\d\d)*([, ']\d{3})+(\.\d*)?$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, "[, ']", ""), text)
    return only(text, pc.match_substring_regex(text, _NUMBER)).cast(pa.float64())


def booleans(text: pa.Array, _: str) -> pa.Array:
    words = pa.array(["false", "no", "0", "0.0", "true", "yes", "1", "1.0"])
    return pc.greater_equal(pc.index_in(pc.utf8_lower(text), words), len(words) // 2)


def dates(text: pa.Array, order: str) -> pa.Array:
    """Timestamps. One with a time zone becomes the time in UTC."""
    days = _ORDERS[order] + _NAMED_MONTHS
    formats = [*days, *(f"{day} {clock}" for day in days for clock in _CLOCKS)]
    spaced = r"regexp_replace(regexp_replace(cell, '[-/, ]+', ' ', 'g'), '^(\w+)\. ?(\w+)\.? ?', '\1 \2 ')"
    year_first = r"regexp_replace(cell, '^(\d{4})[./](\d+)[./]', '\1-\2-')"
    expression = rf"""CASE
        WHEN regexp_matches(cell, '^\d{{4}}-\d\d$') THEN try_cast(cell || '-01' AS TIMESTAMP)
        WHEN regexp_matches(cell, '^\d{{4}}') THEN coalesce(
            try_strptime({year_first}, {[f"%Y-%m-%d {clock}" for clock in _CLOCKS]}),
            try_cast({year_first} AS TIMESTAMPTZ)::TIMESTAMP)
        ELSE try_strptime({spaced}, {formats}) END"""
    return _in_sql(expression, text, _DATE_SHAPE, pa.timestamp("us"))


def times(text: pa.Array, _: str) -> pa.Array:
    return _in_sql(f"try_strptime(cell, {list(_CLOCKS)})::TIME", text, r"^\d\d?:\d\d", pa.time64("us"))


def _in_sql(expression: str, text: pa.Array, shape: str, result: pa.DataType) -> pa.Array:
    """Evaluate `expression` once for each distinct `cell` that has the given shape."""
    distinct = text.unique()
    distinct = distinct.filter(pc.match_substring_regex(distinct, shape))
    if not len(distinct):
        return pa.nulls(len(text), result)
    cells = shared_connection().from_arrow(pa.table({"cell": normalized(distinct, "NFKC")}))
    values = cells.project(expression).to_arrow_table()[0].combine_chunks()
    return values.take(pc.index_in(text, distinct)).cast(result)


# For each kind of column: its parser, and the conventions that it may follow.
PARSERS: dict[str, tuple[Callable[[pa.Array, str], pa.Array], tuple[str, ...]]] = {
    "number": (numbers, (".", ",")),
    "datetime": (dates, tuple(_ORDERS)),
    "time": (times, ("",)),
    "boolean": (booleans, ("",)),
}
