"""Kernels: immutable values that hold formulas and derivatives, and know nothing of engines."""

from ridgewise.kernels.base import Constant, Kernel, Product, Subset, Sum
from ridgewise.kernels.levels import SameLevel
from ridgewise.kernels.mapped import Cosine, Encoded, Periodic, Projected, Rescaled, Warped
from ridgewise.kernels.nonstationary import AdditiveChi2, Chi2, Linear, Polynomial, Sigmoid
from ridgewise.kernels.stationary import Gaussian, Laplacian, Matern
from ridgewise.kernels.tanimoto import Tanimoto

__all__ = [
    "AdditiveChi2",
    "Chi2",
    "Constant",
    "Cosine",
    "Encoded",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Periodic",
    "Polynomial",
    "Product",
    "Projected",
    "Rescaled",
    "SameLevel",
    "Sigmoid",
    "Subset",
    "Sum",
    "Tanimoto",
    "Warped",
]
