"""What a column of text holds: numbers, dates, times of day or categories."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_WORDS = [
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "missing",
    "?",
    "-",
    "--",
    ".",
]
NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)"
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_OFFSET = r" ?(z|utc|[-+]\d\d(:?\d\d)?)"
_DATE = rf"\d{{4}}-\d\d-\d\d([t ]{_CLOCK}({_OFFSET})?)?"
_TIME = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
# Spellings that a person takes for a number or a date, but whose meaning depends on the country.
_LOCAL_NUMBER = r"[-+\x{2212}(<>]?[$€£¥]? ?-?(\d+|\d{1,3}([,.' \x{a0}\x{202f}]\d{3})+)([.,]\d+)? ?[%$€£)]?"
_LOCAL_DATE = r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[-/]\d\d?[-/]\d\d?)([t ].*)?"
_WITH_UNIT = r"-?\d+([.,]\d+)? [a-z°µ/²³]{1,6}"
_NEARLY_ALL = 0.8
_FEW_VALUES = 20
_ADVICE = {
    "numbers": "write numbers like 1234.5, without units or thousands separators",
    "dates": "write dates like 2024-01-31 or 2024-01-31 17:30:00",
    "times": "write times like 17:30 or 17:30:00",
}


def is_text(array: pa.Array) -> bool:
    return bool(pa.types.is_large_string(array.type))


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^({pattern})$", ignore_case=True)


def interpret(array: pa.Array, name: str) -> pa.Array:
    """Convert text that holds numbers, dates or times; return any other column as it is."""
    if not is_text(array):
        return array
    cells, codes = _distinct_cells(array)
    counts = np.bincount(codes.drop_null().to_numpy(), minlength=len(cells))
    present = counts[cells.is_valid().to_numpy(zero_copy_only=False)].sum()
    if not present:
        return array

    def share(pattern: str) -> float:
        return counts[matches(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)].sum() / present

    escape = " If the values are categories, give the column a categorical type."
    # A few values such as "36 months" are categories; many are measurements.
    with_unit = f"|{_WITH_UNIT}" if len(cells) > _FEW_VALUES else ""
    if share(f"{NUMBER}|{_LOCAL_NUMBER}{with_unit}") >= _NEARLY_ALL:
        return parse(array, "numbers", name, escape)
    if share(f"{_DATE}|{_LOCAL_DATE}") >= _NEARLY_ALL:
        return parse(array, "dates", name, escape)
    # Scores and ratios look like times too, so only a column of nothing else is read as times.
    return parse(array, "times", name) if share(_TIME) == 1 else array


def parse(array: pa.Array, what: str, name: str, escape: str = "") -> pa.Array:
    """Read text as "numbers", "dates" or "times", or name the first cell that is not one."""
    pattern, convert = {"numbers": (NUMBER, _numbers), "dates": (_DATE, _dates), "times": (_TIME, _times)}[
        what
    ]
    cells, codes = _distinct_cells(array)
    strays = cells.filter(pc.invert(matches(cells, pattern)))
    if len(strays):
        raise ValueError(
            f"Column {name!r} holds {what}, but {strays[0].as_py()[:60]!r} cannot be read as one. "
            f"Correct or empty such cells: {_ADVICE[what]}.{escape}"
        )
    try:
        return convert(cells).take(codes)
    except pa.ArrowInvalid as error:
        raise ValueError(f"Column {name!r} holds {what}, but not all are valid: {error}") from None


def has_offset(text: pa.Array) -> pa.Array:
    return matches(text, f".*{_CLOCK}{_OFFSET} *")


def without_offset(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, f"(?i)({_CLOCK}){_OFFSET} *$", r"\1")


def _distinct_cells(array: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The distinct cells, trimmed and null where they say "missing", and each row's index into them."""
    encoded = array.dictionary_encode()
    cells = pc.utf8_trim_whitespace(encoded.dictionary)
    missing = pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_WORDS, cells.type))
    return pc.if_else(missing, None, cells), encoded.indices


def _numbers(cells: pa.Array) -> pa.Array:
    if pc.all(matches(cells, r"-?\d{1,18}")).as_py():
        return cells.cast(pa.int64())
    return cells.cast(pa.float64())


def _dates(cells: pa.Array) -> pa.Array:
    zoned = has_offset(cells)
    if pc.any(zoned).as_py() and not pc.all(zoned).as_py():
        raise pa.ArrowInvalid("some have a time zone and some have none. Give all of them one, or none.")
    cells = pc.replace_substring(pc.utf8_upper(cells), "UTC", "Z")
    cells = pc.replace_substring_regex(cells, r"(\.\d{6})\d+| ([-+Z])", r"\1\2")
    return cells.cast(pa.timestamp("us", "UTC" if pc.any(zoned).as_py() else None))


def _times(cells: pa.Array) -> pa.Array:
    stamps = pc.replace_substring_regex(
        pc.replace_substring_regex(cells, r"^(\d:)", r"0\1"), "^(.)", r"1970-01-01 \1"
    )
    return _dates(stamps).cast(pa.time64("us"))
