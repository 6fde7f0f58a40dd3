from benchmarks.contenders import tuned
from benchmarks.suite import Case, Contender, Suite

SUITE = Suite(
    description="A certified exact fit on numeric columns, at tuned hyperparameters. "
    "The kernel matrix would take 80 GB.",
    cases=[Case("beijing_air", 100_000)],
    contenders=[Contender("ridgewise", tuned.ridgewise)],
    columns=("fit_s", "predict_s", "peak_gb", "error", "certificate", "iterations", "ideal Cholesky, s"),
    prepare=tuned.tune,
)
