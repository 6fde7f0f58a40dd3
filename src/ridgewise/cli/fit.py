"""Fitting a model on a table file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import ridgewise
from ridgewise.tables.categories import find_levels

from .options import Task
from .reading.options import FileOptions
from .reading.table import open_table
from .schema import Schema, with_target

_TIME_BLOCKS = 6


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the user said about the columns."""

    targets: Sequence[str]
    drop: Sequence[str] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    task: Task = Task.auto


def fit_file(path: Path, roles: Roles, options: FileOptions, **parameters: Any) -> Any:
    """Fit an Auto estimator with the given parameters on a file."""
    table, schema = read_training(path, roles, options)
    kinds = {schema.readings[name].kind for name in schema.targets}
    if kinds == {"number"}:
        estimator = ridgewise.AutoKernelRidge
        y = target_values(table, schema.targets)
    elif len(schema.targets) == 1 and kinds <= {"category", "boolean"}:
        estimator = ridgewise.AutoKernelRidgeClassifier
        # "Yes" and "yes" are one class.
        _, labels, codes = find_levels(table[schema.targets[0]].combine_chunks())
        y = np.array(labels.to_pylist())[codes]
    else:
        raise ValueError(
            "The target must be one column of classes, or any number of columns of numbers, but "
            + " and ".join(f"{name!r} is read as {schema.readings[name].kind}" for name in schema.targets)
            + "."
        )
    model = estimator(cv=forward_splits(table, schema.time) if schema.time else None, **parameters)
    groups = find_levels(table[schema.group].combine_chunks())[2] if schema.group else None
    weights = weight_values(table, schema.weight) if schema.weight else None
    model.fit(table.select(schema.inputs), y, sample_weight=weights, groups=groups)
    # The splits are row numbers, of no use in a model file.
    model.cv = None
    model.target_names_ = schema.targets
    schema.attach(model)
    return model


def read_training(path: Path, roles: Roles, options: FileOptions) -> tuple[pa.Table, Schema]:
    if roles.time and roles.group:
        raise ValueError(
            "--time and --group ask for different validation. Pass --time if the model will predict later "
            "rows, or --group if it will predict new groups."
        )
    expected = [*roles.targets, *roles.drop, *filter(None, (roles.weight, roles.group, roles.time))]
    expected += [part for name in expected for part in name.split(",") if not part.isdigit()]
    with open_table(path, options, expected) as file:
        targets, dropped = file.own_names(roles.targets), file.own_names(roles.drop)
        weight, group, time = (
            name and file.names[file.index(name)] for name in (roles.weight, roles.group, roles.time)
        )
        for name in targets:
            if name in (*dropped, weight, group, time):
                raise ValueError(
                    f"Column {name!r} is a target, so it cannot be dropped, or weigh, group or order rows."
                )
        inputs = [name for name in file.names if name not in (*targets, *dropped, weight, group)]
        if not inputs:
            raise ValueError(f"{path} has no column left to predict from.")
        kinds: dict[str, str | None] = dict.fromkeys([*inputs, *targets, *filter(None, [time])])
        kinds.update(dict.fromkeys([*file.own_names(roles.text), *filter(None, [group])], "category"))
        kinds.update(dict.fromkeys([*file.own_names(roles.number), *filter(None, [weight])], "number"))
        if roles.task != Task.auto:
            kinds.update(dict.fromkeys(targets, "number" if roles.task == Task.regression else "category"))
        everything, readings = file.read_all(kinds)
    if time and readings[time].kind not in ("datetime", "time", "number"):
        raise ValueError(f"--time needs a column of dates or numbers, but {time!r} holds text.")
    table = training_rows(everything, targets, time)
    for option, key in (("--group", group), ("--time", time)):
        if key and table[key].null_count:
            raise ValueError(
                f"The {option} column {key!r} has no value in {table[key].null_count:,} of the rows. "
                "Fill them in, or delete those rows."
            )
    return table, Schema(
        inputs=inputs,
        targets=targets,
        weight=weight,
        group=group,
        time=time,
        readings=readings,
        dialect=file.dialect,
        missing=list(options.missing),
        rows=len(table),
        rows_without_target=len(everything) - len(table),
    )


def training_rows(table: pa.Table, targets: Sequence[str], time: str | None) -> pa.Table:
    table = with_target(table, targets)
    if not len(table):
        raise ValueError(f"No row has a value for {' and '.join(map(repr, targets))}.")
    return table.sort_by([(time, "ascending")]) if time else table


def forward_splits(table: pa.Table, time: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each block of the sorted rows validates all earlier ones. Rows of one moment stay in one block."""
    moments = table[time].to_numpy()
    starts = np.flatnonzero(moments[1:] != moments[:-1]) + 1
    if not len(starts):
        raise ValueError(f"The --time column {time!r} has only one value, so no row is later than another.")
    even = np.linspace(0, len(table), _TIME_BLOCKS + 1)[1:-1]
    edges = np.unique(starts[np.searchsorted(starts, even).clip(max=len(starts) - 1)])
    return [(np.arange(start), np.arange(start, end)) for start, end in pairwise([*edges, len(table)])]


def target_values(table: pa.Table, targets: Sequence[str]) -> np.ndarray:
    """Numeric targets, shaped (n,) for one and (n, outputs) for several."""
    columns = [table[name].to_numpy().astype(np.float64) for name in targets]
    for name, values in zip(targets, columns, strict=True):
        if not np.isfinite(values).all():
            raise ValueError(f"The target {name!r} has infinite values. Correct them, or pass --missing inf.")
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def weight_values(table: pa.Table, name: str) -> np.ndarray:
    weights = table[name].to_numpy().astype(np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"The --weight column {name!r} has negative, infinite or missing values. Correct them."
        )
    return weights
