import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge

ROOT, COMMAND = Path(__file__).parents[2], [sys.executable, "-m", "benchmarks"]


def test_command_reports_results_and_failures_as_rows(tmp_path):
    X = np.random.default_rng(1).standard_normal((200, 3))
    y = 5 + np.sin(X).sum(axis=1)
    pd.DataFrame(X, columns=list("abc")).assign(target=y).to_parquet(tmp_path / "kin40k.parquet")
    (tmp_path / "qm7.parquet").write_text("not a table")

    options = ["--only", "kin40k:100,qm7,mnist5k"]
    printed = subprocess.run(
        [*COMMAND, tmp_path, "small", *options, "--json", tmp_path / "out.json"],
        cwd=ROOT,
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
    assert f"| kin40k:100 | {ours['fit_s']:.3g} | {theirs['fit_s']:.3g} (" in printed
    assert 0.01 < ours["peak_gb"] < 10
    assert broken["failure"].startswith("failed:")
    assert missing["failure"] == "no mnist5k.parquet in the data folder"
    assert "- scikit-learn on mnist5k:one-hot: no mnist5k.parquet" in printed


def test_a_page_keeps_its_prose_and_gets_new_figures(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "Before\n<!-- machine -->\nold\n<!-- end -->\nBetween\n<!-- gp -->\n<!-- end -->\nAfter\n"
    )
    for _ in range(2):
        subprocess.run([*COMMAND, tmp_path, "--page", page], cwd=ROOT, check=True, capture_output=True)
    machine, gp = r"<!-- machine -->\n.*cores.*\nPython.*\n", r"<!-- gp -->\n`gp`[^<]*"
    assert re.fullmatch(
        f"Before\n{machine}<!-- end -->\nBetween\n{gp}<!-- end -->\nAfter\n", page.read_text()
    )
    assert page.read_text().count("| airfoil:500 |") == 1


def test_every_figure_of_the_benchmark_page_has_a_suite(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.page import block_names
    from benchmarks.suite import find_suites

    page = ROOT / "docs" / "benchmarks.md"
    assert set(block_names(page)) - set(find_suites()) == {"machine"}
    assert "\n|" not in re.sub(r"<!-- \S+ -->.*?<!-- end -->", "", page.read_text("utf-8"), flags=re.DOTALL)


def test_ratios_say_how_many_times_better_and_mark_losses(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.report import format_suite
    from benchmarks.suite import Contender, Suite

    contenders = [Contender("ridgewise", print), Contender("peer", print)]
    rows = [
        {"case": "a", "contender": "ridgewise", "fit_s": 2.0, "rate": 2.0, "load": 0.004},
        {"case": "a", "contender": "peer", "fit_s": 8.0, "rate": 8.0, "load": 0.002},
    ]
    by_case = format_suite(Suite("", [], contenders, ("fit_s", "rate")), rows)
    assert by_case.endswith("| a | 2 | 8 (4.0x) | 2 | 8 (**0.25x**) |")
    by_call = format_suite(Suite("", [], contenders, ("load",), by_call=True), rows)
    assert by_call.endswith("| load | peer | 4 ms (**0.50x**) |")
