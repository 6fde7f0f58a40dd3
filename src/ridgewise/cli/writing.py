"""Writing tables, batch by batch."""

import csv
import io
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from ridgewise.files import replacing
from ridgewise.tables.cells import plain

from .reading.workbooks import WORKBOOKS
from .terminal import CONTROL_CHARACTERS

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def write_table(batches: Iterable[pa.Table], path: Path | None) -> None:
    """Write to `path` in the format that its name gives, or else CSV to standard output."""
    if path is None:
        _write_text(batches, sys.stdout.buffer, ",", on_terminal=sys.stdout.isatty())
        return
    suffix = path.suffix.lower()
    if suffix in {*WORKBOOKS, ".json", ".xz", ".zip"}:
        raise ValueError(f"Cannot write {suffix} files. End the name of --output in .csv, .tsv or .parquet.")
    with replacing(path) as temporary, pa.output_stream(str(temporary), _CODECS.get(suffix)) as file:
        if suffix == ".parquet":
            _write_parquet(batches, file)
        else:
            _write_text(batches, file, "\t" if ".tsv" in map(str.lower, path.suffixes[-2:]) else ",")


def _write_parquet(batches: Iterable[pa.Table], file: Any) -> None:
    from pyarrow.parquet import ParquetWriter

    rest = iter(batches)
    first = next(rest)
    with ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], rest):
            writer.write_table(batch.cast(first.schema))


def _write_text(batches: Iterable[pa.Table], file: Any, separator: str, on_terminal: bool = False) -> None:
    for index, batch in enumerate(batches):
        if index == 0:
            # Arrow would quote every name.
            header = io.StringIO()
            names = _inert(pa.array(batch.column_names), on_terminal).to_pylist()
            csv.writer(header, delimiter=separator).writerow(names)
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        cells = pa.table([_inert(column, on_terminal) for column in batch.columns], names=batch.column_names)
        text = pa.BufferOutputStream()
        write_csv(cells, text, WriteOptions(include_header=False, delimiter=separator))
        file.write(text.getvalue())


def _inert(cells: pa.Array, on_terminal: bool) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not any(word in str(cells.type) for word in ("string", "binary", "extension")):
        return cells
    cells = plain(cells, "kept").cast(pa.string())
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, r"^\s*[-+=@]"),
        pc.match_substring_regex(cells, r"^\s*[-+]([\d.,]+([eE][-+]?\d+)?)?\s*$"),
    )
    cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    if on_terminal:
        cells = pc.replace_substring_regex(cells, CONTROL_CHARACTERS, "\N{REPLACEMENT CHARACTER}")
    return cells
