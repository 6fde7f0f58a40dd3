"""Parquet files and folders.

Read by Arrow, because DuckDB drops what the table encoder uses: time zones, durations and categorical types.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ridgewise.extras import require

# Such tables keep deleted and outdated rows in their files, and only their log says which those are.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15" or path.suffix.lower() == ".parquet"


def read_parquet(path: Path, batch_cells: int) -> tuple[list[str], Iterator[pa.Table]]:
    """The column names and the batches of a file, or of all files in a folder."""
    parts = _parts(path)
    names = parts[0].columns()
    for part in parts[1:]:
        if set(part.columns()) != set(names):
            raise ValueError(f"{part.file.name} and {parts[0].file.name} have different columns.")
    rows = max(batch_cells // len(names), 1)
    return names, (batch for part in parts for batch in part.batches(names, rows))


@dataclass(frozen=True)
class PartFile:
    """One file, and the cells that its `key=value` folders give to all its rows."""

    file: Path
    keys: dict[str, str | None]

    def columns(self) -> list[str]:
        from pyarrow.parquet import read_schema

        # pandas stores its row labels as __index_level_0__; they are not an input.
        kept = [name for name in read_schema(self.file).names if not name.startswith("__index_level_")]
        return kept + [key for key in self.keys if key not in kept]

    def batches(self, names: list[str], rows: int, groups: list[int] | None = None) -> Iterator[pa.Table]:
        from pyarrow.parquet import ParquetFile

        _register_periods(self.file)
        with ParquetFile(self.file, pre_buffer=False, buffer_size=1 << 16) as parquet:
            stored = [name for name in parquet.schema_arrow.names if name in names]
            # A piece may be read on a worker, whose other threads have pieces of their own.
            for batch in parquet.iter_batches(rows, groups, stored, use_threads=groups is None):
                cells = {
                    key: pa.repeat(pa.scalar(value, pa.string()), len(batch))
                    for key, value in self.keys.items()
                }
                cells.update(zip(batch.column_names, batch.columns, strict=True))
                yield pa.table([cells[name] for name in names], names=names)


@dataclass(frozen=True)
class Piece:
    """Rows of one file that can be read by themselves: `count` rows of some row groups, after `skipped`."""

    part: PartFile
    groups: list[int]
    count: int
    size: float
    # The rows of the file that come before these.
    start: int
    skipped: int = 0

    def read(self, names: list[str]) -> pa.Table:
        skipped, pieces = self.skipped, []
        # Parquet cannot seek within a row group, so what comes first is read and dropped.
        for batch in self.part.batches(names, min(self.count, 1 << 16), self.groups):
            if skipped < len(batch):
                pieces.append(batch.slice(max(skipped, 0)))
            if (skipped := skipped - len(batch)) <= -self.count:
                break
        return pa.concat_tables(pieces).slice(0, self.count)


def split_parquet(path: Path, usual: float, most: float) -> list[Piece]:
    """Row groups are joined up to `usual` bytes in memory, and cut past `most`. Only footers are read."""
    from pyarrow.parquet import read_metadata

    pieces: list[Piece] = []
    for part in _parts(path):
        footer, start, last = read_metadata(part.file), 0, None
        for number in range(footer.num_row_groups):
            group = footer.row_group(number)
            if not (rows := group.num_rows):
                continue
            # The stored size is that of dictionary codes, where they are used.
            size = max(group.total_byte_size, 8 * rows * group.num_columns)
            if size > most:
                step, last = max(int(rows * most / size), 1), None
                pieces += [
                    Piece(part, [number], end - first, size * (end - first) / rows, start + first, first)
                    for first, end in pairwise([*range(0, rows, step), rows])
                ]
            elif last and last.size + size <= min(usual, most):
                pieces[-1] = last = replace(
                    last, groups=[*last.groups, number], count=last.count + rows, size=last.size + size
                )
            else:
                pieces.append(last := Piece(part, [number], rows, size, start))
            start += rows
    return pieces


def _register_periods(file: Path) -> None:
    """Until pandas has told Arrow of its periods, a month is read as its number since 1970."""
    from pyarrow.parquet import read_schema

    if any(b"pandas.period" in (field.metadata or {}).values() for field in read_schema(file)):
        pa.array(require("pandas", "dask").period_range("2000-01", periods=1, freq="M").array)


def _parts(path: Path) -> list[PartFile]:
    """The file, or the files of a folder in natural order: part.2 comes before part.10."""
    path = path.absolute()
    if not path.is_dir():
        return [PartFile(path, {})]
    from pyarrow import dataset, fs

    # Arrow follows links to folders.
    entries = [
        Path(info.path)
        for info in fs.LocalFileSystem().get_file_info(fs.FileSelector(str(path), recursive=True))
    ]
    _refuse_logs(path, entries)
    _refuse_broken_links([path, *filter(Path.is_dir, entries)])
    files = [
        file
        for file in entries
        if not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts) and is_parquet(file)
    ]
    if not files:
        raise ValueError("The folder holds no Parquet files.")
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
    parts: dict[Any, PartFile] = {}
    for file in files:
        inner = file.relative_to(path)
        # As text, or Arrow would take the code 007 for the number 7.
        names = dict.fromkeys(unquote(folder.split("=")[0]) for folder in inner.parts[:-1] if "=" in folder)
        hive = dataset.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
        found = dataset.get_partition_keys(hive.parse(inner.as_posix()))
        keys = {name: found.get(name) for name in names}
        # A link to a file that is in the folder anyway adds no rows.
        parts.setdefault((file.resolve(), *keys.items()), PartFile(file, keys))
    return list(parts.values())


def _refuse_broken_links(folders: list[Path]) -> None:
    """Arrow passes over them, and their rows would be lost without a word."""
    for folder in folders:
        for entry in folder.iterdir():
            if not (entry.name.startswith(("_", ".")) or entry.exists()):
                raise ValueError(f"The link {entry} leads nowhere. Mend it, or delete it.")


def _refuse_logs(folder: Path, entries: list[Path]) -> None:
    """The log may also lie above the folder, if that is a partition or the `data` of the table."""
    while "=" in folder.name or (folder.name == "data" and (folder.parent / "metadata").is_dir()):
        folder = folder.parent
        entries = [*entries, *folder.iterdir(), *folder.glob("metadata/*")]
    for pattern, kind in _LOGS.items():
        if any(entry.match(pattern) for entry in entries):
            raise ValueError(
                f"The folder belongs to a table in the {kind} format, whose files also hold rows that were "
                "deleted or replaced. Export its current rows as plain Parquet."
            )
