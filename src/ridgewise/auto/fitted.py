"""All that a fitted Auto estimator knows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgewise.auto.calibration import Calibration
from ridgewise.auto.held_out import HeldOut
from ridgewise.auto.targets import Targets
from ridgewise.engines import Engine
from ridgewise.models.base import Model
from ridgewise.tables.encoding import Encoding


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoFit:
    """Its methods take encoded rows, and give (rows, outputs)."""

    encoding: Encoding
    targets: Targets
    model: Model
    approximation: str | None
    calibration: Calibration
    held_out: HeldOut | None
    importances: np.ndarray
    history: list[dict[str, Any]]
    # What an audit needs to encode the training rows again, and to know that it did so alike.
    seed: int
    ordered: bool
    digest: np.ndarray | None
    # How the command line read the training file.
    table_schema: dict[str, Any] | None = None

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction."""
        return self.targets.output_shape

    @property
    def certificate(self) -> np.ndarray:
        """For each output, a bound on every prediction's distance from exact KRR on all the rows."""
        return self.model.certificate + (0 if self.approximation is None else np.inf)

    def error_bound(self, engine: Engine, X: np.ndarray) -> np.ndarray:
        """The same, prediction by prediction."""
        if self.approximation is not None:
            return np.full((len(X), len(self.model.offset)), np.inf)
        return self.model.error_bound(engine, X)

    def interval(
        self, engine: Engine, X: np.ndarray, level: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Predictions, with the lower and the upper ends of their intervals."""
        mean, intervals = self.model.predict(engine, X), self.calibration.intervals
        half = np.inf if intervals is None else intervals.half_widths(engine, X, level)
        return mean, mean - half, mean + half


def digest_of(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A number for each encoded column that tells one encoding of the same rows from another."""
    return np.einsum("i,ij,ij->j", weights / weights.sum(), X, X)
