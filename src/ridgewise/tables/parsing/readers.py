"""Cells as values of their columns' kinds.

Numbers and dates have a convention (the decimal mark, the order of day and month) that a single cell may not
reveal. So a column is parsed under each one that its cells still allow, and the table as a whole decides.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ridgewise.tables.cells import plain, stored_kind
from ridgewise.tables.parsing import dates, spellings
from ridgewise.tables.parsing.errors import AmbiguousCell, StrayCell
from ridgewise.tables.parsing.inference import PARSERS, infer
from ridgewise.tables.parsing.reading import Hints, Reading
from ridgewise.tables.parsing.spellings import HEAD, anywhere

_NOUNS = {"number": "a number", "time": "a time of day", "duration": "a duration", "datetime": "a date"}
# A number is no fraction if, as one, it would be this many times the largest percentage of training.
_BEYOND_TRAINING = 10


class TableReader:
    """Converts some columns, batch after batch."""

    def __init__(self, readings: Sequence[tuple[str, Reading]], hints: Hints, fitting: bool = False) -> None:
        self.columns = [_ColumnReader(name, reading, hints, fitting) for name, reading in readings]

    def convert(self, cells: Sequence[pa.Array | pa.ChunkedArray]) -> list[pa.Array]:
        """The next batch of each column."""
        for column, own in zip(self.columns, cells, strict=True):
            column.feed(own)
        settled = self.settled
        # A column that has left the convention of training says that this table is written another way.
        changed = {
            column.conventions[0]
            for column in self.columns
            if len(column.conventions) == 1 and column.conventions != [column.reading.convention]
        }
        return [column.values(changed, [column.reading.convention], settled) for column in self.columns]

    @property
    def settled(self) -> set[str]:
        """The conventions that some column has shown."""
        return {column.conventions[0] for column in self.columns if len(column.conventions) == 1}


def read_training(
    cells: Mapping[str, pa.Array | pa.ChunkedArray], hints: Hints, kinds: Mapping[str, str | None]
) -> tuple[list[pa.Array], dict[str, Reading]]:
    """The values of whole columns, and how to read more like them. `kinds` has those that the user chose."""
    columns = {name: plain(column, name) for name, column in cells.items()}
    inferred = [(name, infer(column, hints, kinds.get(name))) for name, column in columns.items()]
    reader = TableReader(inferred, hints, fitting=True)
    values = reader.convert(list(columns.values()))
    settled = reader.settled
    return values, {
        column.name: column.learned(own, settled) for column, own in zip(reader.columns, values, strict=True)
    }


@lru_cache(maxsize=256)
def _missing_codes(words: tuple[str, ...]) -> pa.Array:
    return spellings.numbers(pa.array(words, pa.string()), ".").drop_null().cast(pa.float64(), safe=False)


class _ColumnReader:
    """Remembers which conventions the cells of one column still allow."""

    def __init__(self, name: str, reading: Reading, hints: Hints, fitting: bool) -> None:
        if added := [word for word in hints.missing if word not in reading.missing]:
            reading = replace(reading, missing=[*reading.missing, *added])
        self.name, self.reading, self._hints, self._fitting = name, reading, hints, fitting
        chosen = {"number": hints.decimal, "datetime": hints.date_order}.get(reading.kind)
        self.conventions = [chosen] if chosen else list(PARSERS.get(reading.kind, (None, ("",)))[1])
        self._rows_done = 0
        self._in_percent = False

    def feed(self, cells: pa.Array | pa.ChunkedArray) -> None:
        """Parse a batch under each convention that is still possible."""
        kind = self.reading.kind
        # A period that was stored as its number in training stays that number.
        if kind == "number" and self.reading.literal and hasattr(cells.type, "storage_type"):
            cells = cells.cast(cells.type.storage_type)
        self._cells = cells = plain(cells, self.name)
        self._first_row = self._rows_done + 1
        self._rows_done += len(cells)
        # The cells as text, where they had to be parsed one by one.
        self._text: pa.Array | None = None
        if kind == "category":
            self._values = {"": self._levels(cells)}
        elif stored_kind(cells) == kind or (kind == "number" and pa.types.is_boolean(cells.type)):
            self._values = {"": cells}
            if self.reading.unit == "%" and not self.reading.literal:
                self._require_percent(self._cleaned(cells))
        else:
            self._values = self._cast(cells) or self._parse(cells)
            self.conventions = list(self._values)

    def values(self, *preferences: Collection[str]) -> pa.Array:
        """The last batch. Where conventions disagree, the first preference that singles one out decides."""
        first, *others = map(self._cleaned, self._values.values())
        different = next((values for values in others if not values.equals(first)), None)
        if different is None:
            return self._dated(first)
        usual = self._hints.point_is_usual and not anywhere(pc.match_substring(self._text, ","))
        for preferred in (*preferences, ["."] if usual else []):
            if len(chosen := [each for each in self._values if each in preferred]) == 1:
                self.conventions = chosen
                return self._dated(self._cleaned(self._values[chosen[0]]))
        floats = self.reading.kind == "number"
        one, other = (each.cast(pa.float64(), safe=False) if floats else each for each in (first, different))
        index = max(pc.index(pc.not_equal(one, other), True).as_py(), 0)
        raise AmbiguousCell.of(
            f"{self._cell(index)} could be {first[index].as_py()} or {different[index].as_py()}.",
            "Convert the column to numbers, or write them like 1234.5."
            if floats
            else "Convert the column to dates, or write them like 2024-01-31.",
            conventions=list(self._values),
        )

    def learned(self, values: pa.Array, settled: Collection[str]) -> Reading:
        """The reading, with what the training column's `values` and its table have shown."""
        shown = [each for each in self.conventions if each in settled]
        reading = replace(self.reading, convention=shown[0] if len(shown) == 1 else "")
        if values.null_count == len(values) or not (reading.kind == "datetime" or reading.unit == "%"):
            return reading
        ends = pa.array(list(pc.min_max(values).values()), values.type)
        span = dates.years_of(ends) if reading.kind == "datetime" else ends.to_numpy()
        return replace(reading, span=[float(end) for end in span])

    def _levels(self, cells: pa.Array) -> pa.Array:
        """Only the distinct cells are tidied."""
        if pa.types.is_null(cells.type):
            cells = cells.cast(pa.large_string())
        cells = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
        levels = spellings.tidy_text(cells.dictionary, self.reading.missing_words).dictionary_encode()
        return pa.DictionaryArray.from_arrays(levels.indices.take(cells.indices), levels.dictionary)

    def _cast(self, cells: pa.Array) -> dict[str, pa.Array]:
        """Most columns, as programs write them, need nothing but a cast. For any other this is empty."""
        if not pa.types.is_large_string(cells.type) or self.reading.unit:
            return {}
        text = spellings.without_blanks(cells)
        if self.reading.kind == "datetime" and not self.reading.missing:
            stamps = spellings.cast_all(text, pa.timestamp("us", "UTC" if self.reading.zoned else None))
            return {} if stamps is None else dict.fromkeys(self.conventions, stamps)
        if self.reading.kind != "number" or (values := spellings.plain_numbers(text)) is None:
            return {}
        if self.conventions == ["."] or not anywhere(pc.match_substring(text, ".")):
            return dict.fromkeys(self.conventions, values)
        head = text[:HEAD]
        comma_fails = spellings.numbers(head, ",").null_count > head.null_count
        return {".": values} if comma_fails and "." in self.conventions else {}

    def _parse(self, cells: pa.Array) -> dict[str, pa.Array]:
        kind, unit = self.reading.kind, self.reading.unit
        self._text = bare = text = spellings.tidy_text(cells, self.reading.missing_words)
        if unit:
            distinct = text.dictionary_encode()
            bare = spellings.without_unit(distinct.dictionary, unit).take(distinct.indices)
        elif kind == "datetime":
            bare = dates.without_offset(text)
        parse, likely = PARSERS[kind][0], self.conventions
        if len(likely) > 1 and len(head := bare[:HEAD]) < len(bare):
            # Most conventions fail within a few cells, and then need no pass over the whole column.
            likely = [each for each in likely if parse(head, each).null_count == head.null_count]
        parsed = {each: parse(bare, each) for each in likely or self.conventions}
        if whole := {each: own for each, own in parsed.items() if own.null_count == text.null_count}:
            return whole
        best = min(parsed.values(), key=lambda values: values.null_count)
        raise self._stray(pc.index(pc.and_(best.is_null(), text.is_valid()), True).as_py())

    def _cleaned(self, cells: pa.Array) -> pa.Array:
        """Numbers with null for NaN and for codes such as -999 that the user calls missing."""
        if self.reading.kind != "number":
            return cells
        floats = cells.cast(pa.float64(), safe=False)
        gaps = pc.is_nan(floats)
        if self.reading.missing:
            gaps = pc.or_(gaps, pc.is_in(floats, _missing_codes(tuple(self.reading.missing))))
        # Integers stay integers, which keeps every digit of large ones.
        values = cells if pa.types.is_integer(cells.type) else floats
        return spellings.only(values, pc.invert(gaps)) if anywhere(gaps) else values

    def _dated(self, values: pa.Array) -> pa.Array:
        """Dates from text in their century and their time zone; any other values as they are."""
        if self.reading.kind != "datetime" or self._text is None:
            return values
        if (short := dates.lacks_century(self._text)).any():
            values = self._in_century(values, short)
        if not (self.reading.zoned and anywhere(zoned := dates.has_offset(self._text))):
            return values
        if (index := pc.index(zoned, False).as_py()) >= 0:
            raise ValueError(f"{self._cell(index)} has no time zone. Give all rows one, or none.")
        return dates.in_utc(values, self._text)

    def _in_century(self, stamps: pa.Array, short: np.ndarray) -> pa.Array:
        """Each year of two digits goes to the century that brings it nearest to the years of training."""
        years, span = dates.years_of(stamps), self.reading.span
        if self._fitting:
            full = years[~short & ~np.isnan(years)]
            span = [full.min(), full.max()] if len(full) else dates.likely_span(years[short])
        if not span:
            return stamps
        shifts = np.where(short, 100 * np.round((np.mean(span) - years) / 100), 0)
        years = years + shifts
        if (doubtful := short & ((years - 100 >= span[0]) | (years + 100 <= span[1]))).any():
            raise ValueError(
                f"{self._cell(int(doubtful.argmax()))} does not say its century, and the training dates run "
                f"from {span[0]:.0f} to {span[1]:.0f}. Write the year with four digits."
            )
        return dates.add_years(stamps, shifts)

    def _require_percent(self, values: pa.Array) -> None:
        """A stored 0.12 could be 12% or 0.12%, unless the column has numbers too large to be fractions."""
        sizes = pc.abs(values.cast(pa.float64(), safe=False))
        largest = pc.max(sizes).as_py() or 0
        limit = _BEYOND_TRAINING * max(map(abs, self.reading.span), default=np.inf)
        self._in_percent |= 100 * largest > max(limit, 100)
        if largest and not self._in_percent:
            index = pc.index(pc.greater(sizes, 0), True).as_py()
            value = values[index].as_py()
            raise ValueError(
                f"{self._cell(index)} could be {value:g}% or {100 * value:g}%, since the training data had "
                "percentages. Write the column as text with its % signs."
            )

    def _shown(self, index: int) -> str:
        return self._cells[index : index + 1].cast(pa.large_string())[0].as_py()[:60]

    def _cell(self, index: int) -> str:
        return f"Column {self.name!r}, data row {self._first_row + index:,}: {self._shown(index)!r}"

    def _stray(self, index: int) -> StrayCell:
        noun = _NOUNS[self.reading.kind] + (f" in {self.reading.unit}" if self.reading.unit else "")
        like = "most of the column" if self._fitting else "the training data"
        return StrayCell.of(
            f"{self._cell(index)} is not {noun}, unlike {like}.",
            "Correct or empty the cell"
            + (", or give the column a categorical type if it holds categories." if self._fitting else "."),
            column=self.name,
            cell=self._shown(index),
            fitting=self._fitting,
        )
