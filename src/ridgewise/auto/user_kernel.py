"""A user's kernel speaks of their own columns and units. The model's speaks of the encoded ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ridgewise.kernels import (
    Constant,
    Encoded,
    Kernel,
    Linear,
    Periodic,
    Polynomial,
    Rescaled,
    Sigmoid,
    Subset,
)
from ridgewise.kernels.base import Combination
from ridgewise.kernels.stationary import StationaryKernel
from ridgewise.tables.encoding import Encoding

_SECONDS_PER_DAY = 86400.0
# These have no lengths, and raw values of any size would overwhelm them.
_OF_STANDARDISED = Linear | Polynomial | Sigmoid
_BY_COLUMN = ("length_scale", "period")


def to_encoded(kernel: Kernel, encoding: Encoding, inputs: list[int] | None = None) -> Kernel:
    """The same kernel, of the encoded columns. `inputs` are the user's columns that it sees."""
    inputs = list(range(len(encoding.columns))) if inputs is None else inputs
    if isinstance(kernel, Encoded):
        return kernel.kernel
    if isinstance(kernel, Subset):
        return to_encoded(kernel.kernel, encoding, _chosen(kernel, encoding, inputs))
    if isinstance(kernel, Combination):
        return kernel.with_params(kernels=[to_encoded(part, encoding, inputs) for part in kernel.kernels])
    if isinstance(kernel, Constant):
        return kernel
    columns, owners = _columns(kernel, encoding, inputs)
    if not _is_standardised(kernel):
        origin, unit = np.array([_reading(kernel, encoding, column) for column in columns]).T
        kernel = Rescaled(
            kernel=_by_column(kernel, len(inputs), lambda each: each[owners]), origin=origin, unit=unit
        )
    return kernel.on(columns)


def to_user(given: Kernel, tuned: Kernel, encoding: Encoding) -> Kernel:
    """A kernel that was `tuned` from `to_encoded(given)`, in the form of the `given` one if it has such."""
    try:
        return _to_user(given, tuned, encoding, list(range(len(encoding.columns))))
    except _NoSuchFormError:
        return Encoded(kernel=tuned)


class _NoSuchFormError(Exception):
    pass


def _to_user(given: Kernel, tuned: Any, encoding: Encoding, inputs: list[int]) -> Kernel:
    if isinstance(given, Encoded):
        return Encoded(kernel=tuned)
    if isinstance(given, Subset):
        return given.with_params(
            kernel=_to_user(given.kernel, tuned, encoding, _chosen(given, encoding, inputs))
        )
    if isinstance(given, Combination):
        pairs = zip(given.kernels, tuned.kernels, strict=True)
        return tuned.with_params(kernels=[_to_user(*pair, encoding, inputs) for pair in pairs])
    if isinstance(given, Constant):
        return tuned
    columns, owners = _columns(given, encoding, inputs)
    if isinstance(given, _OF_STANDARDISED):
        return tuned.kernel
    if _is_standardised(given):
        # Lengths in days would leave out a date's cycles.
        if any(encoding.columns[index].cycles for index in inputs):
            raise _NoSuchFormError
        spreads = np.array([_spread(encoding, index) for index in inputs])
        return tuned.kernel.with_params(length_scale=tuned.kernel.length_scale * spreads)
    counts = np.maximum(np.bincount(owners, minlength=len(inputs)), 1)
    return _by_column(
        tuned.kernel.kernel,
        len(columns),
        lambda each: np.exp(np.bincount(owners, np.log(each), len(inputs)) / counts),
    )


def _is_standardised(kernel: Kernel) -> bool:
    return isinstance(kernel, _OF_STANDARDISED) or (
        isinstance(kernel, StationaryKernel) and not kernel.has_scale
    )


def _chosen(subset: Subset, encoding: Encoding, inputs: list[int]) -> list[int]:
    names = [encoding.columns[index].name for index in inputs]
    known: dict[Any, int] = (
        dict(zip(names, inputs, strict=True))
        | dict(enumerate(inputs))
        | dict(enumerate(inputs, -len(inputs)))
    )
    if absent := [column for column in subset.columns if column not in known]:
        raise ValueError(
            f"The kernel uses the columns {absent}, but it has {len(names)} to choose from: {names[:20]}."
        )
    return [known[column] for column in subset.columns]


def _columns(kernel: Kernel, encoding: Encoding, inputs: list[int]) -> tuple[list[int], np.ndarray]:
    """The encoded columns of some inputs, and for each its input's position among those."""
    columns: list[int] = []
    owners: list[int] = []
    for position, index in enumerate(inputs):
        column, own = encoding.columns[index], np.flatnonzero(encoding.sources == index).tolist()
        if column.kind == "ignored":
            continue
        if column.scaled and not _is_standardised(kernel):
            # In the user's units a number or a date is its value, and for a length also its gap flag.
            has_length = isinstance(kernel, StationaryKernel) and kernel.matrix is None
            own = own[:1] + own[-1:] * (column.flagged and has_length)
        columns += own
        owners += [position] * len(own)
    if not columns and len(inputs) < len(encoding.columns):
        reasons = "; ".join(
            f"{encoding.columns[index].name!r} is {encoding.columns[index].description}" for index in inputs
        )
        raise ValueError(f"A part of the kernel has no column to use: {reasons}. Leave that part out.")
    return columns or [0], np.array(owners or [0], np.intp)


def _spread(encoding: Encoding, index: int) -> float:
    """The std of an input column in the user's units, or 1 if it has none."""
    column = encoding.columns[index]
    if not column.scaled:
        return 1.0
    return encoding.scaling.scale[np.argmax(encoding.sources == index)] / (
        _SECONDS_PER_DAY if column.form else 1
    )


def _reading(kernel: Kernel, encoding: Encoding, position: int) -> tuple[float, float]:
    """The origin and the unit that turn an encoded column back into the user's."""
    index, scaling = encoding.sources[position], encoding.scaling
    column = encoding.columns[index]
    if isinstance(kernel, StationaryKernel | Periodic):
        return 0.0, _spread(encoding, index)  # only differences matter
    if position < len(scaling.scale):
        return -(scaling.centre[position] + column.origin) / scaling.scale[position], _spread(encoding, index)
    if column.vectors is None or column.by_target:
        return 0.0, 1.0
    marks = column.vectors[:-1, position - np.argmax(encoding.sources == index)]
    return marks.min(), 1 / np.ptp(marks)


def _by_column(kernel: Kernel, count: int, convert: Callable[[np.ndarray], np.ndarray]) -> Kernel:
    """Convert the parameters that have a value for each of `count` columns."""
    changes = {}
    for name, value in kernel.get_params(deep=False).items():
        if name in _BY_COLUMN and np.ndim(value) == 1:
            if len(value) != count:
                raise ValueError(
                    f"{type(kernel).__name__} has {len(value)} values of {name} for {count} columns."
                )
            changes[name] = convert(value)
    return kernel.with_params(**changes)
