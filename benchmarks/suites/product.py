from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.measure import best_time, matmul_rate
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

POINTS = 16_384
CHECKED_ROWS = 64
# Multiply-adds in an entry's exponential and its share of the sum. The distance takes one for each feature.
BEYOND_DISTANCE = {"float32": 8, "float64": 14}
TORCH_TILES = ((128, 1_024), (256, 2_048), (512, 512), (1_024, 1_024), (512, 4_096), (128, POINTS))


def make_problem(task: Task) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points whose squared distances are near 2, so that no entry of exp(-r^2/2) underflows."""
    rng = np.random.default_rng(0)
    columns, dtype = task.case.settings["columns"], task.case.settings["dtype"]
    X, Z = (rng.standard_normal((2, POINTS, columns)) / np.sqrt(columns)).astype(dtype)
    return X, Z, rng.standard_normal((POINTS, 1)).astype(dtype)


def measure_product(product: Callable[[], Any], X: np.ndarray, Z: np.ndarray, V: np.ndarray) -> Metrics:
    """The rate, and the error against a dense float64 product: a fast wrong answer should show."""
    seconds, result = best_time(product, at_least=2)
    dense = np.exp(-0.5 * cdist(X[:CHECKED_ROWS], Z, "sqeuclidean")) @ V
    error = np.linalg.norm(np.asarray(result)[:CHECKED_ROWS] - dense) / np.linalg.norm(dense)
    return {"rate": len(X) * len(Z) / seconds / 1e9, "relative error": float(error)}


def ridgewise(task: Task) -> Metrics:
    from ridgewise.engines import Engine
    from ridgewise.kernels import Gaussian

    X, Z, V = make_problem(task)
    kernel = Gaussian(length_scale=1.0)
    with Engine() as engine:
        general, symmetric = (engine.operator(kernel, X, other, dtype=X.dtype.type) for other in (Z, None))
        metrics = measure_product(lambda: general.product(V), X, Z, V)
        metrics["symmetric"] = measure_product(lambda: symmetric.product(V), X, X, V)["rate"]
    gflops = matmul_rate(X.dtype) / 1e9
    operations = 2 * (X.shape[1] + BEYOND_DISTANCE[X.dtype.name])
    return metrics | {"gflops": gflops, "pace": metrics["rate"] * operations / gflops}


def keops(task: Task) -> Metrics:
    from pykeops.numpy import LazyTensor

    X, Z, V = make_problem(task)

    def product(rows: np.ndarray) -> np.ndarray:
        squared = LazyTensor(rows[:, None, :]).sqdist(LazyTensor(Z[None, :, :]))
        return (squared * -0.5).exp().__matmul__(V, backend="CPU")

    product(X[:CHECKED_ROWS])  # compiles the formula
    return measure_product(partial(product, X), X, Z, V)


def tiled_torch(task: Task) -> Metrics:
    """One matrix product gives a tile's exponents, in a reused buffer; the best of several tile shapes."""
    import torch

    X, Z, V = make_problem(task)
    x, z, v = (torch.from_numpy(part) for part in (X, Z, V))
    ones = torch.ones_like(v)
    left = torch.cat([x, -0.5 * x.square().sum(1, keepdim=True), ones], dim=1)
    right = torch.cat([z, ones, -0.5 * z.square().sum(1, keepdim=True)], dim=1)

    def product(tile: tuple[int, int], rows: int = POINTS) -> Any:
        buffer, result = x.new_empty(tile), x.new_zeros(rows)
        blocks = list(zip(right.split(tile[1]), v[:, 0].split(tile[1]), strict=True))
        for points, total in zip(left[:rows].split(tile[0]), result.split(tile[0]), strict=True):
            for others, weights in blocks:
                total.addmv_(torch.mm(points, others.T, out=buffer).exp_(), weights)
        return result[:, None]

    tile = min(TORCH_TILES, key=lambda tile: best_time(partial(product, tile, 1_024))[0])
    return measure_product(partial(product, tile), X, Z, V) | {"note": f"tiles of {tile[0]} x {tile[1]}"}


SUITE = Suite(
    description=f"A Gaussian kernel matrix between two sets of {POINTS:,} points, times one vector. "
    "The symmetric rate counts all entries. The pace is that of a large matrix product, and an entry counts "
    "as a multiply-add for each of the d features, plus 8 in float32 or 14 in float64.",
    cases=[
        Case(f"d{columns}", variant=dtype, settings={"columns": columns, "dtype": dtype}, generated=True)
        for columns in (8, 26)
        for dtype in ("float32", "float64")
    ],
    contenders=[
        Contender("ridgewise", ridgewise),
        Contender("keops", keops, requires="pykeops", shown=("rate",)),
        Contender("torch", tiled_torch, requires="torch", shown=("rate",)),
    ],
    columns=("rate", "symmetric", "gflops", "pace", "relative error"),
)
