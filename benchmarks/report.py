"""Markdown tables, and the hardware and versions that they were measured on."""

import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

import psutil

from benchmarks.suite import Metrics

PACKAGES = {
    *("ridgewise", "numpy", "scipy", "numba", "scikit-learn", "torch", "dask"),
    *("lightgbm", "pykeops", "xrfm", "gpytorch", "falkon"),
}
LEGEND = (
    "In brackets: how many times better ridgewise (the first row) is than this row; below 1 it is worse. "
    "Error is test RMSE over the training std of y. Memory is the peak of the whole process."
)


@dataclass(frozen=True)
class Column:
    title: str
    format: str = ".3g"
    better: Literal["lower", "higher"] | None = None
    """None shows no ratio."""


# A suite may also name a column that is not here: it is shown under its key, with no ratio.
COLUMNS = {
    "fit_s": Column("fit, s", better="lower"),
    "predict_s": Column("predict, s", better="lower"),
    "total_s": Column("total, s", better="lower"),
    "peak_gb": Column("memory, GB", ".2f", "lower"),
    "error": Column("error", "#.4g", "lower"),
    "accuracy": Column("accuracy", ".4f"),
    "log_loss": Column("log loss", ".4f", "lower"),
    "coverage": Column("90% coverage", ".1%"),
    "width": Column("median width / std", better="lower"),
    "certificate": Column("certificate / (tol std)"),
    "rate": Column("1e9 entries/s", better="higher"),
    "symmetric_rate": Column("symmetric, 1e9 entries/s"),
    "gflops": Column("GFLOP/s", ".0f"),
}


def describe_machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = {package.name.lower(): package.version for package in metadata.distributions()}
    return {
        "Hardware": f"{model[1] if model else platform.processor()} ({platform.machine()}), "
        f"{psutil.cpu_count()} cores, {psutil.virtual_memory().total / 1e9:.1f} GB, {platform.system()}",
        "Versions": f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {versions[name]}" for name in sorted(PACKAGES & versions.keys())),
    }


def format_header(columns: Sequence[str]) -> str:
    titles = ["case", "contender", *(_column(key).title for key in columns), "note"]
    return _line(titles) + "\n" + _line("---" for _ in titles)


def format_row(row: Metrics, reference: Metrics, columns: Sequence[str]) -> str:
    cells = [_cell(_column(key), row.get(key), reference.get(key)) for key in columns]
    return _line([row["case"], row["contender"], *cells, row.get("failure") or row.get("note", "")])


def pair_up(rows: list[Metrics], key: str, peer: str) -> dict[str, tuple[float, float]]:
    """By case, the figures of ridgewise and of the peer, where both have one."""
    ours, theirs = (
        {row["case"]: row[key] for row in rows if row["contender"] == name and key in row}
        for name in ("ridgewise", peer)
    )
    return {case: (value, theirs[case]) for case, value in ours.items() if case in theirs}


def _column(key: str) -> Column:
    return COLUMNS.get(key, Column(key))


def _cell(column: Column, value: float | str | None, reference: float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    text = format(value, column.format)
    if not (column.better and value and reference):
        return text
    return f"{text} ({value / reference if column.better == 'lower' else reference / value:.2f}x)"


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
