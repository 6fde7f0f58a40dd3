"""A table file, open for reading as typed columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import pyarrow as pa

from ridgewise.tables.cells import UnreadableColumn, stacked
from ridgewise.tables.names import find, matches
from ridgewise.tables.parsing.errors import AmbiguousCell, StrayCell
from ridgewise.tables.parsing.readers import TableReader, read_training
from ridgewise.tables.parsing.reading import Hints, Reading, parsed_table

from .options import FileOptions
from .sources import Source, open_source

_OPTIONS = {".": "--decimal point", ",": "--decimal comma"}


@dataclass
class TableFile:
    path: Path
    source: Source
    options: FileOptions
    names: list[str]

    def index(self, name: str) -> int:
        with about(self.path):
            try:
                return find(name, self.names)
            except ValueError as error:
                if len(self.names) == 1:
                    raise ValueError(f"{error} If the file has more, name its --separator.") from None
                if not self.source.has_header:
                    raise ValueError(
                        f"{error} The file seems to have no header; if it has, pass --header."
                    ) from None
                raise

    def own_names(self, given: Sequence[str]) -> list[str]:
        """The file's spelling of each given name. 'a,b' names two columns, unless one is called that."""
        names = [
            part for name in given for part in ([name] if matches(name, self.names) else name.split(","))
        ]
        return list(dict.fromkeys(self.names[self.index(name)] for name in names))

    def cells(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        """The named columns whole, as the file has them."""
        indices = [self.index(name) for name in names]
        with about(self.path):
            batches = [batch.select(indices) for batch in self._batches()]
            return {name: stacked([batch[at] for batch in batches], name) for at, name in enumerate(names)}

    def parse(
        self, cells: Mapping[str, pa.ChunkedArray], kinds: Mapping[str, str | None]
    ) -> tuple[list[pa.Array], dict[str, Reading]]:
        """The values of whole columns and how they were read, as the `kinds` given or else as they show."""
        with about(self.path):
            return read_training(cells, self._hints, kinds)

    def stream(self, readings: Mapping[str, Reading], separator: str) -> Iterator[tuple[pa.Table, pa.Table]]:
        """For each batch: the named columns as values, and all cells as the file has them.

        The readings' conventions hold only for a file with the `separator` of the training file.
        """
        indices = [self.index(name) for name in readings]
        alike = separator == self.source.separator
        applied = [(name, each if alike else replace(each, convention="")) for name, each in readings.items()]
        reader = TableReader(applied, self._hints)
        with about(self.path):
            for cells in self._batches():
                yield parsed_table(reader.convert(cells.select(indices).columns), readings), cells

    @property
    def _hints(self) -> Hints:
        return Hints(
            decimal=self.options.decimal,
            date_order=self.options.date_order,
            missing=self.options.missing,
            point_is_usual=self.source.separator == ",",
        )

    def _batches(self) -> Iterator[pa.Table]:
        first = next(self.source.batches, None)
        if first is None:
            raise ValueError("The table has no data rows.")
        return chain([first], self.source.batches)


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Errors name the file, and the options that are the way out."""
    try:
        yield
    except AmbiguousCell as error:
        options = (_OPTIONS.get(each, f"--date-order {each}") for each in error.conventions)
        raise ValueError(f"{path}: {error.problem} Pass {' or '.join(options)}.") from error
    except StrayCell as error:
        as_missing = f"pass --missing {error.cell!r} if it means no value"
        as_text = f"pass --text {error.column!r} if the column holds categories"
        advice = f"{as_missing}, or {as_text}" if error.fitting else f"or {as_missing}"
        raise ValueError(f"{path}: {error.problem} Correct the cell, {advice}.") from error
    except UnreadableColumn as error:
        raise ValueError(f"{path}: {error.problem} Leave it out with --drop.") from error
    except (ValueError, pa.ArrowTypeError) as error:
        raise ValueError(f"{path}: {error}") from error


@contextmanager
def open_table(path: Path, options: FileOptions, expected: Sequence[str] = ()) -> Iterator[TableFile]:
    """Open a table file. `expected` names columns that it should have, which helps to find its header."""
    with ExitStack() as stack:
        with about(path):
            source = stack.enter_context(open_source(path, options, expected))
        yield TableFile(path, source, options, source.names)
