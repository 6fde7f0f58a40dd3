"""Predict the temperature at New York's airports from the time, the wind, the pressure and the visibility."""

from pathlib import Path

import numpy as np
import pyarrow.csv

from ridgewise import AutoKernelRidge


def rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def main() -> None:
    weather = pyarrow.csv.read_csv(Path(__file__).with_name("weather.csv"))
    weather = weather.filter(weather["temp"].is_valid())
    X, y = weather.drop_columns("temp"), weather["temp"].to_numpy()

    # Whole days are held out, since another reading from the same day nearly gives the answer.
    days = weather["time_hour"].to_numpy().astype("datetime64[D]").astype(int)
    train, test = days % 5 != 0, days % 5 == 0

    print(f"Fitting {train.sum():,} hourly readings. The first run also compiles the kernels.", flush=True)
    model = AutoKernelRidge().fit(X.filter(train), y[train], groups=days[train])

    X_test, y_test = X.filter(test), y[test]
    lower, upper = model.predict_interval(X_test, level=0.9).T
    ranked = model.feature_names_in_[np.argsort(-model.feature_importances_)]
    print(f"Held-out RMSE on {len(y_test):,} readings: {rmse(model.predict(X_test) - y_test):.2f} F")
    print(f"RMSE of always predicting the mean: {rmse(y[train].mean() - y_test):.2f} F")
    print(f"Readings inside their 90% interval: {np.mean((lower <= y_test) & (y_test <= upper)):.1%}")
    print(f"Certified distance from the exact solution: at most {model.error_bound(X_test).max():.2g} F")
    print(f"Columns that matter most: {', '.join(ranked[:3])}")


if __name__ == "__main__":
    main()
