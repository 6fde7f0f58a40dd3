"""Parquet files and folders.

Read by Arrow, because DuckDB drops what the table encoder uses: time zones, durations and categorical types.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15" or path.suffix.lower() == ".parquet"


def read_parquet(path: Path, batch_cells: int) -> tuple[list[str], Iterator[pa.Table]]:
    """The column names and the batches of a file, or of all files in a folder."""
    path = path.absolute()
    files = _files_under(path)
    names = _columns(path, files[0])
    for file in files[1:]:
        if set(_columns(path, file)) != set(names):
            raise ValueError(f"{file.name} and {files[0].name} have different columns.")
    rows = max(batch_cells // len(names), 1)
    return names, (batch for file in files for batch in _batches(path, file, names, rows))


@dataclass(frozen=True)
class Piece:
    """Rows of one file that can be read by themselves: `count` rows of some row groups, after `skipped`."""

    root: Path
    file: Path
    groups: list[int]
    count: int
    size: float
    # The rows of the file that come before these.
    start: int
    skipped: int = 0

    def read(self, names: list[str]) -> pa.Table:
        skipped, pieces = self.skipped, []
        # Parquet cannot seek within a row group, so what comes first is read and dropped.
        for batch in _batches(self.root, self.file, names, min(self.count, 1 << 16), self.groups):
            if skipped < len(batch):
                pieces.append(batch.slice(max(skipped, 0)))
            if (skipped := skipped - len(batch)) <= -self.count:
                break
        return pa.concat_tables(pieces).slice(0, self.count)


def split_parquet(path: Path, usual: float, most: float) -> list[Piece]:
    """Row groups are joined up to `usual` bytes in memory, and cut past `most`. Only footers are read."""
    from pyarrow.parquet import read_metadata

    path = path.absolute()
    pieces: list[Piece] = []
    for file in _files_under(path):
        footer, start, last = read_metadata(file), 0, None
        for number in range(footer.num_row_groups):
            group = footer.row_group(number)
            if not (rows := group.num_rows):
                continue
            # The stored size is that of dictionary codes, where they are used.
            size = max(group.total_byte_size, 8 * rows * group.num_columns)
            if size > most:
                step, last = max(int(rows * most / size), 1), None
                pieces += [
                    Piece(
                        path, file, [number], end - first, size * (end - first) / rows, start + first, first
                    )
                    for first, end in pairwise([*range(0, rows, step), rows])
                ]
            elif last and last.size + size <= min(usual, most):
                pieces[-1] = last = replace(
                    last, groups=[*last.groups, number], count=last.count + rows, size=last.size + size
                )
            else:
                pieces.append(last := Piece(path, file, [number], rows, size, start))
            start += rows
    return pieces


def _partitions(root: Path, file: Path) -> dict[str, str | None]:
    pairs = (unquote(folder).partition("=") for folder in file.relative_to(root).parts[:-1])
    return {
        key: None if value == "__HIVE_DEFAULT_PARTITION__" else value
        for key, is_key, value in pairs
        if is_key
    }


def _columns(root: Path, file: Path) -> list[str]:
    from pyarrow.parquet import read_schema

    # pandas stores its row labels as __index_level_0__; they are not an input.
    kept = [name for name in read_schema(file).names if not name.startswith("__index_level_")]
    return kept + [key for key in _partitions(root, file) if key not in kept]


def _batches(
    root: Path, file: Path, names: list[str], rows: int, groups: list[int] | None = None
) -> Iterator[pa.Table]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(file, pre_buffer=False, buffer_size=1 << 16) as parquet:
        stored = [name for name in parquet.schema_arrow.names if name in names]
        # A piece may be read on a worker, whose other threads have pieces of their own.
        for batch in parquet.iter_batches(rows, groups, stored, use_threads=groups is None):
            cells = {
                key: pa.repeat(pa.scalar(value, pa.string()), len(batch))
                for key, value in _partitions(root, file).items()
            }
            cells.update(zip(batch.column_names, batch.columns, strict=True))
            yield pa.table([cells[name] for name in names], names=names)


def _files_under(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return [folder]
    files = [
        file
        for file in folder.rglob("*")
        if not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
        and is_parquet(file)
    ]
    if not files:
        raise ValueError("The folder holds no Parquet files.")
    # part.2 comes before part.10.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
