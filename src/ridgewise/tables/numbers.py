"""Numbers: centred and scaled, with wild values pulled in."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

# A value is wild when it lies this many times farther from the middle than every tame value.
_GAP = 20.0
# Among a few distinct values, wide gaps arise by chance or by design.
_GAP_AMONG_FEW, _FEW = 200.0, 10
# A ladder of outliers has no gap, so there is also a limit, as a multiple of the bulk's reach.
_LIMIT = 1000.0
_LARGEST = np.finfo(np.float64).max
# Values this close, relative to their size, differ by the rounding of a long sum.
_SUM_ROUNDING = 1e-13
# A difference of large numbers has few values, which end in a binary digit that no one would measure to:
# one below the first of these, or below the second if that is also far below the value itself.
_FEW_ROUNDINGS, _TINY_DIGIT, _SMALL_DIGIT, _SINGLE_ROUNDING = 64, 2.0**-26, 2.0**-12, 1e-5
# What is left of zero has lost most of its digits: it is at most this many times its last one.
_CANCELLED = 2.0**20


@dataclass(frozen=True)
class Scaling:
    """`z = (x - centre) / scale` for each column, continued logarithmically where `|z| > knee`."""

    centre: np.ndarray
    scale: np.ndarray
    knee: np.ndarray

    def apply(self, values: np.ndarray) -> None:
        """Scale `values` (n, columns) in place; missing values become 0, the training mean."""
        with np.errstate(over="ignore"):
            values -= self.centre
            values /= self.scale
        unusual = ~((values <= self.knee) & (values >= -self.knee))
        if unusual.any():
            rows, columns = np.nonzero(unusual)
            z, knee = values[rows, columns], self.knee[columns]
            pulled_in = np.sign(z) * (knee + np.log1p(np.minimum(np.abs(z), _LARGEST) - knee))
            values[rows, columns] = np.nan_to_num(pulled_in)


@dataclass(frozen=True)
class ColumnSpread:
    """One column's entries of `Scaling`, and how many of its rows are wild."""

    centre: float
    scale: float
    knee: float
    wild: int


def measure_spread(values: np.ndarray, weights: np.ndarray) -> ColumnSpread | None:
    """The spread of values that are all present, or None if they do not vary."""
    # Wildness is judged on distinct values: a sentinel is one value, however many rows hold it.
    halves = np.unique(values / 2)  # halved, so that no difference overflows
    if only_rounding(2 * halves):
        return None
    middle = halves[(len(halves) - 1) // 2]
    distances = np.sort(np.abs(halves - middle))
    # Values that differ from the middle only by rounding are the middle.
    distances = distances[np.searchsorted(distances, 4 * np.spacing(abs(middle)), side="right") - 1 :]
    if len(distances) < 2:
        return None
    tame_distances = distances[: _count_tame(distances)]
    reach = tame_distances[-1]

    offsets = values / 2 - middle
    if len(tame_distances) < len(distances):
        tame = np.abs(offsets) <= reach
        offsets, weights = offsets[tame], weights[tame]
    offsets /= reach
    mean = np.average(offsets, weights=weights)
    std = np.sqrt(np.average((offsets - mean) ** 2, weights=weights))
    # A column that is nearly always the same would otherwise throw its few other rows very far.
    std = max(std, tame_distances[int(0.9 * len(tame_distances))] / reach / 5)
    wild = len(values) - len(offsets)
    return ColumnSpread(
        centre=float(2 * (middle + mean * reach)),
        scale=float(2 * (std * reach)),
        knee=float((3 if wild else _GAP) / std),
        wild=wild,
    )


def only_rounding(distinct: np.ndarray) -> bool:
    """Whether sorted, distinct values are one value with the errors of floating-point arithmetic."""
    half_span, size = distinct[-1] / 2 - distinct[0] / 2, max(-distinct[0], distinct[-1])
    if half_span <= _SUM_ROUNDING * size:
        return len(distinct) == 1 or bool((distinct != np.round(distinct)).any())
    if len(distinct) > _FEW_ROUNDINGS:
        return False
    fractions, exponents = np.frexp(distinct)
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    last_digits = np.ldexp((mantissas & -mantissas).astype(np.float64), exponents - 53)
    if size <= _TINY_DIGIT and size <= _CANCELLED * last_digits[distinct != 0].min():
        return True
    limit = _SMALL_DIGIT if half_span <= _SINGLE_ROUNDING * size else _TINY_DIGIT
    return bool(half_span <= 8 * last_digits[last_digits <= limit].max(initial=0))


def _count_tame(distances: np.ndarray) -> int:
    """How many of the sorted distances come before the first wild one."""
    count = len(distances)
    first = max(2, count - max(3, count // 10))
    outer, inner = distances[first:], distances[first - 1 : -1]
    gaps = np.where(np.arange(first, count) < _FEW, _GAP_AMONG_FEW, _GAP)
    wild = outer / gaps > inner
    if first >= _FEW:
        wild |= outer / _LIMIT > distances[first - 1]
    return first + int(wild.argmax()) if wild.any() else count


def integer_origin(array: pa.Array) -> float:
    """What to subtract from integers that are too large for float64 to tell apart; otherwise 0."""
    if not pa.types.is_integer(array.type) or array.type.bit_width < 64 or array.null_count == len(array):
        return 0.0
    integers = array.drop_null().to_numpy()
    middle = float(np.median(integers[:: len(integers) // 1000 + 1]))
    return middle if abs(middle) > 2**53 else 0.0


def read_numbers(array: pa.Array, name: str, origin: float = 0.0) -> np.ndarray:
    """The column minus `origin` as float64, with NaN where it is missing."""
    if origin and pa.types.is_integer(array.type) and array.type.bit_width == 64:
        integers = array.fill_null(0).to_numpy()
        low = integers % 4096  # without its low bits, a 64-bit integer is exact in float64
        values = ((integers - low).astype(np.float64) - origin) + low
        return np.where(array.is_null().to_numpy(zero_copy_only=False), np.nan, values)
    values = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if np.isinf(values).any():
        raise ValueError(
            f"Column {name!r} contains infinity, first at row {np.isinf(values).argmax()} (counting from 0). "
            "Replace it with a finite number, or with a missing value."
        )
    return values - origin if origin else values
