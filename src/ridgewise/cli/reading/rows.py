"""Which rows of a text file are data."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ridgewise.tables.parsing import spellings

from .layout import HEAD_LINES, Layout
from .options import FileOptions

_TOTALS = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
# Not the digits of a unit, such as m2 or 1/s.
_HAS_NUMBER = re.compile(r"^\W*\d(?!/\D)|\d{3}|^\W*inf(inity)?$", re.IGNORECASE)
_VALUE = r"^\s*[-+($€£]*[.,]?\d[-+\d.,:/ eETZ%)]*$"


def data_rows(batches: Iterator[pa.Table], layout: Layout, footer: int | None) -> Iterator[pa.Table]:
    """Leave out blank lines, and the empty rows and the footer below the table; refuse ragged rows."""
    held: pa.Table | None = None
    done = 0
    for batch in batches:
        if len(layout.names) > 1:
            batch = batch.filter(pc.or_(pc.is_valid(batch[1]), _filled(batch[0])))
        if held is not None:
            batch = pa.concat_tables([held, batch])
        # The end of the file may come next, so its last rows wait for the next batch.
        ready = _filled_length(batch) - (footer or 0) - 1
        if held is not None and ready > 0:
            yield _checked(batch.slice(0, ready), layout, done)
            done, batch = done + ready, batch.slice(ready)
        held = batch
    if held is None or (length := _filled_length(held) - (footer or 0)) <= 0:
        return
    rows = _checked(held.slice(0, length), layout, done)
    label = next((cell for column in rows.columns if (cell := column[-1].as_py().strip())), "")
    repeated = any(pc.any(pc.equal(column[:-1], label)).as_py() for column in rows.columns)
    if footer is None and _TOTALS.fullmatch(label) and not repeated:
        raise ValueError(
            f"The last row, {label!r}, looks like a row of totals. "
            "Pass --skip-footer 1 to leave it out, or --skip-footer 0 if it is data."
        )
    yield rows


def without_units(batches: Iterator[pa.Table], names: list[str], options: FileOptions) -> Iterator[pa.Table]:
    """Leave out a first row of units if the user says that there is one; refuse what looks like one."""
    first = next(batches, None)
    if first is None:
        return
    if options.units_row:
        first = first.slice(1)
    elif options.units_row is None:
        _refuse_units(first.slice(0, HEAD_LINES), names, options)
    if len(first):
        yield first
    yield from batches


def _refuse_units(head: pa.Table, names: list[str], options: FileOptions) -> None:
    """A row of units has no number, and has words above columns of numbers."""
    if len(head) < 2 or any(_HAS_NUMBER.search(column[0].as_py() or "") for column in head.columns):
        return
    gaps = (*spellings.MISSING, *spellings.MISSING_UNLESS_TEXT, *options.missing)
    for name, column in zip(names, head.columns, strict=True):
        cells = spellings.tidy_text(column.combine_chunks(), gaps)
        numeric = pc.match_substring_regex(cells[1:], _VALUE).drop_null()
        if cells[0].is_valid and len(numeric) and pc.all(numeric).as_py():
            raise ValueError(
                f"Column {name!r}, data row 1: {cells[0].as_py()[:60]!r} looks like a unit, in a row without "
                "numbers. Pass --units-row to leave that row out, or --no-units-row if it is data."
            )


def _filled(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(pc.utf8_trim_whitespace(cells.fill_null("")), "")


def _filled_length(rows: pa.Table) -> int:
    """The number of rows up to the last that is not empty."""
    length = 0
    for column in rows.columns:
        filled = pc.indices_nonzero(_filled(column.slice(length)).combine_chunks())
        length += filled[-1].as_py() + 1 if len(filled) else 0
    return length


def _checked(rows: pa.Table, layout: Layout, done: int) -> pa.Table:
    width = len(layout.names)
    index = (
        pc.index(pc.or_(pc.is_null(rows[width - 1]), _filled(rows[width])), True).as_py() if width > 1 else -1
    )
    if index >= 0:
        cells = [cell for column in rows.columns if (cell := column[index].as_py()) is not None]
        raise ValueError(
            f"Data row {done + index + 1:,} has {'fewer' if len(cells) < width else 'more'} than the table's "
            f"{width} cells: {layout.separator.join(cells)[:80]!r}. Mend the row (a cell that contains "
            f"{layout.separator!r} needs quotes), or pass --skip-footer N for notes below the table."
        )
    return pa.table(
        [column.fill_null("") for column in rows.columns[:width]], names=rows.column_names[:width]
    )
