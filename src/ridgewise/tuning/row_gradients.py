"""The hypergradient in the training rows' weights.

For every least-squares model, a row's slope is its error times its pull: the loss's slope in the row's
target, per unit of weight.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

# From points to the fitted values and the pulls there, both (points, outputs).
Influence = Callable[[Any], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class RowGradient:
    """A loss's slopes through some outputs, with the model's offset held still.

    `weights` and the centred targets `Y` are the rows' own. `in_weights` is by row. `in_shift` is by output,
    for the same change in every target. `influence` serves rows of zero weight, which a model leaves out.
    """

    weights: np.ndarray
    Y: np.ndarray
    in_weights: np.ndarray
    in_shift: np.ndarray
    influence: Influence | None = None

    @classmethod
    def of(cls, X: Any, Y: np.ndarray, weights: np.ndarray, influence: Influence) -> Self:
        """From the influence alone."""
        fitted, pull = influence(X)
        return cls(weights, Y, np.vecdot(Y - fitted, pull), weights @ pull, influence)

    def of_rows(self, in_offset: np.ndarray | None) -> np.ndarray:
        """Each row's slope. `in_offset` is the loss's direct slope in an offset that is the mean."""
        return self.in_weights + self._through_mean(self.Y, in_offset)

    def of_absent(self, X: Any, Y: np.ndarray, in_offset: np.ndarray | None) -> np.ndarray:
        """The slopes as other rows' weights rise from zero, or NaN if the model cannot tell."""
        if self.influence is None:
            return np.full(len(Y), np.nan)
        fitted, pull = self.influence(X)
        return np.vecdot(Y - fitted, pull) + self._through_mean(Y, in_offset)

    def _through_mean(self, Y: np.ndarray, in_offset: np.ndarray | None) -> np.ndarray | float:
        return 0.0 if in_offset is None else Y @ (in_offset - self.in_shift) / self.weights.sum()
