import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge


def test_command_reports_results_and_failures_as_rows(tmp_path):
    X = np.random.default_rng(1).standard_normal((200, 3))
    y = 5 + np.sin(X).sum(axis=1)
    pd.DataFrame(X, columns=list("abc")).assign(target=y).to_parquet(tmp_path / "kin40k.parquet")
    (tmp_path / "qm7.parquet").write_text("not a table")

    options = ["--only", "kin40k:100,qm7,mnist5k"]
    printed = subprocess.run(
        [sys.executable, "-m", "benchmarks", tmp_path, "small", *options, "--json", tmp_path / "out.json"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    ours, theirs, broken, _, missing, _ = json.loads((tmp_path / "out.json").read_text())["suites"]["small"]

    order = np.random.default_rng(0).permutation(200)
    test, train = order[:40], order[40:140]
    mean = y[train].mean()
    predictions = KernelRidge(0.01, kernel="rbf", gamma=0.15).fit(X[train], y[train] - mean).predict(X[test])
    error = np.sqrt(np.mean((predictions + mean - y[test]) ** 2)) / y[train].std()
    assert [ours["error"], theirs["error"]] == pytest.approx([error, error])
    assert f"{error:#.4g} (1.00x)" in printed
    assert f"({theirs['fit_s'] / ours['fit_s']:.2f}x)" in printed
    assert 0.01 < ours["peak_gb"] < 10
    assert broken["failure"].startswith("failed:")
    assert missing["failure"] == "no mnist5k.parquet in the data folder"
    assert printed.count("| scikit-learn |") == 3
