from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import psutil

from benchmarks.measure import best_time
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

TEST_ROWS, WARM_ROWS = 2_000, 3_500
ALPHA = 0.01


def ridgewise(X: Any, y: Any, X_test: Any, length_scale: Any, alpha: Any) -> Any:
    from ridgewise.kernels import Gaussian
    from ridgewise.torch import kernel_ridge

    return kernel_ridge(X, y, X_test, Gaussian(length_scale=length_scale), alpha)


def dense(X: Any, y: Any, X_test: Any, length_scale: Any, alpha: Any) -> Any:
    import torch

    def gram(A: Any, B: Any) -> Any:
        # In place wherever autograd allows, and by one matrix product.
        return (A @ B.T).sub_(A.square().sum(1, keepdim=True) / 2).sub_(B.square().sum(1) / 2).exp_()

    A, B = X / length_scale, X_test / length_scale
    matrix = gram(A, A).clone()
    matrix.diagonal().add_(alpha)
    return gram(B, A) @ torch.cholesky_solve(y[:, None], torch.linalg.cholesky(matrix))[:, 0]


def measure(predict: Callable[..., Any], task: Task) -> Metrics:
    import torch

    split, dtype = (
        task.split().standardised().centred().head(None, TEST_ROWS),
        getattr(torch, task.case.variant),
    )
    scale = np.full(split.X.shape[1], np.sqrt(split.X.shape[1]) / 2)

    def both_passes(rows: int | None) -> tuple[np.ndarray, float]:
        arrays = split.X[:rows], split.y[:rows], split.X_test, scale, ALPHA
        inputs = [torch.tensor(array, dtype=dtype, requires_grad=True) for array in arrays]
        predictions = predict(*inputs)
        (predictions - torch.tensor(split.y_test, dtype=dtype)).square().mean().backward()
        return predictions.detach().numpy(), inputs[-1].grad.item()

    before = psutil.Process().memory_info().rss
    both_passes(WARM_ROWS)
    total_s, (predictions, in_alpha) = best_time(partial(both_passes, None))
    return {
        "total_s": total_s,
        "error": split.error(predictions),
        "note": f"d loss / d alpha {in_alpha:.7g}; {before / 1e9:.2f} GB before the first call",
    }


SUITE = Suite(
    description="Forward and backward pass of ridgewise.torch.kernel_ridge on the CPU, with gradients in "
    "X, y, X_test, the length scales and alpha, beside autograd through a dense Cholesky solve.",
    cases=[
        Case(dataset, 8_000, dtype) for dataset in ("kin40k", "protein") for dtype in ("float64", "float32")
    ],
    contenders=[
        Contender("ridgewise", partial(measure, ridgewise), requires="torch"),
        Contender("dense-autograd", partial(measure, dense), requires="torch", capped=True),
    ],
    columns=("total_s", "peak_gb", "error"),
)
