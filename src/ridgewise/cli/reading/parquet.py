"""Parquet files and folders.

Read by Arrow, because DuckDB drops what the table encoder uses: time zones, durations and categorical types.
"""

import re
from collections.abc import Iterator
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
    from pyarrow.parquet import ParquetFile

    def partitions(file: Path) -> dict[str, str | None]:
        pairs = (unquote(folder).partition("=") for folder in file.relative_to(path).parts[:-1])
        return {
            key: None if value == "__HIVE_DEFAULT_PARTITION__" else value
            for key, is_key, value in pairs
            if is_key
        }

    def columns(file: Path) -> list[str]:
        with ParquetFile(file) as parquet:
            stored = parquet.schema_arrow.names
        # pandas stores its row labels as __index_level_0__; they are not an input.
        kept = [name for name in stored if not name.startswith("__index_level_")]
        return kept + [key for key in partitions(file) if key not in kept]

    def batches() -> Iterator[pa.Table]:
        for file in files:
            with ParquetFile(file, pre_buffer=False, buffer_size=1 << 16) as parquet:
                for batch in parquet.iter_batches(max(batch_cells // len(names), 1)):
                    cells = {
                        key: pa.repeat(pa.scalar(value, pa.string()), len(batch))
                        for key, value in partitions(file).items()
                    }
                    cells.update(zip(batch.column_names, batch.columns, strict=True))
                    yield pa.table([cells[name] for name in names], names=names)

    path = path.absolute()
    files = _files_under(path) if path.is_dir() else [path]
    names = columns(files[0])
    for file in files[1:]:
        if set(columns(file)) != set(names):
            raise ValueError(f"{file.name} and {files[0].name} have different columns.")
    return names, batches()


def _files_under(folder: Path) -> list[Path]:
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
