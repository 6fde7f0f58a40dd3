"""Where the table sits in a text file: its separator and its header.

DuckDB's own sniffer is not asked: given decimal commas or one ragged row, it silently settles on the wrong
separator and skips the rows that disagree.
"""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ridgewise.tables.names import count_named, fold

from .options import FileOptions

HEAD_LINES = 100
# In order of preference: commas also occur inside numbers and text.
SEPARATORS = ("\t", ";", "|", ",")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    has_header: bool
    rows_above_data: int
    # The positions of the columns for which the header has an empty cell.
    nameless: list[int]


def find_layout(lines: Sequence[str], options: FileOptions, expected: Sequence[str]) -> Layout:
    """Work out the layout from a file's first lines and the column names that it should have."""
    skip = options.skip or 0
    wanted = {fold(name) for name in expected}
    separator = options.separator or max(SEPARATORS, key=lambda mark: _merit(lines[skip:], mark, wanted))
    rows = _split(lines, separator)
    filled = [index for index in range(skip, len(rows)) if any(rows[index])]
    if not filled:
        raise ValueError("The file is empty.")
    width = _usual_width(rows[skip:])[0]
    # Titles and notes fill few cells. Below the first full row with a number, only text can be a header.
    full = [index for index in filled if 2 * sum(map(bool, rows[index])) > width] or filled
    first_data = next((index for index in full if _has_number(rows[index])), full[0])
    above = [index for index in filled if index <= first_data or not _has_number(rows[index])]
    above = above if options.skip is None else filled[:1]
    top = max(above, key=lambda index: count_named(rows[index], wanted))
    named = count_named(rows[top], wanted) > 0
    # A name that is merged down a header of several rows stands in each, and the last has all the names.
    while named and top + 1 in above and not _has_number(rows[top + 1]) and _repeats(rows, top, wanted):
        top += 1
    if not named or options.header is False:
        top = next((index for index in above if len(rows[index]) >= width and _is_row(rows[index])), top)
    has_header = (named or not _has_number(rows[top])) if options.header is None else options.header
    cells = rows[top] if has_header else [""] * width
    names = [cell or f"column{index + 1}" for index, cell in enumerate(cells)]
    if has_header:
        # A separator at the end of the header line starts no column.
        names = names[: max(index for index, cell in enumerate(cells) if cell) + 1]
    nameless = [index for index, cell in enumerate(cells[: len(names)]) if has_header and not cell]
    return Layout(separator, names, has_header, top + has_header, nameless)


def _repeats(rows: Sequence[Sequence[str]], top: int, wanted: set[str]) -> bool:
    """Whether the next row has each wanted name that this one has, in the same place."""
    pairs = zip_longest(rows[top], rows[top + 1], fillvalue="")
    return all(upper == lower for upper, lower in pairs if fold(upper) in wanted)


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[unicodedata.normalize("NFC", cell).strip() for cell in row] for row in rows]


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The most common number of cells in a row, and how many rows have it."""
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))


def _merit(lines: Sequence[str], separator: str, wanted: set[str]) -> tuple[int, bool, int, bool]:
    rows = _split(lines, separator)
    width, count = _usual_width(rows)
    hits, header_fits = max(
        ((count_named(row, wanted), len(row) == width) for row in rows), default=(0, False)
    )
    return hits, header_fits, count if width > 1 else 0, width == 1 and separator == ","


def _has_number(row: Sequence[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def _is_row(row: Sequence[str]) -> bool:
    """False for a title that a spreadsheet padded with empty cells."""
    return len(row) == 1 or sum(map(bool, row)) > 1 or _has_number(row)
