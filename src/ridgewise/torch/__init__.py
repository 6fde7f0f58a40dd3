"""PyTorch fronts: hypergradients of any smooth problem, and kernel ridge regression as a layer."""

from ridgewise.extras import require

require("torch", "torch")

from ridgewise.torch.bilevel import Hypergradient, hypergradient  # noqa: E402
from ridgewise.torch.hessian import HypergradientError  # noqa: E402
from ridgewise.torch.layer import kernel_ridge  # noqa: E402

__all__ = ["Hypergradient", "HypergradientError", "hypergradient", "kernel_ridge"]
