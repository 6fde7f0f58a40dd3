"""The operator of `SameLevel` on one column, whose products need no entries."""

from typing import Any

import numpy as np
from scipy import sparse

from ridgewise.engines.elementary import ElementaryOperator, Pull
from ridgewise.engines.operator import Gradient, Multiplier
from ridgewise.engines.resources import Resources
from ridgewise.engines.tiles import ALL
from ridgewise.engines.weights import LocalWeights, Tile, Weights
from ridgewise.kernels.base import Elementary


class LevelOperator(ElementaryOperator):
    """Codes keep their float64 values in either precision, so that no two become one."""

    def __init__(self, engine: Resources, kernel: Elementary, X: np.ndarray, dtype: np.dtype) -> None:
        super().__init__(engine, kernel, X, dtype)
        self.cost = 2.0

    def prepare(self, X: Any) -> Any:
        return X

    def values(self, A: Any, B: Any, work: float) -> np.ndarray:
        return (B.mT == A).astype(self.dtype)

    def pull(self, A: np.ndarray, B: np.ndarray, weights: Tile, work: float) -> Pull:
        return Pull(float(weights.dense().sum(where=B.mT == A)), {}, np.zeros(A.shape), np.zeros(B.shape))

    def product(self, V: np.ndarray) -> np.ndarray:
        codes = np.unique(np.concatenate([self.B[:, 0], self.A[:, 0]]), return_inverse=True)[1]
        of_columns, of_rows = np.split(codes, [len(V)])
        members = sparse.csr_array(
            (np.ones(len(V)), (of_columns, np.arange(len(V)))), shape=(codes.max() + 1, len(V))
        )
        return (members @ V)[of_rows].astype(np.float64)

    def multiplier(self, V: np.ndarray) -> Multiplier:
        whole = self.product(V)
        return lambda rows: (whole[rows], np.zeros((rows.start if self.symmetric else 0, V.shape[1])))

    def contract(self, weights: Weights | LocalWeights) -> Gradient:
        if isinstance(weights, LocalWeights) or weights.factors:
            return super().contract(weights)
        image = self.tile(ALL, ALL) if weights.right is None else self.product(weights.right)
        return Gradient(
            float(np.vdot(weights.left, image)), {}, np.zeros(self.A.shape), np.zeros(self.B.shape)
        )
