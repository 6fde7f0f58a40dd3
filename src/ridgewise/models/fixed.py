"""All that a fitted `KernelRidge` or `KernelRidgeCV` knows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ridgewise.models.base import Model


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedFit:
    """A model at fixed hyperparameters, with the shapes and names of the arguments that it came from."""

    model: Model
    output_shape: tuple[int, ...]
    features: int
    feature_names: np.ndarray | None = None
    # If some rows had no weight: all the training points, and the positions of those that count.
    all_points: Any = None
    kept: np.ndarray | None = None
    # The targets of the other rows, which models of format 1 lack.
    absent_targets: np.ndarray | None = None
    # From a parameter of the kernel to the user's name for it and d(ours) / d(theirs), or to None.
    renamed: dict[str, tuple[str, float] | None] = field(default_factory=dict)

    @property
    def absent(self) -> np.ndarray:
        """The positions among `all_points` of the rows that do not count."""
        assert self.kept is not None
        return np.delete(np.arange(self.all_points.shape[0]), self.kept)


@dataclass(frozen=True, eq=False, kw_only=True)
class ValidatedFit(FixedFit):
    """With the leave-one-out `losses`, (candidates, outputs), and `residuals` that chose its ridges."""

    per_target: bool
    losses: np.ndarray
    residuals: np.ndarray
    kernel_weights: np.ndarray | None
