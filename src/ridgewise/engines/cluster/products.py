"""The engine that spreads the exact solver's kernel products over a cluster."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from distributed import Future

from ridgewise.engines.cluster.scheduler import Cluster
from ridgewise.engines.engine import Engine
from ridgewise.engines.forwarding import ForwardingOperator
from ridgewise.engines.operator import KernelOperator
from ridgewise.engines.tiles import TILE_ROWS
from ridgewise.kernels import Kernel, Linear


class ClusterEngine(Engine):
    """Everything but products, such as the preconditioner, is left to the `local` engine."""

    def __init__(self, cluster: Cluster, local: Engine) -> None:
        super().__init__(local.threads, repeats=local.repeats)
        self.cluster, self.local, self.max_memory = cluster, local, local.max_memory

    def operator(self, kernel: Kernel, X: Any, Z: Any = None, dtype: Any = np.float64) -> KernelOperator:
        operator = self.local.operator(kernel, X, Z, dtype)
        # Only these are solved by many products, and a linear kernel's cost less than sending them.
        iterates = Z is None and kernel.positive_semidefinite and not isinstance(kernel, Linear)
        return SpreadOperator(self.cluster, operator) if iterates and not operator.on_device else operator


class SpreadOperator(ForwardingOperator):
    """Each worker has all the points of a symmetric operator, and multiplies some of its stripes."""

    def __init__(self, cluster: Cluster, local: KernelOperator) -> None:
        super().__init__(local)
        self.cluster = cluster
        self.on_device = True

    @property
    def product_cost(self) -> float:
        # Workers multiply by stripes, which always takes the entries.
        return self.cost

    def around(self, inner: KernelOperator) -> KernelOperator:
        return SpreadOperator(self.cluster, inner)

    @cached_property
    def _remote(self) -> Future:
        return self.cluster.share(self.inner)

    @cached_property
    def _shares(self) -> list[list[slice]]:
        """Dealt once, so that the order of sums stays the same when a worker dies."""
        count = max(len(self.cluster.threads()), 2)
        height = int(np.clip(self.shape[0] // (2048 * count), 1, 4)) * TILE_ROWS
        stripes = self.inner.stripes(height)
        # Stripes get shorter, so they are dealt back and forth.
        return [
            stripes[share :: 2 * count] + stripes[2 * count - 1 - share :: 2 * count]
            for share in range(min(count, len(stripes)))
        ]

    def product(self, V: np.ndarray) -> np.ndarray:
        threads = self.cluster.threads()
        futures = [
            self.cluster.start(turn, threads, "product", _multiply, self._remote, V, share)
            for turn, share in enumerate(self._shares)
        ]
        return np.sum(self.cluster.gather(futures), axis=0)


def _multiply(operator: KernelOperator, V: np.ndarray, stripes: list[slice]) -> np.ndarray:
    # The worker runs a task on each of its threads, so a task gets one.
    operator = copy(operator)
    operator.engine = Engine(n_jobs=1)
    with operator.engine:
        return operator.sum_stripes(operator.multiplier(V), stripes, V.shape[1])
