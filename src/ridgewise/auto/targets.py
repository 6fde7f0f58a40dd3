"""A user's y as a matrix to regress on."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np

from ridgewise.checks import checked_classes, checked_labels, checked_targets


@dataclass(frozen=True, eq=False)
class Targets:
    """What y was: quantities with `output_shape` in each row, or one of `classes`."""

    output_shape: tuple[int, ...]
    classes: np.ndarray | None
    names: list[str] | None

    @classmethod
    def of(cls, y: Any, classifies: bool) -> tuple[Self, np.ndarray]:
        """Check y. Returns it too, as (rows, outputs) or as an indicator for each class."""
        if not classifies:
            values = checked_targets(y)
            return cls(values.shape[1:], None, _names(y)), values.reshape(len(values), -1)
        classes, indices = checked_classes(y)
        return cls((len(classes),), classes, _names(y)), np.eye(len(classes))[indices]

    def matrix(self, y: Any) -> np.ndarray:
        """More targets of the same kind, as `of` returns them."""
        if self.classes is None:
            values = checked_targets(y)
            return values.reshape(len(values), -1)
        indicators = checked_labels(y)[:, None] == self.classes
        if not indicators.any(axis=1).all():
            raise ValueError(
                "y has classes that the model was not fitted on. Correct them, or fit on all rows."
            )
        return indicators.astype(np.float64)

    def shaped(self, by_output: np.ndarray) -> np.ndarray:
        """(rows, outputs) in the shape that y had."""
        return by_output.reshape(len(by_output), *self.output_shape)


def _names(y: Any) -> list[str] | None:
    named = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(named, nw.DataFrame):
        names = named.columns
    else:
        names = [named.name if isinstance(named, nw.Series) else ""]
    return list(names) if all(isinstance(name, str) and name for name in names) else None
