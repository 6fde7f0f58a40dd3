from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.contenders import tuned
from benchmarks.measure import measure_regressor
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

# SciPy 1.17's threaded Cholesky factorisation has crashed the process from 16,000 rows.
THREADED_ROWS = 15_000


def scikit_learn(task: Task) -> Metrics:
    from sklearn.kernel_ridge import KernelRidge

    split, settings = tuned.load_problem(task)
    threads = None if len(split.y) <= THREADED_ROWS else 1
    with threadpool_limits(threads):
        return measure_regressor(partial(KernelRidge, **settings), split)[0]


SUITE = Suite(
    description="KernelRidge with a Gaussian kernel, both at the same tuned hyperparameters. scikit-learn "
    "holds three kernel matrices: 21.6 GB for 30,000 rows and 24.6 GB for 32,000. Past 15,000 it gets one "
    "thread, as its threaded Cholesky has crashed from 16,000. The ideal Cholesky is the time of its "
    "arithmetic alone, at the pace of this machine's matrix product: no dense float64 solver can be faster.",
    cases=[Case(dataset, rows) for dataset in ("kin40k", "protein") for rows in (15_000, 30_000, 32_000)],
    contenders=[
        Contender("ridgewise", tuned.ridgewise),
        Contender("scikit-learn", scikit_learn, requires="sklearn", capped=True),
    ],
    columns=("fit_s", "predict_s", "peak_gb", "error", "iterations", "ideal Cholesky, s"),
    prepare=tuned.tune,
)
