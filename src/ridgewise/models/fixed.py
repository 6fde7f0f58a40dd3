"""All that a fitted `KernelRidge` knows."""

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
    # From a parameter of the kernel to the user's name for it and d(ours) / d(theirs), or to None.
    renamed: dict[str, tuple[str, float] | None] = field(default_factory=dict)
