"""Fitting a model on a table file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

import ridgewise
from ridgewise.tables.batch import Batch
from ridgewise.tables.categories import find_levels

from .options import Task
from .reading.options import FileOptions
from .reading.table import TableFile, open_table
from .schema import Schema, with_target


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

    def __post_init__(self) -> None:
        if self.time and self.group:
            raise ValueError(
                "--time and --group ask for different validation. Pass --time if the model will predict "
                "later rows, or --group if it will predict new groups."
            )


def fit_file(path: Path, roles: Roles, options: FileOptions, **parameters: Any) -> Any:
    """Fit an Auto estimator with the given parameters on a file, which is read whole."""
    with open_table(path, options, expected_names(roles)) as file:
        everything, schema = read_training(file, roles)
    table = training_rows(everything, schema.targets)
    require_keys(table, schema)
    model = estimator_for(schema)(**parameters)
    if is_classifier(model):
        # "Yes" and "yes" are one class.
        _, labels, codes = find_levels(table[schema.targets[0]].combine_chunks())
        y = np.array(labels.to_pylist())[codes]
    else:
        y = target_values(table, schema.targets)
    model.fit(training_batch(table.select(schema.inputs), y, table, schema), None)
    return finished(model, schema, len(table), len(everything))


def training_batch(X: pa.Table, y: np.ndarray, table: pa.Table, schema: Schema) -> Batch:
    """X and y, with the weights, groups and times that the schema finds in the table."""
    return Batch(
        X,
        y,
        weight_values(table, schema.weight) if schema.weight else None,
        table[schema.group].cast(pa.string()).to_numpy() if schema.group else None,
        table[schema.time].to_numpy() if schema.time else None,
    )


def estimator_for(schema: Schema) -> Any:
    kinds = {schema.readings[name].kind for name in schema.targets}
    if kinds == {"number"}:
        return ridgewise.AutoKernelRidge
    if len(schema.targets) == 1 and kinds <= {"category", "boolean"}:
        return ridgewise.AutoKernelRidgeClassifier
    raise ValueError(
        "The target must be one column of classes, or any number of columns of numbers, but "
        + " and ".join(f"{name!r} is read as {schema.readings[name].kind}" for name in schema.targets)
        + "."
    )


def finished(model: Any, schema: Schema, rows: int, rows_in_file: int) -> Any:
    """The model, knowing how its training file was read."""
    schema = replace(schema, rows=rows, rows_without_target=rows_in_file - rows)
    targets = replace(model.fit_.targets, names=schema.targets)
    return model.adopt(replace(model.fit_, targets=targets, table_schema=asdict(schema)), model.device)


def expected_names(roles: Roles) -> list[str]:
    expected = [*roles.targets, *roles.drop, *filter(None, (roles.weight, roles.group, roles.time))]
    return expected + [part for name in expected for part in name.split(",") if not part.isdigit()]


def read_training(file: TableFile, roles: Roles) -> tuple[pa.Table, Schema]:
    """All rows of the columns that have a role, and how they were read."""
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
        raise ValueError(f"{file.path} has no column left to predict from.")
    kinds: dict[str, str | None] = dict.fromkeys([*inputs, *targets, *filter(None, [time])])
    kinds.update(dict.fromkeys([*file.own_names(roles.text), *filter(None, [group])], "category"))
    kinds.update(dict.fromkeys([*file.own_names(roles.number), *filter(None, [weight])], "number"))
    if roles.task != Task.auto:
        kinds.update(dict.fromkeys(targets, "number" if roles.task == Task.regression else "category"))
    everything, readings = file.read_all(kinds)
    if time and readings[time].kind not in ("datetime", "time", "number"):
        raise ValueError(f"--time needs a column of dates or numbers, but {time!r} holds text.")
    return everything, Schema(
        inputs=inputs,
        targets=targets,
        weight=weight,
        group=group,
        time=time,
        readings=readings,
        dialect=file.dialect,
        missing=list(file.options.missing),
    )


def require_keys(table: pa.Table, schema: Schema) -> None:
    for option, key in (("--group", schema.group), ("--time", schema.time)):
        if key and table[key].null_count:
            raise ValueError(
                f"The {option} column {key!r} has no value in {table[key].null_count:,} of the rows. "
                "Fill them in, or delete those rows."
            )


def training_rows(table: pa.Table, targets: Sequence[str]) -> pa.Table:
    table = with_target(table, targets)
    require_rows(len(table), targets)
    return table


def require_rows(count: int, targets: Sequence[str]) -> None:
    if not count:
        raise ValueError(f"No row has a value for {' and '.join(map(repr, targets))}.")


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
