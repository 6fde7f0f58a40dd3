"""One short use of each dependency, which `make lowest` runs on the lowest versions that are declared."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client
from reference import dense_predictions, smooth_problem
from workbooks import workbook

import ridgewise
from ridgewise.cli import main
from ridgewise.kernels import Matern

WEATHER = Path(__file__).parents[1] / "examples" / "weather.csv"


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    assert ended.value.code == 0


def test_a_table_goes_from_a_file_to_predictions_and_a_report(tmp_path):
    data, model, predictions = tmp_path / "weather.csv", tmp_path / "model", tmp_path / "predictions.parquet"
    table = pd.read_csv(WEATHER)[:100]
    table.to_csv(data, index=False)
    command("fit", data, "--target", "temp", "--output", model)
    command("predict", model, data, "--output", predictions)
    command("report", model, "--output", tmp_path / "report.html")
    assert pd.read_parquet(predictions).iloc[:, 0].corr(table.temp) > 0.9
    assert "temp" in (tmp_path / "report.html").read_text("utf-8")


def test_a_workbook_of_classes(tmp_path, capsys):
    rows = [["size", "label"], *([size, "big" if size > 20 else "small"] for size in range(40))]
    (tmp_path / "sizes.xlsx").write_bytes(workbook({"sizes": rows}))
    command("fit", tmp_path / "sizes.xlsx", "--target", "label", "--output", tmp_path / "model", "--json")
    assert json.loads(capsys.readouterr().out)
    assert ridgewise.load(tmp_path / "model").predict(pd.DataFrame({"size": [3, 37]})).tolist() == [
        "small",
        "big",
    ]


@pytest.mark.parametrize("zone", ["+05:30", "Europe/Paris"])
def test_time_zones(zone):
    hours = np.arange(72)
    X, y = pa.table({"at": pa.array(3600 * hours, pa.timestamp("s", zone))}), np.sin(hours * np.pi / 12)
    assert ridgewise.AutoKernelRidge().fit(X, y).score(X, y) > 0.9


def test_compiled_routines_give_a_certified_fit():
    X, y, X_test, _ = smooth_problem(1500)
    model = ridgewise.KernelRidge(0.1, kernel=Matern(), solver="iterative").fit(X, y)
    error = np.abs(model.predict(X_test) - dense_predictions(Matern(), X, y, X_test, 0.1))
    assert (error <= model.error_bound(X_test)).all()


def test_a_dask_frame_on_a_cluster(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    dd.from_pandas(table.assign(y=np.sin(table.a)), npartitions=2).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    with Client(processes=False, n_workers=1, dashboard_address=None, host="127.0.0.1", protocol="tcp"):
        model = ridgewise.KernelRidge(0.01, kernel="rbf", approximation="nystrom", rank=50)
        predictions = model.fit(frame[["a", "b"]], frame.y).predict(frame[["a", "b"]]).compute()
    assert predictions.corr(np.sin(table.a)) > 0.99
