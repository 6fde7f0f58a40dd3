"""Kernels: immutable values that hold formulas and derivatives, and know nothing of engines."""

from ridgewise.kernels.base import Constant, Kernel, Product, Subset, Sum
from ridgewise.kernels.levels import SameLevel
from ridgewise.kernels.mapped import Cosine, Periodic, Projected, Warped
from ridgewise.kernels.nonstationary import AdditiveChi2, Chi2, Linear, Polynomial, Sigmoid
from ridgewise.kernels.stationary import Gaussian, Laplacian, Matern
from ridgewise.kernels.tanimoto import Tanimoto

__all__ = [
    "AdditiveChi2",
    "Chi2",
    "Constant",
    "Cosine",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Periodic",
    "Polynomial",
    "Product",
    "Projected",
    "SameLevel",
    "Sigmoid",
    "Subset",
    "Sum",
    "Tanimoto",
    "Warped",
]
