"""Train a small network, a length scale and a ridge through kernel ridge regression."""

import torch
from torch import nn

from ridgewise.kernels import Matern
from ridgewise.torch import kernel_ridge


def main() -> tuple[float, float]:
    torch.manual_seed(0)
    X = torch.randn(1500, 10)
    y = torch.sin(X[:, 0] + X[:, 1]) * X[:, 2] + 0.05 * torch.randn(1500)
    train, test = torch.arange(1000), torch.arange(1000, 1500)

    network = nn.Sequential(nn.Linear(10, 32), nn.Tanh(), nn.Linear(32, 4))
    log_scale, log_alpha = nn.Parameter(torch.zeros(())), nn.Parameter(torch.tensor(-2.0))

    def error(fitted: torch.Tensor, scored: torch.Tensor) -> torch.Tensor:
        kernel = Matern(nu=2.5, length_scale=log_scale.exp())
        predictions = kernel_ridge(network(X[fitted]), y[fitted], network(X[scored]), kernel, log_alpha.exp())
        return (predictions - y[scored]).square().mean().sqrt()

    before = error(train, test).item()
    optimiser = torch.optim.Adam([*network.parameters(), log_scale, log_alpha], lr=0.02)
    for _ in range(100):
        # Scoring other rows than the fitted ones keeps the ridge from going to zero.
        fitted, scored = torch.randperm(len(train))[:400].chunk(2)
        optimiser.zero_grad()
        error(fitted, scored).backward()
        optimiser.step()

    after = error(train, test).item()
    print(f"Test RMSE: {before:.3f} before training, {after:.3f} after")
    return before, after


if __name__ == "__main__":
    main()
