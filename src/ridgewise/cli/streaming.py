"""Fitting a model on Parquet that is read piece by piece, here or on a cluster's workers."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from ridgewise.distributed.data import LazyData, block_edges, join
from ridgewise.engines.cluster.partitions import Partitions
from ridgewise.tables.batch import Batch
from ridgewise.tables.categories import find_levels, match_levels

from .fit import (
    Roles,
    estimator_for,
    expected_names,
    finished,
    read_training,
    require_keys,
    require_rows,
    target_values,
    training_batch,
)
from .reading.options import FileOptions
from .reading.parquet import Piece
from .reading.sources import Source, explained
from .reading.table import TableFile, about, open_table
from .schema import Schema, with_target

# The kinds of the columns are decided from the first rows of this many evenly spread pieces.
_GLANCES, _GLANCED_CELLS = 64, 1_000_000


def fit_pieces(
    path: Path, pieces: list[Piece], most: float, roles: Roles, options: FileOptions, **parameters: Any
) -> Any:
    """`most` is the size in bytes up to which pieces may be joined."""
    schema = _schema(path, pieces, roles, options)
    model = estimator_for(schema)(**parameters)
    tables = Partitions.calling(partial(_read, piece, schema, options) for piece in pieces)
    surveys = tables.map("survey", partial(_survey, schema.targets[0] if is_classifier(model) else None))
    counts, spellings = zip(*surveys.compute(), strict=True)
    require_rows(sum(counts), schema.targets)
    # "Yes" in one piece and "yes" in another are one class.
    classes = find_levels(pa.concat_arrays(spellings))[:2] if is_classifier(model) else None

    size = sum(piece.size for piece in pieces)
    edges = block_edges(np.array(counts), size, most)
    used = np.flatnonzero(counts)
    blocks = np.split(used, np.searchsorted(np.cumsum(counts)[used], edges[1:-1], side="right"))
    batch = partial(_batch, schema, classes)
    batches = tables.derive("block", ((batch, tables.select(block).keys) for block in blocks))
    model.fit(LazyData(batches, np.diff(edges), size), None)
    return finished(model, schema, sum(counts), sum(piece.count for piece in pieces))


def _schema(path: Path, pieces: list[Piece], roles: Roles, options: FileOptions) -> Schema:
    with open_table(path, options, expected_names(roles)) as file:
        names = file.names
    starts = [piece for piece in pieces if not piece.skipped]
    chosen = starts[:: -(-len(starts) // _GLANCES)]
    rows = max(_GLANCED_CELLS // (len(names) * len(chosen)), 1)
    with about(path), explained(options):
        cells = [replace(piece, count=min(piece.count, rows)).read(names) for piece in chosen]
    glance = TableFile(Path(f"{path}, in a sample of its rows"), Source(names, iter(cells)), options, names)
    return read_training(glance, roles)[1]


def _read(piece: Piece, schema: Schema, options: FileOptions) -> pa.Table:
    """The piece's rows that have a target, as the schema's kinds."""
    names = list(schema.readings)
    where = Path(f"{piece.file}, after row {piece.start:,}") if piece.start else piece.file
    with about(where), explained(options):
        source = Source(names, iter([piece.read(names)]))
    ((values, _),) = TableFile(where, source, options, names).stream(schema.readings, schema.dialect)
    table = with_target(values, schema.targets)
    with about(where):
        require_keys(table, schema)
    return table


def _survey(classes: str | None, table: pa.Table) -> tuple[int, pa.Array | None]:
    """The rows, and the distinct cells of the column of classes."""
    return len(table), None if classes is None else table[classes].cast(pa.string()).unique()


def _batch(schema: Schema, classes: tuple[list[str], pa.Array] | None, *tables: pa.Table) -> Batch:
    table = join(tables)
    if classes is None:
        y = target_values(table, schema.targets)
    else:
        levels, labels = classes
        y = np.array(labels.to_pylist())[match_levels(table[schema.targets[0]].combine_chunks(), levels)]
    return training_batch(table.select(schema.inputs), y, table, schema)
