"""A user's objective at one point, with its derivatives as flat vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ridgewise.torch.layout import TensorLayout, flatten


@dataclass(frozen=True)
class Objective:
    """`function(w, hyper)`, with `hyper` held at the values that its layout was made from."""

    name: str
    function: Callable[[Any, Any], torch.Tensor]
    w: TensorLayout
    hyper: TensorLayout

    def __call__(self, w: Sequence[torch.Tensor], hyper: Sequence[torch.Tensor]) -> torch.Tensor:
        value = self.function(self.w.nest(w), self.hyper.nest(hyper))
        if not isinstance(value, torch.Tensor):
            raise TypeError(f"{self.name} must return a tensor, not {type(value).__name__}.")
        if value.numel() != 1:
            raise ValueError(
                f"{self.name} must return one number, not a tensor of shape {tuple(value.shape)}."
            )
        return value.reshape(())


def _pullback(
    outputs: Sequence[torch.Tensor],
    weights: Sequence[torch.Tensor],
    inputs: Sequence[torch.Tensor],
    **options: bool,
) -> Sequence[torch.Tensor]:
    """The gradient of `sum(outputs * weights)`, which is zero where autograd finds no path."""
    pairs = [
        (output, weight) for output, weight in zip(outputs, weights, strict=True) if output.requires_grad
    ]
    if not pairs:
        return [torch.zeros_like(leaf) for leaf in inputs]
    tracked, factors = zip(*pairs, strict=True)
    return torch.autograd.grad(tracked, inputs, factors, retain_graph=True, materialize_grads=True, **options)


class Evaluation:
    def __init__(self, objective: Objective, point: np.ndarray) -> None:
        self.objective, self.point = objective, point
        self.w = objective.w.leaves(point, tracked=True)
        self.hyper = objective.hyper.leaves(objective.hyper.vector, tracked=True)
        self.value = objective(self.w, self.hyper)

    @cached_property
    def _slopes(self) -> Sequence[torch.Tensor]:
        return _pullback([self.value], [torch.ones_like(self.value)], self.w, create_graph=True)

    @cached_property
    def gradient(self) -> np.ndarray:
        return flatten(self._slopes)

    def hyper_gradient(self) -> np.ndarray:
        return flatten(_pullback([self.value], [torch.ones_like(self.value)], self.hyper))

    def hessian_times(self, vector: np.ndarray) -> np.ndarray:
        return flatten(_pullback(self._slopes, self.objective.w.leaves(vector), self.w))

    def mixed_times(self, vector: np.ndarray) -> np.ndarray:
        """The gradient of `vector' gradient` in the hyperparameters."""
        return flatten(_pullback(self._slopes, self.objective.w.leaves(vector), self.hyper))

    def hidden_arguments(self) -> list[str]:
        """The arguments with a tensor that changes the value, though autograd sees no path from it."""
        leaves, count = [*self.w, *self.hyper], len(self.w)
        reached: Sequence[Any] = [None] * len(leaves)
        if self.value.requires_grad:
            reached = torch.autograd.grad(self.value, leaves, retain_graph=True, allow_unused=True)
        hidden = []
        for name, positions in (("w", range(count)), ("hyper", range(count, len(leaves)))):
            if unseen := {position for position in positions if reached[position] is None}:
                nudged = [leaf * 1.01 + 0.01 if at in unseen else leaf for at, leaf in enumerate(leaves)]
                change = self.objective(nudged[:count], nudged[count:]) - self.value
                if not change.abs() <= 16 * self.objective.w.eps * self.value.abs():
                    hidden.append(name)
        return hidden
