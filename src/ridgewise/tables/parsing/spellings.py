"""The ways in which people write numbers, units and missing values.

Each parser maps text to values, with null where the text is not such a value.
"""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

MISSING = (
    *("", "?", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
# In a column of text these may well be levels: NA is also North America, Namibia and sodium.
MISSING_UNLESS_TEXT = ("na", "none", "nil", "missing", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")
DECIMAL_MARKS = (".", ",")
# A cast that fails is slow, so each is tried on this many cells first.
HEAD = 100

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
_WITH_UNIT = (
    r"^(?P<sign>[-+(]?)(?P<before>[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|) ?"
    r"(?P<digits>[-+(]?[\d.,' ]*\d(?:[eE][-+]?\d+)?[-)]?) ?"
    r"(?P<after>[%‰°\p{Sc}\p{L}][\p{L}\p{Sc}°/.^23]{0,11}(?: [\p{L}/.]{1,8}){0,2}|)(?P<end>\)?)$"
)


def only(values: pa.Array, where: pa.Array) -> pa.Array:
    """`values`, with null wherever `where` is not true."""
    return pc.if_else(where, values, pa.scalar(None, values.type))


def anywhere(flags: pa.Array) -> bool:
    """Whether any flag is true."""
    return bool(pc.any(flags).as_py())


@lru_cache(maxsize=256)
def _lowered(words: tuple[str, ...]) -> pa.Array:
    return pa.array([word.strip().lower() for word in words], pa.large_string())


def without(text: pa.Array, words: Sequence[str]) -> pa.Array:
    """`text` with null for each of `words`, in any letter case."""
    return only(text, pc.invert(pc.is_in(pc.utf8_lower(text), _lowered(tuple(words)))))


def without_blanks(text: pa.Array) -> pa.Array:
    """A quick `without`, for the commonest spellings of a gap among numbers or dates."""
    return only(text, pc.invert(pc.is_in(text, pa.array(["", "NA"], text.type))))


def normalized(text: pa.Array, form: Literal["NFC", "NFKC"]) -> pa.Array:
    """One spelling for each accent. Arrow's own function does not compose before its version 26."""
    foreign = pc.invert(pc.string_is_ascii(text))
    if not anywhere(foreign):
        return text
    foreign = foreign.fill_null(False)
    cells = text.filter(foreign).dictionary_encode()
    forms = pa.array([unicodedata.normalize(form, cell) for cell in cells.dictionary.to_pylist()], text.type)
    return pc.replace_with_mask(text, foreign, forms.take(cells.indices))


def tidy_text(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Cells of any type as trimmed text, with null for the words `missing`."""
    if pa.types.is_dictionary(cells.type):
        return tidy_text(cells.dictionary, missing).take(cells.indices)
    if pa.types.is_floating(cells.type):
        cells = only(cells, pc.invert(pc.is_nan(cells)))
    text = pc.utf8_trim_whitespace(pc.utf8_trim(cells.cast(pa.large_string()), "\0\ufeff\u200b"))
    return without(normalized(text, "NFC"), missing)


def cast_all(text: pa.Array, wanted: pa.DataType) -> pa.Array | None:
    """The values, if Arrow itself can read every cell."""
    with suppress(pa.ArrowInvalid):
        head = text[:HEAD].cast(wanted)
        return head if len(text) <= HEAD else text.cast(wanted)
    return None


def _plain_signs(text: pa.Array) -> pa.Array:
    text = pc.replace_substring(normalized(text, "NFKC"), "\N{MINUS SIGN}", "-")
    return pc.replace_substring(text, "\N{RIGHT SINGLE QUOTATION MARK}", "'")


def split_units(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The number and the unit: '$' for '$12', 'sq ft' for '3 sq ft', '' for '3'; null for other text."""
    sign, before, digits, after, end = pc.extract_regex(_plain_signs(text), _WITH_UNIT).flatten()
    nothing = pa.scalar("", text.type)
    return (
        pc.binary_join_element_wise(sign, digits, end, nothing),
        pc.binary_join_element_wise(before, after, nothing),
    )


def unit_keys(units: pa.Array) -> pa.Array:
    """One key for 'day' and 'days', or 'sq ft' and 'sq. ft.'. 'm', 'mm', 'ms' and 'M' stay apart."""
    units = units.dictionary_encode()
    keys = pc.replace_substring_regex(units.dictionary, r"[. ]", "")
    return pc.replace_substring_regex(keys, r"^(\p{L}{3,}|lb|hr|yr|kg)s$", r"\1").take(units.indices)


def without_unit(text: pa.Array, unit: str) -> pa.Array:
    """The cells with `unit` taken off. Any other unit stays on, so that its cell is no number."""
    bare, units = split_units(text)
    has_unit = pc.equal(unit_keys(units), unit_keys(pa.array([unit], text.type))[0]).fill_null(False)
    # Beside '12%', a bare 0.12 could be either 12% or 0.12%.
    return only(bare, has_unit) if unit == "%" else pc.if_else(has_unit, bare, text)


def plain_numbers(text: pa.Array) -> pa.Array | None:
    """The numbers, if all are written as programs write them. Integers beyond float64 keep every digit."""
    values = cast_all(text, pa.float64())
    if values is None or (pc.max(pc.abs(values)).as_py() or 0) < 2**53:
        return values
    integers = cast_all(text, pa.int64())
    return values if integers is None else integers


def numbers(text: pa.Array, mark: str) -> pa.Array:
    """Numbers with the decimal `mark`, in any grouping, and with an accountant's signs."""
    if mark == ",":
        for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
            text = pc.replace_substring(text, old, new)
    if (values := plain_numbers(text)) is not None:
        return values
    text = pc.replace_substring_regex(_plain_signs(text), r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    grouped = pc.match_substring_regex(text, r"^[-+]?[1-9]\d{0,2}(,\d\d)*([, ']\d{3})+(\.\d*)?$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, "[, ']", ""), text)
    return only(text, pc.match_substring_regex(text, _NUMBER)).cast(pa.float64())
