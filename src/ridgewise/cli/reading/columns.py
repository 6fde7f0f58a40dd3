"""What a column holds, and its cells as values of that kind."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from ridgewise.tables.text import has_offset, without_offset

from . import spellings
from .options import FileOptions
from .spellings import PARSERS

_NOUNS = {"number": "a number", "time": "a time of day", "boolean": "true or false", "datetime": "a date"}
_SAMPLE, _HEAD = 2000, 100
# More distinct values than this, with mixed units, are measurements; fewer are labels such as '1st'.
_MANY_LEVELS = 20


@dataclass(frozen=True)
class Reading:
    """How a column is read. It is saved with a model, so that later files are read in the same way."""

    kind: str
    unit: str = ""
    # Whether dates name their time zone. If they did not in training, a later zone is not applied.
    zoned: bool = False


def _stored_kind(cells: pa.Array) -> str | None:
    types = pa.types
    if types.is_integer(cells.type) or types.is_floating(cells.type) or types.is_decimal(cells.type):
        return "number"
    if types.is_timestamp(cells.type) or types.is_date(cells.type):
        return "datetime"
    if types.is_time(cells.type) or types.is_duration(cells.type):
        return "time"
    if types.is_dictionary(cells.type):
        return "category"
    return "boolean" if types.is_boolean(cells.type) else None


def _text(name: str, cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type) or pa.types.is_interval(cells.type):
        raise ValueError(
            f"Column {name!r} holds {cells.type}, which cannot be used. Leave it out with --drop."
        )
    if pa.types.is_floating(cells.type):
        cells = spellings.only(cells, pc.invert(pc.is_nan(cells)))
    text = pc.utf8_trim_whitespace(pc.utf8_trim(cells.cast(pa.string()), "\0"))
    return spellings.without(spellings.normalized(text, "NFC"), (*spellings.MISSING, *missing))


@cache
def _missing_codes(words: tuple[str, ...]) -> pa.Array:
    return spellings.numbers(pa.array(words, pa.string()), ".").drop_null()


def infer(name: str, cells: pa.Array, options: FileOptions, kind: str | None = None) -> Reading:
    """Decide what a whole column holds, unless `kind` says so.

    A column that is mostly numbers is a number column, so a stray cell in it is an error later on and
    never turns it into categories.
    """
    if (stored := _stored_kind(cells)) and kind is None:
        return Reading(stored, zoned=bool(getattr(cells.type, "tz", None)))
    text = _text(name, cells, (*options.missing, *spellings.MISSING_UNLESS_TEXT)).drop_null()
    if not len(text):
        return Reading(kind or "number")
    distinct = text.unique()
    # Digits that are padded like a postcode, or too many for a float to keep, are a code.
    if kind is None and pc.all(pc.ascii_is_decimal(distinct)).as_py():
        kind = (
            "category" if pc.any(pc.match_substring_regex(distinct, r"^0\d\d|^\d{17}")).as_py() else "number"
        )
    if kind == "category":
        return Reading(kind)
    if kind is None and pc.all(pc.is_in(pc.utf8_lower(distinct), pa.array(["true", "false"]))).as_py():
        return Reading("boolean")

    samples = [values[:: 1 + len(values) // _SAMPLE] for values in (text, distinct)]
    for candidate in ("number",) if kind else ("number", "datetime", "time"):
        parse, conventions = PARSERS[candidate]
        for sample in samples:
            if 2 * pc.coalesce(*(parse(sample, each) for each in conventions)).null_count < len(sample):
                return Reading(candidate, zoned=pc.any(has_offset(sample)).as_py())
    units = spellings.without(spellings.units(samples[1]), [""])
    if 2 * units.null_count < len(units):
        usual = max(units.drop_null().value_counts().to_pylist(), key=lambda unit: unit["counts"])
        if usual["counts"] >= max(0.9 * len(units), 2) or len(distinct) > _MANY_LEVELS:
            return Reading("number", unit=usual["values"])
    return Reading(kind or "category")


class ColumnReader:
    """Converts one column, batch after batch, and remembers which conventions its cells still allow."""

    def __init__(self, name: str, reading: Reading, options: FileOptions, fitting: bool) -> None:
        self.name, self.reading, self._options, self._fitting = name, reading, options, fitting
        chosen = {"number": options.decimal, "datetime": options.date_order}.get(reading.kind)
        self.conventions = [chosen] if chosen else list(PARSERS.get(reading.kind, (None, ("",)))[1])
        self._rows_done = 0
        self._values: dict[str, pa.Array] = {}

    def feed(self, cells: pa.Array) -> None:
        """Parse a batch under each convention that is still possible."""
        kind, stored = self.reading.kind, _stored_kind(cells)
        self._cells, self._first_row = cells, self._rows_done + 1
        self._rows_done += len(cells)
        if kind == "category":
            # The categorical type stops the table encoder from taking "007" for a number.
            self._values = {"": _text(self.name, cells, self._options.missing).dictionary_encode()}
            return
        if stored == kind or (stored, kind) == ("boolean", "number"):
            self._values = {"": cells}
            return
        if kind == "number" and (plain := self._plain_numbers(cells)) is not None:
            self._values = {".": plain}
            return
        text = _text(self.name, cells, (*self._options.missing, *spellings.MISSING_UNLESS_TEXT))
        bare = spellings.without_unit(text, self.reading.unit) if self.reading.unit else text
        if kind == "datetime" and not self.reading.zoned:
            bare = without_offset(text)
        parse, likely = PARSERS[kind][0], self.conventions
        if len(likely) > 1 and len(head := bare[:_HEAD]) < len(bare):
            # Most conventions fail within a few cells, and then need no pass over the whole column.
            likely = [each for each in likely if parse(head, each).null_count == head.null_count]
        parsed = {each: parse(bare, each) for each in likely or self.conventions}
        self._values = {
            each: values for each, values in parsed.items() if values.null_count == text.null_count
        }
        if not self._values:
            best = min(parsed.values(), key=lambda values: values.null_count)
            raise self._stray(pc.and_(best.is_null(), text.is_valid()))
        self.conventions = list(self._values)
        if self.reading.zoned and pc.any(zoned := has_offset(text)).as_py():
            if (index := pc.index(zoned, False).as_py()) >= 0:
                raise ValueError(f"{self._cell(index)} has no time zone. Give all rows one, or none.")
            in_utc = pa.timestamp("us", "UTC")
            self._values = {each: values.cast(in_utc) for each, values in self._values.items()}

    def _plain_numbers(self, cells: pa.Array) -> pa.Array | None:
        """Once the decimal mark is known to be a point, most columns need nothing but a cast."""
        if self.conventions != ["."] or self.reading.unit or self._options.missing:
            return None
        with suppress(pa.ArrowInvalid):
            if pa.types.is_string(cells.type):
                return spellings.only(cells, pc.not_equal(cells, "")).cast(pa.float64())
        return None

    def values(self, *preferences: Collection[str]) -> pa.Array:
        """The last batch. Where conventions disagree, the first preference that singles one out decides."""
        first, *others = self._values.values()
        different = next((values for values in others if not values.equals(first)), None)
        if different is None:
            return self._cleaned(first)
        for preferred in preferences:
            if len(chosen := [each for each in self._values if each in preferred]) == 1:
                self.conventions = chosen
                return self._cleaned(self._values[chosen[0]])
        index = pc.index(pc.not_equal(first, different), True).as_py()
        option = "--decimal" if self.reading.kind == "number" else "--date-order"
        choices = " or ".join(f"{option} {each}" for each in self._values)
        choices = choices.replace(" .", " point").replace(" ,", " comma")
        meanings = f"{first[index].as_py()} or {different[index].as_py()}"
        raise ValueError(f"{self._cell(index)} could be {meanings}. Pass {choices}.")

    def _cleaned(self, cells: pa.Array) -> pa.Array:
        """Numbers with null for NaN and for codes such as -999 that the user calls missing."""
        if self.reading.kind != "number":
            return cells
        # Integers stay integers, which keeps every digit of large ones.
        values = cells if pa.types.is_integer(cells.type) else cells.cast(pa.float64())
        codes = _missing_codes(tuple(self._options.missing))
        floats = values.cast(pa.float64(), safe=False)
        return spellings.only(values, pc.invert(pc.or_(pc.is_nan(floats), pc.is_in(floats, codes))))

    def _cell(self, index: int) -> str:
        cell = str(self._cells[index].as_py())[:60]
        return f"Column {self.name!r}, data row {self._first_row + index:,}: {cell!r}"

    def _stray(self, wrong: pa.Array) -> ValueError:
        index = pc.index(wrong, True).as_py()
        noun = _NOUNS[self.reading.kind] + (f" in {self.reading.unit}" if self.reading.unit else "")
        fixes = [
            "Correct the cell",
            f"pass --missing {str(self._cells[index].as_py())[:60]!r} if it means no value",
        ]
        if self._first_row + index == 1:
            fixes.insert(1, "delete the row if it holds units")
        if self._fitting:
            fixes.append(f"pass --text {self.name!r} if the column holds categories")
        like = "most of the column" if self._fitting else "the training data"
        return ValueError(
            f"{self._cell(index)} is not {noun}, unlike {like}. {', '.join(fixes[:-1])}, or {fixes[-1]}."
        )
