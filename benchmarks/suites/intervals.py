from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks import everyday
from benchmarks.contenders import boosting, ours
from benchmarks.measure import INTERVAL_LEVEL, covered, interval_score
from benchmarks.report import pair_up
from benchmarks.suite import Contender, Metrics, Suite, Task

TABLES = (
    *("births", "chicago", "cps1988", "cpu_activity", "grid", "insteval", "loans", "movielens", "pension"),
    *("rodents", "scorecard", "txhousing"),
)


def ridgewise(task: Task) -> Metrics:
    split = everyday.splits(task)[0]
    model = ours.fit_auto(split)
    interval = model.predict_interval(split.X_test)
    quarters = np.array_split(np.argsort(model.predict(split.X_test), kind="stable"), 4)
    main = split.X.columns[model.feature_importances_.argmax()]
    is_category = not pd.api.types.is_numeric_dtype(split.X[main]) and split.X[main].dtype.kind != "M"
    lost = (
        "new " + split.X_test[main].astype(str)
        if is_category
        else split.X_test[main].mask(np.ones(len(interval), bool))
    )
    blanked = model.predict_interval(split.X_test.assign(**{main: lost}))
    without = replace(split, X=split.X.drop(columns=main))
    refitted = ours.fit_auto(without).predict_interval(split.X_test.drop(columns=main))
    return {
        "coverage": covered(interval, split).mean(),
        "worst_quarter": min(covered(interval, split)[rows].mean() for rows in quarters),
        "winkler": interval_score(interval, split),
        "blanked_coverage": covered(blanked, split).mean(),
        "blanked score over a refit's": interval_score(blanked, split) / interval_score(refitted, split),
    }


def lightgbm(task: Task) -> Metrics:
    split = everyday.splits(task)[0]
    split = replace(split, X=everyday.with_calendar(split.X), X_test=everyday.with_calendar(split.X_test))
    split = split.with_categories()
    # A fifth of the rows conformalises. The boosters stop early on a tenth of the others.
    fitted, tail = len(split.y) * 4 // 5, (1 - INTERVAL_LEVEL) / 2
    boosters = [
        boosting.fit_stopped(
            "LGBMRegressor",
            boosting.SETTINGS | {"objective": "quantile", "alpha": share},
            split.X[:fitted],
            split.y[:fitted],
        )
        for share in (tail, 1 - tail)
    ]
    (low, high), actual = (each.predict(split.X[fitted:]) for each in boosters), split.y[fitted:]
    margin = np.quantile(
        np.maximum(low - actual, actual - high), INTERVAL_LEVEL * (1 + 1 / len(actual)), method="higher"
    )
    interval = np.column_stack([each.predict(split.X_test) for each in boosters]) + np.array(
        [-margin, margin]
    )
    return {"winkler": interval_score(interval, split)}


def summarise(rows: list[Metrics]) -> list[str]:
    pairs = pair_up(rows, "winkler", "lightgbm").values()
    return [f"A lower score than lightgbm on {sum(mine < theirs for mine, theirs in pairs)} of {len(pairs)}."]


SUITE = Suite(
    description="90% intervals on the everyday regression tables with 1,000 test rows or more, beside "
    "LightGBM with conformalised quantile regression. The score is Winkler's, in stds of y. "
    "Quarters are by predicted value. "
    "Blanked means that the most important column is empty, or has new levels.",
    cases=everyday.cases(TABLES),
    contenders=[Contender("ridgewise", ridgewise), Contender("lightgbm", lightgbm, requires="lightgbm")],
    columns=("coverage", "worst_quarter", "winkler", "blanked_coverage", "blanked score over a refit's"),
    summarise=summarise,
)
