from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import everyday
from benchmarks.contenders import boosting, ours
from benchmarks.data import Split, table_path
from benchmarks.measure import INTERVAL_LEVEL, covered, interval_score
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

WEATHER = Path(__file__).parents[2] / "examples" / "weather.csv"
TIMES = {
    "births": "date",
    "chicago": "date",
    "txhousing": "date",
    "bike_hour": "dteday",
    "weather": "time_hour",
}
# Whole numbers with at most this many values, such as hours and months, are seasons to least squares.
MOST_SEASONS = 24


def forward_split(task: Task) -> Split:
    """The first 80% in time train."""
    name = task.case.dataset
    if name == "weather":
        table = pd.read_csv(WEATHER, parse_dates=["time_hour"]).dropna(subset="temp")
        table = table[[*table.columns.drop("temp"), "temp"]]
    else:
        table = pd.read_parquet(table_path(task.folder / task.case.folder, name))
    table = table.sort_values(TIMES[name], kind="stable").reset_index(drop=True)
    X, y, end = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float), len(table) * 4 // 5
    return Split(X[:end], y[:end], X[end:], y[end:])


def scores(split: Split, predictions: np.ndarray, interval: np.ndarray) -> Metrics:
    inside = covered(interval, split).mean()
    return {"error": split.error(predictions), "coverage": inside, "winkler": interval_score(interval, split)}


def ridgewise(task: Task) -> Metrics:
    split = forward_split(task)
    model = ours.fit_auto(split)
    return scores(split, model.predict(split.X_test), model.predict_interval(split.X_test))


def lightgbm(task: Task) -> Metrics:
    import lightgbm

    split = forward_split(task)
    split = replace(split, X=everyday.with_calendar(split.X), X_test=everyday.with_calendar(split.X_test))
    split = split.with_categories()
    trees = boosting.fit_stopped("LGBMRegressor", boosting.SETTINGS, split.X, split.y).best_iteration_
    booster = lightgbm.LGBMRegressor(**boosting.SETTINGS | {"n_estimators": trees}, verbose=-1)
    return {"error": split.error(booster.fit(split.X, split.y).predict(split.X_test))}


def least_squares(task: Task) -> Metrics:
    split = forward_split(task)
    features, end = design(pd.concat([split.X, split.X_test]), TIMES[task.case.dataset]), len(split.y)

    def forecast(rows: int) -> np.ndarray:
        centred = features - features[:rows].mean(axis=0)
        slopes = np.linalg.lstsq(centred[:rows], split.y[:rows] - split.y[:rows].mean(), rcond=1e-6)[0]
        return centred[rows:] @ slopes + split.y[:rows].mean()

    earlier = end * 4 // 5
    radius = np.quantile(np.abs(forecast(earlier)[: end - earlier] - split.y[earlier:]), INTERVAL_LEVEL)
    return scores(split, forecast(end), forecast(end)[:, None] + np.array([-radius, radius]))


def design(X: pd.DataFrame, time: str) -> np.ndarray:
    """A trend, seasons, and the other columns."""
    columns = {}
    for name, values in X.items():
        if values.dtype.kind == "M":
            angle = 2 * np.pi * values.dt.day_of_year / 365.25
            columns |= {"sin": np.sin(angle), "cos": np.cos(angle), name: values.astype("int64")}
            columns |= {"weekday": values.dt.day_of_week.astype(str), "hour": values.dt.hour.astype(str)}
        elif values.dtype.kind not in "iuf":
            columns[name] = values.astype(str)
        else:
            follows_time = values.corr(X[time].rank()) > 0.8
            is_season = values.nunique() <= MOST_SEASONS and (values % 1 == 0).all() and not follows_time
            columns[name] = values.astype(str) if is_season else values.fillna(values.median())
    features = pd.get_dummies(pd.DataFrame(columns)).to_numpy(float)
    return features / (features.std(axis=0) + 1e-300)


SUITE = Suite(
    description="Trained on the first 80% in time, with no options. Least squares has a trend and "
    "seasons, and intervals from its errors on the last fifth of the training rows. "
    "The score is Winkler's, in stds of y.",
    cases=[
        *everyday.cases(("births", "chicago", "txhousing")),
        Case("bike_hour"),
        Case("weather", generated=True),
    ],
    contenders=[
        Contender("ridgewise", ridgewise),
        Contender("lightgbm", lightgbm, requires="lightgbm"),
        Contender("least squares", least_squares),
    ],
    columns=("error", "coverage", "winkler"),
)
