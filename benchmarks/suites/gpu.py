import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import tuned
from benchmarks.data import Split
from benchmarks.measure import best_time, warm_up
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

DEVICE = "cuda"
TOL = 1e-3
MAX_ITER = 300


def prepare(task: Task) -> None:
    """Tune, and keep predictions that are certified a hundred times tighter than those compared."""
    from ridgewise import KernelRidge

    KernelRidge(device=DEVICE).fit([[0.0]], [0.0])  # without a GPU, fail before tuning
    tuned.tune(task)
    split, settings = tuned.load_problem(task)
    model = KernelRidge(tol=TOL / 100, device=DEVICE, **settings).fit(split.X, split.y)
    np.save(task.scratch / "exact.npy", model.predict(split.X_test))


def score(task: Task, split: Split, predictions: np.ndarray) -> Metrics:
    distance = np.abs(predictions - np.load(task.scratch / "exact.npy")).max() / split.y.std()
    return {"error": split.error(predictions), "distance from exact": float(distance)}


def ridgewise(task: Task) -> Metrics:
    from ridgewise import KernelRidge

    split, settings = tuned.load_problem(task)
    build = partial(KernelRidge, tol=TOL, device=DEVICE, **settings)
    warm_up(build(), split, 20_000)
    fit_s, model = best_time(lambda: build().fit(split.X, split.y), at_least=2)
    return score(task, split, model.predict(split.X_test)) | {
        "fit_s": fit_s,
        "certificate": float(model.certificate_[0] / (TOL * split.y.std())),
        "note": f"{model.n_iter_} iterations, alpha {settings['alpha']:.3g}",
    }


def gpytorch(task: Task, rank: int, rough: bool) -> Metrics:
    """GPyTorch's solver on a KeOps kernel, stopped by an oracle whose own time does not count.

    A `rough` run is in float32, and stops once its test error is within 1% of the exact model's.
    The other is in float64, since float32 stalls, and stops within `TOL` of every exact prediction.
    """
    import gpytorch
    import torch
    from linear_operator.utils import linear_cg

    split, settings = tuned.load_problem(task)
    good_error = 1.01 * split.error(np.load(task.scratch / "exact.npy"))
    dtype, size = torch.float32 if rough else torch.float64, np.linalg.norm(split.y)
    X, X_test, y = (
        torch.tensor(a, dtype=dtype, device=DEVICE) for a in (split.X, split.X_test, split.y / size)
    )
    kernel = gpytorch.kernels.keops.RBFKernel().to(DEVICE, dtype).requires_grad_(False)
    kernel.lengthscale = 1.0
    cross = kernel(X_test, X).evaluate_kernel()

    def system(rows: int) -> tuple[Any, Any]:
        matrix = kernel(X[:rows]).evaluate_kernel().add_jitter(settings["alpha"])
        with gpytorch.settings.max_preconditioner_size(rank), gpytorch.settings.preconditioner_tolerance(0):
            return matrix, matrix._preconditioner()[0]

    system(5000)[0].matmul(y[:5000, None]).sum().item()  # compiles
    start = time.perf_counter()
    matrix, inverse = system(len(X))
    # The solver shows no iterate, so it is rebuilt from what passes through these two functions.
    iterate, energies, metrics = torch.zeros_like(y[:, None]), [], {}

    def precondition(residual: Any) -> Any:
        solved = inverse(residual)
        energies.append((solved * residual).sum())
        return solved

    def multiply(direction: Any) -> Any:
        nonlocal start
        image = matrix._matmul(direction)
        if energies:
            iterate.add_(direction, alpha=(energies[-1] / (direction * image).sum()).item())
            metrics.update(fit_s=time.perf_counter() - start, note=f"{len(energies)} iterations")
            metrics.update(score(task, split, (cross @ iterate)[:, 0].cpu().numpy() * size))
            if metrics["error"] <= good_error if rough else metrics["distance from exact"] <= TOL:
                raise StopIteration
            start = time.perf_counter() - metrics["fit_s"]
        return image

    try:
        linear_cg(multiply, y[:, None], tolerance=0, max_iter=MAX_ITER, preconditioner=precondition)
    except StopIteration:
        return metrics
    return metrics | {"note": f"not reached in {metrics['note']}"}


SUITE = Suite(
    description="A certified exact fit on a CUDA device, at tuned hyperparameters, beside GPyTorch's "
    "conjugate gradients with a preconditioner of the given rank. GPyTorch stops as soon as it is as close "
    "to exact as ridgewise certifies, or in the rough runs as soon as its test error is within 1%.",
    cases=[Case("beijing_air")],
    contenders=[
        Contender("ridgewise", ridgewise, requires="torch"),
        *(
            Contender(
                f"gpytorch-{rank}{'-rough' * rough}", partial(gpytorch, rank=rank, rough=rough), "pykeops"
            )
            for rough in (False, True)
            for rank in (1000, 2000)
        ),
    ],
    columns=("fit_s", "error", "distance from exact", "certificate"),
    prepare=prepare,
)
