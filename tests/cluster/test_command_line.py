import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ridgewise
from ridgewise.auto import streaming
from ridgewise.cli import main
from ridgewise.cli.reading.parquet import split_parquet

ROWS = 12_000


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr(streaming, "_SAMPLE_ROWS", 400)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(-3, 3, ROWS))
    return pd.DataFrame(
        {"x": x, "day": rng.integers(100, size=ROWS), "y": np.sin(x) + rng.normal(0, 0.3, ROWS)}
    )


def write_folder(table, folder):
    folder.mkdir()
    for number, (start, stop) in enumerate(pairwise([0, 500, 500, 7000, ROWS])):
        table[start:stop].to_parquet(folder / f"part.{number}.parquet", row_group_size=3000)
    return folder


@pytest.mark.parametrize(("usual", "most"), [(1e9, 1e9), (50_000, 1e9), (1, 10_000)])
def test_pieces_hold_each_row_once_and_in_order(table, tmp_path, usual, most):
    pieces = split_parquet(write_folder(table, tmp_path / "data"), usual, most)
    tables = [piece.read(["y", "x"]) for piece in pieces]
    assert [len(each) for each in tables] == [piece.count for piece in pieces]
    assert max(piece.size for piece in pieces) <= most
    pd.testing.assert_frame_equal(pa.concat_tables(tables).to_pandas(), table[["y", "x"]])


def test_a_folder_beyond_the_budget_is_streamed_in_order_of_time(run, table, tmp_path):
    table.loc[:599, "y"] = np.nan
    data, path = write_folder(table, tmp_path / "data"), tmp_path / "model"
    options = "--time", "day", "--drop", "day", "--max-memory", "2.5MB", "--max-time", 1, "--json"
    facts = json.loads(run("fit", data, "--target", "y", "-o", path, *options))
    assert (facts["rows"], facts["rows_without_target"], facts["approximation"]) == (11_400, 600, "nystrom")
    model, labelled = ridgewise.load(path), table.dropna()
    assert np.sqrt(np.mean((model.predict(labelled) - np.sin(labelled.x)) ** 2)) < 0.025
    held = labelled.iloc[model.held_out_.rows]
    np.testing.assert_array_equal(model.held_out_.actual, held.y)
    assert held.day.min() > 10


def test_a_cluster_fits_and_predicts(run, table, tmp_path, shared_client, monkeypatch):
    table["y"] = np.where(table.x < 0, "No", np.where(table.index < 7000, "Yes", "yes"))
    data, path = write_folder(table, tmp_path / "data"), tmp_path / "model"
    cluster = "--scheduler", shared_client.scheduler.address
    run(
        "fit",
        data,
        "--target",
        "y",
        "--group",
        "day",
        "-o",
        path,
        "--max-time",
        1,
        "--max-memory",
        "2.5MB",
        *cluster,
    )
    assert list(ridgewise.load(path).classes_) == ["No", "Yes"]

    monkeypatch.setattr("ridgewise.cli.reading.sources.BATCH_CELLS", 4000)
    run("predict", path, data, "--keep", "x", "-o", tmp_path / "there.parquet", *cluster)
    run("predict", path, data, "--keep", "x", "-o", tmp_path / "here.parquet")
    there = pq.read_table(tmp_path / "there.parquet").to_pandas()
    pd.testing.assert_frame_equal(there, pq.read_table(tmp_path / "here.parquet").to_pandas())
    assert np.mean((there.prediction == "No") == (table.x < 0)) > 0.98
    ran = " ".join(shared_client.run(lambda dask_worker: str(dask_worker.state.log)).values())
    assert "ridgewise-read" in ran and "ridgewise-batch" in ran


def test_a_stray_cell_deep_in_the_table_is_located(run, table, tmp_path):
    table["x"] = table.x.astype(str).where(table.index != 11_999, "tbd")
    table.to_parquet(data := tmp_path / "data.parquet")
    message = run("fit", data, "--target", "y", "-o", tmp_path / "model", "--max-memory", "2MB", status=1)
    assert "'tbd' is not a number" in message
    assert not (tmp_path / "model").exists()


def test_a_cluster_needs_parquet_and_an_address(run, table, tmp_path):
    table.to_csv(tmp_path / "data.csv")
    table.to_parquet(tmp_path / "data.parquet")
    options = "--target", "y", "-o", tmp_path / "model", "--scheduler", "nonsense://"
    assert "needs Parquet" in run("fit", tmp_path / "data.csv", *options, status=1)
    assert "No Dask scheduler answers" in run("fit", tmp_path / "data.parquet", *options, status=1)
