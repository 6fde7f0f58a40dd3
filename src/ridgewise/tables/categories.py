"""Categories: finding levels under their many spellings, and one-hot vectors for them."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ridgewise.tables import text

MAX_ONE_HOT = 16
# The distance between two levels. Two rows of a standardised number are this far apart on average.
STEP = np.sqrt(2.0)
MISSING = ""


def find_levels(array: pa.Array) -> tuple[list[str], pa.Array, np.ndarray]:
    """The sorted levels, a spelling of each, and each row's level."""
    spellings, rows = _spellings(array)
    keys = _keys(spellings)
    levels = keys.unique()
    order = pc.sort_indices(
        pa.table({"folded": pc.utf8_lower(levels), "exact": levels}),
        [("folded", "ascending"), ("exact", "ascending")],
    )
    levels = levels.take(order)
    labels = pc.utf8_trim_whitespace(spellings.take(pc.index_in(levels, keys)))
    return levels.to_pylist(), labels, pc.index_in(keys, levels).to_numpy()[rows]


def match_levels(array: pa.Array, levels: list[str]) -> np.ndarray:
    """Each row's index into `levels`, or `len(levels)` for a level that training did not show."""
    spellings, rows = _spellings(array)
    keys = _lone_key(spellings[0].as_py()) if len(spellings) == 1 else _keys(spellings)
    known = pa.array(levels, pa.large_string())
    found = pc.index_in(keys, known)
    if found.null_count:
        folded, folded_keys = pc.utf8_lower(known), pc.utf8_lower(keys)
        counted = folded.value_counts()
        ambiguous = counted.field("values").filter(pc.greater(counted.field("counts"), 1))
        found = pc.coalesce(
            found, pc.if_else(pc.is_in(folded_keys, ambiguous), None, pc.index_in(folded_keys, folded))
        )
        found = pc.coalesce(found, _missing_level(folded_keys, folded))
    return found.fill_null(len(levels)).to_numpy()[rows]


def _missing_level(keys: pa.Array, levels: pa.Array) -> pa.Array:
    """One reader keeps "NA" as text where another makes it null, so each stands in for the other."""
    words = pa.array(text.MISSING_WORDS, levels.type)
    level = pc.min(pc.indices_nonzero(pc.is_in(levels, words))).cast(pa.int32())
    return pc.if_else(pc.is_in(keys, words), level, None)


def _spellings(array: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells as text, and each row's index into them."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
    if pa.types.is_null(array.type):
        array = array.cast(pa.large_string())
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.cast(pa.large_string()).fill_null(MISSING), encoded.indices.to_numpy()


def _keys(spellings: pa.Array) -> pa.Array:
    """One key for all spellings of a level: " New  York" and "new york"; 1, "1.0", True and "yes"."""
    tidy = pc.utf8_trim_whitespace(pc.replace_substring_regex(spellings, r"[\s\p{Z}]+", " "))
    # In the shortest codes, case is often the meaning: "mW" and "MW", "Aa" and "AA".
    keys = pc.if_else(pc.greater(pc.utf8_length(tidy), 2), pc.utf8_lower(tidy), tidy)
    keys = pc.replace_substring_regex(keys, r"(?i)^(true|yes)$", "1")
    keys = pc.replace_substring_regex(keys, r"(?i)^(false|no)$", "0")
    # Arrow writes large whole floats with an exponent.
    exponent = text.matches(keys, r"-?\d(\.\d+)?e\+1[0-5]")
    whole = pc.if_else(exponent, keys, None).cast(pa.float64()).cast(pa.int64(), safe=False)
    keys = pc.coalesce(whole.cast(keys.type), keys)
    return pc.replace_substring_regex(keys, r"^(-?)0*(\d+)(\.0*)?$", r"\1\2")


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
