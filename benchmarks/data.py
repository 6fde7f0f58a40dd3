"""The protocol's split of a table, and numeric forms of it for models that need them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

# Tables keep their target in the last column, except these.
TARGET_COUNTS = {"sarcos": 7}
# The departure delay nearly gives the arrival delay away; the task is to predict before departure.
DROPPED_COLUMNS = {"flights": ["dep_delay"]}
# Trees overfit a column with more levels than this, and do far better given its codes as numbers.
MOST_CATEGORIES = 255


@dataclass(frozen=True)
class Split:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def head(self, rows: int | None, test_rows: int | None = None) -> Self:
        return replace(
            self,
            X=self.X[:rows],
            y=self.y[:rows],
            X_test=self.X_test[:test_rows],
            y_test=self.y_test[:test_rows],
        )

    def standardised(self) -> Self:
        """The numeric columns as float64 arrays of unit variance, with medians in the gaps."""
        train = self.X.select_dtypes("number").astype(float)
        test = self.X_test[train.columns].astype(float)
        medians = train.median()
        X, X_test = train.fillna(medians).to_numpy(), test.fillna(medians).to_numpy()
        mean, std = X.mean(axis=0), X.std(axis=0)
        std[std == 0] = 1
        X, X_test = (np.ascontiguousarray((part - mean) / std) for part in (X, X_test))
        return replace(self, X=X, X_test=X_test)

    def centred(self) -> Self:
        mean = self.y.mean(axis=0)
        return replace(self, y=self.y - mean, y_test=self.y_test - mean)

    def with_categories(self) -> Self:
        """Text as the training rows' categories, and times as seconds, as tree libraries want them."""
        X, X_test = self.X.copy(), self.X_test.copy()
        for name in X.select_dtypes(exclude=["number", "bool"]):
            if pd.api.types.is_datetime64_any_dtype(X[name]):
                start = X[name].min()
                X[name], X_test[name] = ((part[name] - start).dt.total_seconds() for part in (X, X_test))
            else:
                X[name] = X[name].astype("category")
                X_test[name] = X_test[name].astype("category").cat.set_categories(X[name].cat.categories)
                if len(X[name].cat.categories) > MOST_CATEGORIES:
                    X[name], X_test[name] = X[name].cat.codes, X_test[name].cat.codes
        return replace(self, X=X, X_test=X_test)

    def error(self, predictions: np.ndarray) -> float:
        """Test RMSE over the training std of y; with several outputs, the mean of that."""
        residuals = np.reshape(predictions, self.y_test.shape) - self.y_test
        return float(np.mean(np.sqrt(np.mean(residuals**2, axis=0)) / self.y.std(axis=0)))


def table_path(folder: Path | str, dataset: str) -> Path:
    return Path(folder) / f"{dataset}.parquet"


def load_split(folder: Path | str, dataset: str, rows: int | None = None, seed: int = 0) -> Split:
    """Shuffle, test on the first fifth, and train on the first `rows` of the rest."""
    table = pd.read_parquet(table_path(folder, dataset)).drop(columns=DROPPED_COLUMNS.get(dataset, []))
    targets = TARGET_COUNTS.get(dataset, 1)
    X, y = table.iloc[:, :-targets], table.iloc[:, -targets:].squeeze(axis="columns").to_numpy()
    order = np.random.default_rng(seed).permutation(len(table))
    test, train = order[: len(table) // 5], order[len(table) // 5 :][:rows]
    return Split(X.iloc[train].reset_index(drop=True), y[train], X.iloc[test].reset_index(drop=True), y[test])


def generate_table(shape: str, rows: int, test_rows: int) -> Split:
    """Generated rows. The shape is "narrow", "wide", "sparse" or "mixed"."""
    rng, count = np.random.default_rng(7), rows + test_rows
    hidden = rng.uniform(-1.7, 1.7, (count, 6))
    y = np.sin(hidden[:, 0] * hidden[:, 1]) + np.abs(hidden[:, 2]) + hidden[:, 3] / 2
    X: Any = hidden
    if shape == "wide":  # 300 noisy readings of the same six quantities
        X = np.tanh(hidden @ rng.normal(0, 0.4, (6, 300))) + rng.normal(0, 0.1, (count, 300))
    elif shape == "sparse":  # like word counts: 60 draws from 20,000 columns, the first far the commonest
        words = (20_000 ** rng.random((count, 60))).astype(int)
        X = sparse.csr_array((np.full(words.size, 0.1), (np.arange(words.size) // 60, words.ravel())))
        X.resize(count, 20_000)
        y = np.tanh(X @ rng.normal(0, 1, 20_000))
    elif shape == "mixed":
        shop, kind, hours = (
            rng.integers(200, size=count),
            rng.integers(5, size=count),
            rng.random(count) * 2e4,
        )
        X = pd.DataFrame(np.where(rng.random(hidden.shape) < 0.02, np.nan, hidden)).add_prefix("x")
        X["shop"], X["kind"] = (pd.Series(codes).map("level {}".format) for codes in (shop, kind))
        X["time"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(hours.round(), "h")
        y = y + np.sin(shop) / 2 + kind / 4 + np.cos(hours.round() * np.pi / 12) / 2
    y = y + rng.normal(0, 0.1, count)
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def generate_split(rows: int, test_rows: int, columns: int = 4, seed: int = 0) -> Split:
    """A smooth function of normal columns, plus noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((test_rows + rows, columns))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + np.cos(X.sum(axis=1)) + 0.1 * rng.standard_normal(len(X))
    return Split(X[test_rows:], y[test_rows:], X[:test_rows], y[:test_rows])
