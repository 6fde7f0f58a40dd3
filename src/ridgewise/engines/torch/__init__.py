"""Kernel operators on a PyTorch device. Importing this package imports PyTorch."""

from ridgewise.engines.torch.engine import TorchEngine

__all__ = ["TorchEngine"]
