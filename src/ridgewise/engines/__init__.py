"""Kernel operators: the blocks, products and gradients of a kernel matrix that is never formed."""

from ridgewise.engines.compiled import cache_key  # noqa: F401  (reads the sources as they are at import)
from ridgewise.engines.engine import Engine
from ridgewise.engines.operator import Gradient, KernelOperator
from ridgewise.engines.stored import MatrixOperator
from ridgewise.engines.weights import LocalWeights, Weights

__all__ = ["Engine", "Gradient", "KernelOperator", "LocalWeights", "MatrixOperator", "Weights"]
