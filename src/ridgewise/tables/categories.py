"""Categories: finding levels under their many spellings, and one-hot vectors for them."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ridgewise.tables.parsing.spellings import anywhere, normalized

MAX_ONE_HOT = 16
# The distance between two levels. Two rows of a standardised number are this far apart on average.
STEP = np.sqrt(2.0)
MISSING = ""
# Where training did not show one of these, another stands in: one reader keeps as text what another drops.
_GAP_WORDS = [
    MISSING,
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


def find_levels(array: pa.Array) -> tuple[list[str], pa.Array, np.ndarray]:
    """The sorted levels, a spelling of each, and each row's level."""
    spellings, rows = _spellings(array)
    keys = _keys(spellings)
    levels = keys.unique()
    # "NA" sorts where a gap does, so that nothing changes if it is only another spelling of one.
    folded = pc.if_else(pc.equal(levels, "NA"), pa.scalar(MISSING, levels.type), pc.utf8_lower(levels))
    order = pc.sort_indices(
        pa.table({"folded": folded, "exact": levels}), [("folded", "ascending"), ("exact", "ascending")]
    )
    levels = levels.take(order)
    labels = pc.utf8_trim_whitespace(spellings.take(pc.index_in(levels, keys)))
    return levels.to_pylist(), labels, pc.index_in(keys, levels).to_numpy()[rows]


def match_levels(array: pa.Array, levels: list[str], na_is_code: bool = False) -> np.ndarray:
    """Each row's index into `levels`, or `len(levels)` for a level that training did not show.

    A cell that is no level takes the only one that it equals but for case, or as a number. With
    `na_is_code`, the level "NA" does not stand in for a gap.
    """
    spellings, rows = _spellings(array)
    keys = _lone_key(spellings[0].as_py()) if len(spellings) == 1 else _keys(spellings)
    known = pa.array(levels, pa.large_string())
    found = pc.index_in(keys, known)
    if found.null_count:
        keys, known = pc.utf8_lower(keys), pc.utf8_lower(known)
        found = pc.coalesce(found, _only_match(keys, known), _gap_level(keys, known, na_is_code))
    if found.null_count and anywhere(pc.match_substring_regex(keys.filter(found.is_null()), r"^-?\d")):
        found = pc.coalesce(found, _only_match(_as_numbers(keys), _as_numbers(known)))
    return found.fill_null(len(levels)).to_numpy()[rows]


def holds_na_as_code(levels: list[str]) -> bool:
    """Whether "NA" stands among codes like it, such as "EU" and "APAC"."""
    codes = sum(level.isalpha() and len(level) <= 4 for level in levels if level != "NA")
    pairs = any(len(level) == 2 and level.isalpha() and level.isupper() for level in levels if level != "NA")
    return "NA" in levels and pairs and 2 * codes >= len(levels) - 1


def _only_match(keys: pa.Array, levels: pa.Array) -> pa.Array:
    counted = levels.value_counts()
    ambiguous = counted.field("values").filter(pc.greater(counted.field("counts"), 1))
    return pc.if_else(pc.is_in(keys, ambiguous), None, pc.index_in(keys, levels))


def _gap_level(keys: pa.Array, levels: pa.Array, na_is_code: bool) -> pa.Array:
    words = pa.array([word for word in _GAP_WORDS if not (na_is_code and word == "na")], levels.type)
    level = pc.min(pc.indices_nonzero(pc.is_in(levels, words))).cast(pa.int32())
    return pc.if_else(pc.is_in(keys, words), level, None)


def _spellings(array: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells as text, and each row's index into them."""
    if pa.types.is_null(array.type):
        array = array.cast(pa.large_string())
    coded = pa.types.is_dictionary(array.type)
    encoded = (array.indices if coded else array).dictionary_encode(null_encoding="encode")
    cells = array.dictionary.take(encoded.dictionary) if coded else encoded.dictionary
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    return cells.cast(pa.large_string()).fill_null(MISSING), encoded.indices.to_numpy()


def _keys(spellings: pa.Array) -> pa.Array:
    """One key for all spellings of a level: " New  York" and "new york"; 1, True and "yes"."""
    spaced = pc.replace_substring_regex(normalized(spellings, "NFC"), r"[\s\p{Z}]{2,}|[^\S ]|[^\P{Z} ]", " ")
    tidy = pc.utf8_trim_whitespace(spaced)
    # In the shortest codes, case is often the meaning: "mW" and "MW", "Aa" and "AA".
    keys = pc.if_else(pc.greater(pc.utf8_length(tidy), 2), pc.utf8_lower(tidy), tidy)
    keys = pc.replace_substring_regex(keys, r"(?i)^(true|yes)$", "1")
    return pc.replace_substring_regex(keys, r"(?i)^(false|no)$", "0")


def _as_numbers(keys: pa.Array) -> pa.Array:
    """One key for "038", "38" and "38.0", which a reader that took the codes for numbers confuses."""
    # Arrow writes large whole floats with an exponent.
    exponent = pc.match_substring_regex(keys, r"^-?\d(\.\d+)?e\+1[0-5]$")
    whole = pc.if_else(exponent, keys, None).cast(pa.float64()).cast(pa.int64(), safe=False)
    keys = pc.coalesce(whole.cast(keys.type), keys)
    return pc.replace_substring_regex(keys, r"^(-?)0*(\d+)(?:\.0*|(\.\d*[1-9])0*)?$", r"\1\2\3")


@lru_cache(maxsize=4096)
def _lone_key(spelling: str) -> pa.Array:
    """Arrow compiles each pattern on each call, which would be most of the time to predict one row."""
    return _keys(pa.array([spelling], pa.large_string()))


def common_levels(counts: np.ndarray) -> np.ndarray:
    """The levels with enough rows for a column of their own."""
    rows = counts.sum()
    return np.flatnonzero(counts >= min(rows / 50, np.clip(rows / 100, 5, 30)))


def one_hot(chosen: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centred vectors for all levels (levels, width), and the level that each column marks.

    Levels that are not `chosen` share one vector.
    """
    two_sides = min(len(chosen) + 1, len(shares)) == 2
    marked = chosen[-1:] if two_sides else chosen
    vectors = np.zeros((len(shares), len(marked)))
    vectors[marked, np.arange(len(marked))] = STEP if two_sides else 1.0
    return vectors - shares @ vectors, marked
