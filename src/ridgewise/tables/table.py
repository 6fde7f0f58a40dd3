"""One view of arrays, lists and data frames, whose columns come out as Arrow arrays."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

_NOT_TEXT = "bytes that are not UTF-8 text"
_PLAIN_NUMBERS = {
    nw.Float32,
    nw.Float64,
    nw.Int8,
    nw.Int16,
    nw.Int32,
    nw.Int64,
    nw.UInt8,
    nw.UInt16,
    nw.UInt32,
}


@dataclass(frozen=True)
class Table:
    """A two-dimensional NumPy array or a Narwhals frame. Only the columns asked for are converted."""

    data: Any
    labels: list[Any]
    named: bool

    @classmethod
    def of(cls, X: Any) -> "Table":
        if nw.dependencies.is_polars_lazyframe(X) or nw.dependencies.is_dask_dataframe(X):
            raise TypeError("X is a lazy table: call .collect() or .compute() on it first.")
        if isinstance(X, pa.RecordBatch):
            X = pa.Table.from_batches([X])
        if not nw.dependencies.is_into_dataframe(X):
            array = _as_array(X)
            return cls(array, list(range(array.shape[1])), named=False)
        frame = nw.from_native(X, eager_only=True)
        if 0 in frame.shape:
            raise ValueError(f"X is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
        return cls(frame, frame.columns, named=not all(isinstance(label, int) for label in frame.columns))

    def __len__(self) -> int:
        return len(self.data)

    def numbers(self, positions: list[int]) -> tuple[list[int], np.ndarray]:
        """Those of the columns that hold plain numbers, and their values in one matrix, NaN where missing."""
        if isinstance(self.data, np.ndarray):
            plain = positions if self.data.dtype.kind in "iuf" else []
        else:
            if self.data.implementation.is_pandas():
                # Narwhals would take ten times as long, and count types whose gaps are not NaN.
                kinds = [
                    isinstance(each, np.dtype) and each.kind in "iuf" for each in self.data.to_native().dtypes
                ]
            else:
                kinds = [type(each) in _PLAIN_NUMBERS for each in self.data.schema.values()]
            plain = [position for position in positions if kinds[position]]
        if not plain:
            return [], np.empty((len(self), 0))
        chosen = self.data if plain == list(range(len(self.labels))) else self.data[:, plain]
        return plain, chosen if isinstance(chosen, np.ndarray) else chosen.to_numpy()

    def name(self, position: int) -> str:
        return str(self.labels[position]) if self.named else f"x{position}"

    def take(self, rows: np.ndarray) -> "Table":
        return replace(self, data=self.data[rows])

    def column(self, position: int) -> pa.Array:
        """The column at `position`, with null for every missing value."""
        if isinstance(self.data, np.ndarray):
            values = self.data[:, position]
        else:
            values = self.data.get_column(self.labels[position])
        # Arrow misreads or refuses the other byte order, which FITS and NetCDF files have.
        native = values if isinstance(values, np.ndarray) else values.to_native()
        if isinstance(dtype := getattr(native, "dtype", None), np.dtype) and not dtype.isnative:
            values = np.asarray(native).astype(dtype.newbyteorder("="))
        try:
            array = _from_numpy(values) if isinstance(values, np.ndarray) else values.to_arrow()
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
            array = _from_mixed(np.asarray(values), self.name(position))
        if pa.types.is_temporal(array.type) and _mixes_kinds_of_time(values, array):
            array = _from_mixed(np.asarray(values), self.name(position))
        return _plain(array, self.name(position))


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, dict) and not issparse(X):
        raise TypeError("X is a dict: make a data frame of it first, for one with pyarrow.table(X).")
    if isinstance(X, list | tuple):
        # Left to itself, NumPy turns a row of numbers and text into text.
        guess = np.asarray(X)
        X = np.asarray(X, dtype=object) if guess.dtype.kind in "US" else guess
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind == "f" else None, X.data)  # type: ignore[arg-type]
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def _from_numpy(values: np.ndarray) -> pa.Array:
    return pa.array(values, from_pandas=True)


def _mixes_kinds_of_time(values: Any, array: pa.Array) -> bool:
    """After one date, Arrow silently takes a number for a date too, and drops the hours of a datetime."""
    if values.dtype != (object if isinstance(values, np.ndarray) else nw.Object):
        return False
    cells = np.asarray(values)[np.asarray(array.is_valid())]
    return len({(type(cell), getattr(cell, "tzinfo", None) is None) for cell in cells}) > 1


def _from_mixed(values: np.ndarray, name: str) -> pa.Array:
    """Arrow refuses a column of mixed types, so read it as the text that a file would hold."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split column {name!r} into two real columns.")
    if values.dtype.kind == "f":
        return _from_numpy(values.astype(np.float64))
    for kind in set(map(type, values)):
        if issubclass(kind, dict | list | tuple | set | np.ndarray | complex):
            raise _unreadable(name, kind.__name__)
    try:
        text = values.astype(np.dtypes.StringDType())
    except UnicodeError:
        raise _unreadable(name, _NOT_TEXT) from None
    missing = np.isin(text, ["None", "nan", "<NA>", "NaT"])
    return pa.array(text.astype(object), pa.large_string(), mask=missing)


def _plain(array: pa.Array | pa.ChunkedArray, name: str) -> pa.Array:
    """Reduce Arrow's many layouts of the same values to one."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind = array.type
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(array.indices, _plain(array.dictionary, name))
    if isinstance(kind, pa.BaseExtensionType):
        # Periods, intervals and UUIDs are best known by how they print.
        cells = array.to_pandas() if kind.extension_name.startswith("pandas") else array.to_pylist()
        return _from_mixed(np.array(cells, dtype=object), name)
    if pa.types.is_nested(kind):
        raise _unreadable(name, str(kind))
    if pa.types.is_decimal(kind) or pa.types.is_floating(kind):
        return array.cast(pa.float64())
    if "string" in str(kind) or "binary" in str(kind):
        try:
            return array.cast(pa.large_string())
        except pa.ArrowInvalid:
            raise _unreadable(name, _NOT_TEXT) from None
    return array


def _unreadable(name: str, what: str) -> TypeError:
    return TypeError(
        f"Column {name!r} holds {what}, but each cell of the X argument must be a string, a number, "
        "a boolean or a date. Drop the column, or split it into plain ones."
    )
