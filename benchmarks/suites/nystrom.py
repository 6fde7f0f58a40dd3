from functools import partial
from typing import Any, Self

import numpy as np

from benchmarks.contenders import ours
from benchmarks.data import Split
from benchmarks.measure import measure_regressor
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

LENGTH_SCALE = 3.0
GAMMA = 0.5 / LENGTH_SCALE**2
ALPHA = 0.033
TEST_ROWS = 4_000


class Falkon:
    """Its fastest setting on a CPU: float32, the kernel matrix stored, 20 iterations."""

    def __init__(self, rank: int) -> None:
        self.rank = rank

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        import falkon
        import torch

        options = falkon.FalkonOptions(use_cpu=True, keops_active="no", store_kernel_d_threshold=0)
        kernel = falkon.kernels.GaussianKernel(LENGTH_SCALE, opt=options)
        # Falkon penalises the mean of the squared errors, not their sum.
        self.model = falkon.Falkon(kernel, ALPHA / len(y), self.rank, maxiter=20, seed=0, options=options)
        self.model.fit(*(torch.as_tensor(part, dtype=torch.float32) for part in (X, y[:, None])))
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        import torch

        return self.model.predict(torch.as_tensor(X, dtype=torch.float32)).numpy()


def load(task: Task) -> Split:
    return task.split().head(None, TEST_ROWS).standardised().centred()


def ridgewise(task: Task) -> Metrics:
    return ours.measure_fixed(
        load(task), kernel="rbf", gamma=GAMMA, alpha=ALPHA, approximation="nystrom", **task.case.settings
    )


def scikit_learn(task: Task) -> Metrics:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    def build() -> Any:
        features = Nystroem(gamma=GAMMA, n_components=task.case.settings["rank"], random_state=0)
        return make_pipeline(features, Ridge(ALPHA, fit_intercept=False, copy_X=False))

    return measure_regressor(build, load(task))[0]


def falkon(task: Task) -> Metrics:
    return measure_regressor(partial(Falkon, task.case.settings["rank"]), load(task))[0]


SUITE = Suite(
    description="Nyström models of equal rank on standardised numeric columns: a Gaussian kernel of length "
    f"scale {LENGTH_SCALE:g}, alpha {ALPHA}, {TEST_ROWS:,} test rows. Falkon runs in its fastest setting: "
    "float32, the kernel stored, 20 iterations.",
    cases=[
        Case("beijing_air", variant=f"rank-{rank}", settings={"rank": rank}, contenders=("ridgewise", peer))
        for rank, peer in ((2_000, "scikit-learn"), (4_000, "falkon"))
    ],
    contenders=[
        Contender("ridgewise", ridgewise),
        Contender("scikit-learn", scikit_learn, requires="sklearn", capped=True),
        Contender("falkon", falkon, requires="falkon", capped=True),
    ],
    columns=("fit_s", "peak_gb", "error"),
)
