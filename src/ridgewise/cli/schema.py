"""What a model knows of its training table, and reading later files in the same way."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import is_classifier

from ridgewise.estimators.loading import load

from .reading.columns import Reading
from .reading.options import FileOptions
from .reading.table import Dialect, TableFile, open_table


@dataclass(frozen=True, kw_only=True)
class Schema:
    """Saved with a model, as a plain dictionary."""

    inputs: list[str]
    targets: list[str]
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    readings: dict[str, Reading]
    dialect: Dialect = field(default_factory=Dialect)
    missing: Sequence[str] = ()
    rows: int | None = None
    rows_without_target: int = 0

    @classmethod
    def of(cls, model: Any) -> Self:
        if saved := model.fit_.table_schema:
            readings = {name: Reading(**reading) for name, reading in saved["readings"].items()}
            return cls(**{**saved, "readings": readings, "dialect": Dialect(**saved["dialect"])})
        # The model was fitted in Python.
        readings = {column.name: _reading_of(column) for column in model.preprocessor_.columns_}
        inputs, targets = list(readings), list(model.target_names_ or [])
        readings.update(dict.fromkeys(targets, _target_reading(model)))
        return cls(inputs=inputs, targets=targets, readings=readings)


def _reading_of(column: Any) -> Reading:
    if column.kind == "datetime":
        return Reading("datetime" if column.form == "dates" else "time", zoned=bool(column.zone))
    # The encoder matches the many spellings of true and false as levels.
    return Reading("number" if column.kind == "number" else "category")


def _target_reading(model: Any) -> Reading:
    return Reading("category" if is_classifier(model) else "number")


def load_model(path: Path, **resources: Any) -> Any:
    """Load an Auto estimator, and set those of `n_jobs`, `device` and `max_memory` that are not None."""
    model = load(path)
    if not hasattr(model, "preprocessor_"):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which knows nothing of tables. Use it from Python with "
            "ridgewise.load, or make a model with ridgewise fit."
        )
    return model.set_params(**{name: value for name, value in resources.items() if value is not None})


def with_target(table: pa.Table, targets: Sequence[str]) -> pa.Table:
    """The rows that have a value for every target."""
    for name in targets:
        if table[name].null_count:
            table = table.filter(pc.is_valid(table[name]))
    return table


@dataclass(frozen=True)
class ModelInput:
    """A file, open for reading with a model's columns."""

    schema: Schema
    file: TableFile
    inputs: list[str]
    targets: list[str]
    readings: dict[str, Reading]

    def batches(self, extra: Mapping[str, Reading] | None = None) -> Iterator[tuple[pa.Table, pa.Table]]:
        """For each batch: the inputs, targets and `extra` columns as values, and all of the file's cells."""
        return self.file.stream({**(extra or {}), **self.readings}, self.schema.dialect)

    def features(self, batch: pa.Table, rows: int) -> pa.Table:
        """All the model's input columns. Those that it ignores are not read, and are left empty."""
        columns = [batch[name] if name in self.readings else pa.nulls(rows) for name in self.inputs]
        return pa.table(columns, names=self.schema.inputs)


@contextmanager
def open_for(
    model: Any, path: Path, options: FileOptions, labelled: bool = False, targets: Sequence[str] | None = None
) -> Iterator[ModelInput]:
    """Open a file of the model's inputs and, if `labelled`, its targets, which `targets` may rename."""
    schema = Schema.of(model)
    targets = list(targets or schema.targets) if labelled else []
    if labelled and not targets:
        raise ValueError("The model does not know the name of its target. Pass --target.")
    if labelled and schema.targets and len(targets) != len(schema.targets):
        raise ValueError(f"The model predicts {schema.targets}. Pass one --target for each, in that order.")
    options = replace(options, missing=(*options.missing, *schema.missing))
    with open_table(path, options, [*schema.inputs, *targets]) as file:
        if schema.dialect.positions and not file.source.has_header:
            file.names = _positional_names(file, schema)
        inputs = schema.inputs
        if not hasattr(model, "feature_names_in_"):
            taken = [file.index(name) for name in targets]
            inputs = [name for index, name in enumerate(file.names) if index not in taken]
            if len(inputs) != len(schema.inputs):
                raise ValueError(
                    f"The model was fitted on {len(schema.inputs)} unnamed columns, so {path} must have "
                    f"exactly those, in order. It has {len(inputs)}."
                )
        columns = model.preprocessor_.columns_
        used = [
            (name, column) for name, column in zip(inputs, columns, strict=True) if column.kind != "ignored"
        ]
        readings = {name: schema.readings[column.name] for name, column in used}
        trained = [schema.readings[name] for name in schema.targets] or [_target_reading(model)] * len(
            targets
        )
        readings.update(zip(targets, trained, strict=False))
        yield ModelInput(schema, file, inputs, targets, readings)


def _positional_names(file: TableFile, schema: Schema) -> list[str]:
    """Without a header, a file has the training file's columns, or those other than the targets."""
    everything = list(schema.dialect.positions)
    unlabelled = [name for name in everything if name not in schema.targets]
    for names in (everything, unlabelled):
        if len(names) == len(file.names):
            return names
    raise ValueError(
        f"{file.path} has no header, so it needs the training file's {len(everything)} columns, or the "
        f"{len(unlabelled)} that are not targets. It has {len(file.names)}."
    )
