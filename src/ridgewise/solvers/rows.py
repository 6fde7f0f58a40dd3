"""Training rows as the Nyström solver sees them: blocks to map over and sum, wherever they are."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ridgewise.engines import Engine, KernelOperator, MatrixOperator
from ridgewise.kernels import Kernel


@dataclass
class Block:
    """Some rows with positive weights, and the engine of the machine that holds them."""

    engine: Engine
    number: int
    X: Any
    Y: np.ndarray
    weights: np.ndarray
    _operators: dict[type, tuple[Any, KernelOperator]] = field(default_factory=dict)

    def operator(self, kernel: Kernel, landmarks: Any, dtype: type) -> KernelOperator:
        """K(X, landmarks). It is kept for the next pass, entries and all if they are costly and fit."""
        if dtype not in self._operators or self._operators[dtype][0] is not landmarks:
            operator = self.engine.operator(kernel, self.X, landmarks, dtype)
            size = operator.dtype.itemsize * operator.shape[0] * operator.shape[1]
            allowed = np.isfinite(self.engine.max_memory) and self.engine.fits(2 * size)
            if operator.dtype == np.float32 and operator.cost >= 64 and allowed and not operator.on_device:
                operator = MatrixOperator(self.engine, operator.block(), dtype=np.float32)
            self._operators[dtype] = landmarks, operator
        return self._operators[dtype][1]


Job = Callable[[Block], tuple[np.ndarray, ...]]


class Rows(Protocol):
    engine: Engine
    count: int
    blocks: int
    total_weight: float

    def sum(self, job: Job) -> tuple[np.ndarray, ...]:
        """Run a picklable job on each block, and add up the results."""

    def sample(self, count: int, rng: np.random.Generator) -> Block:
        """About `count` rows, drawn evenly from all blocks, in random order."""


class MemoryRows:
    blocks = 1

    def __init__(self, engine: Engine, X: Any, Y: np.ndarray, weights: np.ndarray) -> None:
        self.engine, self.count, self.total_weight = engine, len(Y), float(weights.sum())
        self.block = Block(engine, 0, X, Y, weights)

    def sum(self, job: Job) -> tuple[np.ndarray, ...]:
        return job(self.block)

    def sample(self, count: int, rng: np.random.Generator) -> Block:
        rows, block = rng.choice(self.count, min(count, self.count), replace=False), self.block
        return Block(self.engine, 0, block.X[rows], block.Y[rows], block.weights[rows])
