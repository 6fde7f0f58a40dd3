from functools import partial

from benchmarks.contenders import boosting, linear, ours
from benchmarks.report import pair_up
from benchmarks.suite import Case, Contender, Metrics, Suite

DATASETS = (
    *("yacht", "energy", "concrete", "airfoil", "gas", "ames", "abalone", "sarcos", "wine_quality", "qm7"),
    *("pumadyn32nm", "pol", "elevators", "bike_hour", "california", "kin40k", "protein", "keggdirected"),
    "diamonds",
)


def summarise(rows: list[Metrics]) -> list[str]:
    lines = []
    for key, peer in (("error", "lightgbm"), ("error", "ridgecv"), ("width", "lightgbm")):
        if ratios := {case: mine / theirs for case, (mine, theirs) in pair_up(rows, key, peer).items()}:
            worst = max(ratios, key=ratios.__getitem__)
            lines.append(
                f"Lower {key} than {peer} on {sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}; "
                f"at worst {ratios[worst] - 1:+.1%} ({worst})."
            )
    mine = [row for row in rows if row["contender"] == "ridgewise"]
    if coverages := [row["coverage"] for row in mine if "coverage" in row]:
        lines.append(f"90% intervals cover {min(coverages):.1%} to {max(coverages):.1%}.")
    if certified := [row["certificate"] <= 1 for row in mine if "certificate" in row]:
        lines.append(f"Certified to tol on {sum(certified)} of {len(certified)} exact fits.")
    return lines


SUITE = Suite(
    description="Defaults on all training rows, against early-stopped LightGBM with split-conformal "
    "intervals, and RidgeCV. Widths are of 90% intervals, in stds of y, where 2,000 or more rows test.",
    cases=[Case(dataset) for dataset in DATASETS],
    contenders=[
        Contender("ridgewise", partial(ours.auto, intervals=True)),
        Contender(
            "lightgbm",
            partial(boosting.regressor, intervals=True),
            requires="lightgbm",
            shown=("error", "fit_s", "width"),
        ),
        Contender("ridgecv", linear.ridge, requires="sklearn", shown=("error",)),
    ],
    columns=("error", "fit_s", "peak_gb", "coverage", "width"),
    summarise=summarise,
)
