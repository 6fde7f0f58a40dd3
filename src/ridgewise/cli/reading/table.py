"""A table file, open for reading as typed columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from .columns import ColumnReader, Reading, infer
from .names import find, matches
from .options import FileOptions
from .sources import Source, open_source


@dataclass(frozen=True)
class Dialect:
    """How a file was written. The training file's dialect settles what a short later file leaves open."""

    separator: str = ","
    conventions: Sequence[str] = ()
    # The names given to the columns of a file without a header.
    positions: Sequence[str] = ()


@dataclass
class TableFile:
    path: Path
    source: Source
    options: FileOptions
    names: list[str]
    _readers: list[ColumnReader] = field(default_factory=list)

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

    def read_all(self, kinds: Mapping[str, str | None]) -> tuple[pa.Table, dict[str, Reading]]:
        """Read the named columns whole, deciding the kind of each for which None is given."""
        indices = [self.index(name) for name in kinds]
        with about(self.path):
            cells = pa.concat_tables(
                [batch.select(indices) for batch in self._batches()], promote_options="permissive"
            )
            readings = {
                name: infer(name, column.combine_chunks(), self.options, kind)
                for (name, kind), column in zip(kinds.items(), cells.columns, strict=True)
            }
            self._start(readings, fitting=True)
            return self._convert(cells, ()), readings

    def stream(self, readings: Mapping[str, Reading], known: Dialect) -> Iterator[tuple[pa.Table, pa.Table]]:
        """For each batch: the named columns as the given kinds, and all cells as the file has them."""
        indices = [self.index(name) for name in readings]
        self._start(readings, fitting=False)
        habits = known.conventions if known.separator == self.source.separator else ()
        with about(self.path):
            for cells in self._batches():
                yield self._convert(cells.select(indices), habits), cells

    @property
    def dialect(self) -> Dialect:
        positions = [] if self.source.has_header else self.names
        return Dialect(self.source.separator, sorted(self._settled() - {""}), positions)

    def _batches(self) -> Iterator[pa.Table]:
        first = next(self.source.batches, None)
        if first is None:
            raise ValueError("The table has no data rows.")
        return chain([first], self.source.batches)

    def _start(self, readings: Mapping[str, Reading], fitting: bool) -> None:
        self._readers = [ColumnReader(name, each, self.options, fitting) for name, each in readings.items()]

    def _settled(self) -> set[str]:
        return {reader.conventions[0] for reader in self._readers if len(reader.conventions) == 1}

    def _convert(self, cells: pa.Table, habits: Collection[str]) -> pa.Table:
        for reader, column in zip(self._readers, cells.columns, strict=True):
            reader.feed(column.combine_chunks())
        # What other columns show comes first. Between commas, a bare 1.234 has a decimal point.
        settled = self._settled()
        return pa.table(
            {
                reader.name: reader.values(settled, habits, self._usual(reader, column))
                for reader, column in zip(self._readers, cells.columns, strict=True)
            }
        )

    def _usual(self, reader: ColumnReader, cells: pa.ChunkedArray) -> Collection[str]:
        if self.source.separator != "," or len(reader.conventions) == 1 or not pa.types.is_string(cells.type):
            return ()
        return () if pc.any(pc.match_substring(cells, ",")).as_py() else (".",)


@contextmanager
def about(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, pa.ArrowTypeError) as error:
        raise ValueError(f"{path}: {error}") from error


@contextmanager
def open_table(path: Path, options: FileOptions, expected: Sequence[str] = ()) -> Iterator[TableFile]:
    """Open a table file. `expected` names columns that it should have, which helps to find its header."""
    with ExitStack() as stack:
        with about(path):
            source = stack.enter_context(open_source(path, options, expected))
        yield TableFile(path, source, options, source.names)
