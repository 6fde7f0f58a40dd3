"""Tune one penalty for each feature of a logistic regression, by hypergradients."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

from ridgewise.torch import hypergradient


def main() -> tuple[float, float]:
    torch.manual_seed(0)
    X = torch.randn(3000, 60, dtype=torch.float64)
    y = torch.bernoulli(torch.sigmoid(2 * X[:, :5].sum(dim=1)))  # only five features matter
    train, validation, test = slice(150), slice(150, 1000), slice(1000, None)

    def inner(w: torch.Tensor, log_penalties: torch.Tensor) -> torch.Tensor:
        return log_loss(X[train] @ w, y[train], reduction="sum") + (log_penalties.exp() * w**2).sum() / 2

    def outer(w: torch.Tensor, log_penalties: torch.Tensor) -> torch.Tensor:
        return log_loss(X[validation] @ w, y[validation])

    w, log_penalties = torch.zeros(2, 60, dtype=torch.float64)
    optimiser, losses = torch.optim.Adam([log_penalties], lr=0.5), []
    for _ in range(12):
        result = hypergradient(inner, outer, w, log_penalties)
        w, log_penalties.grad = result.solution, result.gradient  # the next solve starts from this one
        optimiser.step()
        losses.append(log_loss(X[test] @ w, y[test]).item())

    useful, others = log_penalties[:5].exp().median(), log_penalties[5:].exp().median()
    print(f"Test log loss: {losses[0]:.3f} with one penalty, {losses[-1]:.3f} with one for each feature")
    print(f"Median penalty: {useful:.2f} on the useful features, {others:.2f} on the others")
    return losses[0], losses[-1]


if __name__ == "__main__":
    main()
