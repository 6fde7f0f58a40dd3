"""Files to batches of cells: text for CSV and workbooks, the stored types for Parquet."""

import bz2
import csv
import glob
import gzip
import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from .layout import find_layout
from .names import count_named, fold
from .options import FileOptions
from .parquet import is_parquet, read_parquet
from .rows import data_rows

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
BATCH_CELLS = 1_000_000
_HEAD_LINES = 100
_UNPACKING = (EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
_UNREADABLE = (*_UNPACKING, duckdb.Error, csv.Error, pa.ArrowException)


@dataclass(frozen=True)
class Source:
    names: list[str]
    batches: Iterator[pa.Table]
    separator: str = ","
    has_header: bool = True


def connect() -> duckdb.DuckDBPyConnection:
    """A private in-memory database that downloads nothing and prints nothing."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET temp_directory = ''")
    return connection


shared_connection = cache(connect)


@contextmanager
def open_source(path: Path, options: FileOptions, expected: Sequence[str]) -> Iterator[Source]:
    """Open a table file. `expected` names columns that it should have, which helps to find its header."""
    path.stat()
    if path.is_dir() or is_parquet(path):
        with explained(options):
            names, batches = read_parquet(path, BATCH_CELLS)
        yield Source(names, _stream(batches, options))
        return
    with TemporaryDirectory(prefix="ridgewise-") as scratch, connect() as connection:
        with explained(options):
            source = _text(connection, path, Path(scratch, "table.csv"), options, expected)
        yield source


@contextmanager
def explained(options: FileOptions) -> Iterator[None]:
    try:
        yield
    except (*_UNREADABLE, UnicodeError, OSError) as error:
        if isinstance(error, UnicodeError) or "Invalid unicode" in str(error):
            raise ValueError(
                f"The file is not {options.encoding} text. Name its encoding: Excel on Windows saves CSV as "
                "--encoding cp1252, and Unicode text as --encoding utf-16."
            ) from error
        if isinstance(error, OSError) and error.filename:
            raise
        # DuckDB goes on to suggest its own options.
        cause = " ".join(re.split(r"Possible|\n\n", str(error))[0].split())
        raise ValueError(f"The file cannot be read as a table: {cause[:300]}") from error


def _literal(path: Path) -> str:
    """`path` as a SQL string that DuckDB takes for one local file, not a pattern or an address."""
    return "'" + glob.escape(str(path.absolute())).replace("'", "''") + "'"


def _stream(batches: Iterable[pa.Table | pa.RecordBatch], options: FileOptions) -> Iterator[pa.Table]:
    with explained(options):
        yield from map(pa.table, batches)


def _only_member(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
            if len(members) != 1:
                raise ValueError(f"The archive holds {len(members)} files. Unpack it and name one of them.")
            return archive.open(members[0])
    except RuntimeError as error:  # it is encrypted, or packed by a method that zipfile lacks
        raise zipfile.BadZipFile(str(error)) from error


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def _text(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    copy: Path,
    options: FileOptions,
    expected: Sequence[str],
) -> Source:
    # DuckDB gets a plain UTF-8 copy with one kind of line end. It reads no other kind strictly.
    suffix = path.suffix.lower()
    with copy.open("w", encoding="utf-8", newline="") as plain:
        if suffix in WORKBOOKS:
            csv.writer(plain, lineterminator="\n").writerows(_sheet_rows(path, options.sheet, expected))
        else:
            encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
            with _OPENERS.get(suffix, lambda path: path.open("rb"))(path) as raw:
                shutil.copyfileobj(io.TextIOWrapper(raw, encoding=encoding), plain)
    with copy.open(encoding="utf-8") as plain:
        layout = find_layout(list(islice(plain, (options.skip or 0) + _HEAD_LINES)), options, expected)
    # Cells that a row lacks come back null, and empty ones as ''. A spare column catches rows that run over.
    # A lone column is read plainly: only then does DuckDB keep blank lines, which are its missing values.
    width = len(layout.names)
    columns = {f"c{index}": "VARCHAR" for index in range(width + (width > 1))}
    null = "chr(10)" if width > 1 else "''"
    # Without a limit DuckDB keeps all that it has read.
    connection.execute(f"SET memory_limit = '{192 + width // 4}MB'")
    separator = layout.separator.replace("'", "''")
    relation = connection.sql(
        f"FROM read_csv({_literal(copy)}, auto_detect = false, header = false, columns = {columns}, "
        f"""delim = '{separator}', quote = '"', escape = '"', skip = {layout.rows_above_data}, """
        f"null_padding = true, nullstr = {null}, allow_quoted_nulls = false, parallel = false, "
        f"hive_partitioning = false)"
    )
    batches = relation.to_arrow_reader(max(BATCH_CELLS // len(columns), 1))
    rows = data_rows(_stream(batches, options), layout, options.skip_footer)
    return Source(layout.names, rows, layout.separator, layout.has_header)


def _sheet_rows(path: Path, sheet: str | None, expected: Sequence[str]) -> Iterator[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook

    def merit(name: str) -> int:
        head = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=_HEAD_LINES)
        return max((count_named(map(str, row), set(map(fold, expected))) for row in head), default=-1)

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"There is no sheet {sheet!r}. The sheets are {book.sheet_names}.")
        if sheet is None:
            sheet = max(book.sheet_names, key=merit) if len(book.sheet_names) > 1 else book.sheet_names[0]
        rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"The file cannot be read as a workbook: {error}") from error
    for row in rows:
        # An empty row is a blank line, and a workbook stores the code 7 as 7.0.
        cells = row if row.count("") < len(row) else []
        yield [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells]
