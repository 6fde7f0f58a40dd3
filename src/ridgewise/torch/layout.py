"""Nested containers of tensors, as one flat float64 vector and back."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """A float64 copy on the host."""
    return tensor.detach().to("cpu", torch.float64, copy=True).numpy()


def as_float_tensor(value: Any, name: str) -> torch.Tensor:
    """Numbers and integer tensors become float64."""
    if not isinstance(value, torch.Tensor | np.ndarray | Real):
        raise TypeError(f"{name} must hold tensors or numbers, not {type(value).__name__}.")
    tensor = value if isinstance(value, torch.Tensor) else torch.from_numpy(np.array(value))
    if tensor.is_complex():
        raise TypeError(f"{name} must be real, not {tensor.dtype}.")
    return tensor if tensor.is_floating_point() else tensor.double()


def flatten(tensors: Sequence[torch.Tensor]) -> np.ndarray:
    return np.concatenate([to_numpy(tensor).ravel() for tensor in tensors])


class TensorLayout:
    """The structure of a container, and the shape, precision and device of each of its tensors."""

    def __init__(self, container: Any, name: str) -> None:
        leaves, self._structure = pytree.tree_flatten(container)
        self.name, self._like = name, [as_float_tensor(leaf, name) for leaf in leaves]
        if not sum(leaf.numel() for leaf in self._like):
            raise ValueError(f"{name} is empty: it needs at least one number.")
        self.vector = flatten(self._like)
        self.eps = max(torch.finfo(leaf.dtype).eps for leaf in self._like)

    def matches(self, other: "TensorLayout") -> bool:
        shapes = ([leaf.shape for leaf in each._like] for each in (self, other))
        return self._structure == other._structure and next(shapes) == next(shapes)

    def leaves(self, vector: np.ndarray, tracked: bool = False) -> list[torch.Tensor]:
        pieces = np.split(vector, np.cumsum([leaf.numel() for leaf in self._like])[:-1])
        return [
            torch.tensor(
                piece.reshape(like.shape), dtype=like.dtype, device=like.device, requires_grad=tracked
            )
            for piece, like in zip(pieces, self._like, strict=True)
        ]

    def nest(self, leaves: Sequence[torch.Tensor]) -> Any:
        return pytree.tree_unflatten(leaves, self._structure)

    def container(self, vector: np.ndarray) -> Any:
        return self.nest(self.leaves(vector))
