"""The command line reads a table as Python does, and as the model that it was given did."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from workbooks import workbook

import ridgewise
from ridgewise.cli import main

ROWS = 48


@pytest.fixture
def run(capsysbinary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, *paths, status=0):
        with pytest.raises(SystemExit) as ended:
            main([*line.split(), *map(str, paths)])
        printed = capsysbinary.readouterr()
        assert (ended.value.code or 0) == status, printed.err.decode()
        return (printed.err if status else printed.out).decode()

    return run


def predictions(printed):
    return pd.read_csv(io.StringIO(printed), keep_default_na=False).prediction


def days(rng, form):
    return (pd.Timestamp("1950-01-13") + pd.to_timedelta(rng.integers(20_000, size=ROWS), "D")).strftime(
        str(form)
    )


WORDS = ["the", "room", "was", "clean", "staff", "kind", "noisy", "view", "late", "and", "bed", "warm"]
COLUMNS = {
    "real": ("number", lambda rng: rng.normal(size=ROWS)),
    "count": ("number", lambda rng: rng.integers(9, size=ROWS)),
    "area": ("number", lambda rng: [f"{area:,} sq ft" for area in rng.uniform(500, 3000, ROWS).round(1)]),
    "share": ("number", lambda rng: [f"{share}%" for share in rng.integers(60, size=ROWS)]),
    "region": ("category", lambda rng: rng.choice(["NA", "EU", "AS"], ROWS)),
    "code": ("category", lambda rng: rng.choice(["038", "38", "250", "250.0"], ROWS)),
    "city": ("category", lambda rng: rng.choice(["Köln", "ko\u0308ln ", "Oslo, NO", 'a "b"'], ROWS)),
    "open": ("boolean", lambda rng: rng.choice(["yes", "No"], ROWS)),
    "day": ("datetime", lambda rng: days(rng, rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%d%b%Y", "%m/%d/%y"]))),
    "period": ("datetime", lambda rng: days(rng, rng.choice(["%Y-%m", "%m/%Y", "%G-W%V"]))),
    "clock": ("datetime", lambda rng: [f"{hour}:30" for hour in rng.integers(24, size=ROWS)]),
    "row_number": ("ignored", lambda rng: np.arange(ROWS)),
    "fee": ("ignored", lambda rng: (prices := rng.uniform(1, 9, ROWS)) + 0.1 - prices),
}


def random_table(seed):
    rng = np.random.default_rng(seed)
    names = [str(name) for name in rng.permutation(list(COLUMNS))[:8]]
    columns = {}
    for name in names:
        gaps = rng.random(ROWS) < (0 if COLUMNS[name][0] == "ignored" else rng.choice([0, 0.1]))
        columns[name] = pa.array(np.asarray(COLUMNS[name][1](rng)).tolist(), mask=gaps)
    good = rng.random(ROWS) < 0.5
    columns["review"] = [" ".join([*rng.choice(WORDS, 4), "superb" if each else "awful"]) for each in good]
    kinds = [COLUMNS[name][0] for name in names] + ["text"]
    return pa.table(columns), 3 * good + rng.normal(0, 0.3, ROWS), kinds


def write_all(table):
    rows = [table.column_names, *zip(*table.to_pydict().values(), strict=True)]
    with open("t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    pq.write_table(table, "t.parquet")
    Path("t.xlsx").write_bytes(workbook({"data": rows}))
    return ["t.csv", "t.parquet", "t.xlsx"]


@pytest.mark.parametrize("seed", range(4))
def test_random_tables_give_the_same_kinds_and_predictions_in_every_format(run, seed):
    X, y, kinds = random_table(seed)
    model = ridgewise.AutoKernelRidge(effort="low").fit(X.to_pandas(), y)
    model.save("python")
    expected = model.predict(X)
    assert [column.kind for column in model.preprocessor_.columns_] == kinds
    for path in write_all(X.append_column("y", [y])):
        facts = json.loads(run(f"fit {path} --target y -o command --json --effort low"))
        assert [column["kind"] for column in facts["columns"]] == kinds
        assert_allclose(ridgewise.load("command").predict(X), expected, atol=1e-6)
        for saved in ("python", "command"):
            assert_allclose(predictions(run(f"predict {saved} {path}")), expected, atol=1e-6)


def labelled(labels, repeats=12):
    index = np.arange(repeats * len(labels)) % len(labels)
    x = 10 * index + np.random.default_rng(0).normal(size=len(index))
    return pd.DataFrame({"x": x, "y": np.array(labels, dtype=object)[index]})


def classes(run, options=""):
    return json.loads(run(f"fit {options} --target y -o model --json --effort low"))["classes"]


def test_na_in_a_text_target_is_settled_by_quotes_a_stored_type_or_the_user(run):
    table = labelled(["NA", "EU", "AS"])
    table.to_csv("bare.csv", index=False)
    message = run("fit bare.csv --target y -o model", status=1)
    assert all(part in message for part in ("'y'", "row 1", "--keep-na", "--missing NA"))
    table.to_csv("quoted.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    Path("r.csv").write_text(Path("quoted.csv").read_text().replace('"NA"', "NA"))
    table.to_parquet("t.parquet")
    for options in ("bare.csv --missing NA", "r.csv"):
        assert classes(run, options) == ["AS", "EU"]
        assert json.loads(run("evaluate model bare.csv --json"))["rows_without_target"] == 12
    for options in ("bare.csv --keep-na", "quoted.csv", "t.parquet"):
        assert classes(run, options) == ["AS", "EU", "NA"]
        assert json.loads(run("evaluate model bare.csv --json"))["rows_without_target"] == 0


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([0, 1], ""),
        ([False, True], ""),
        ([2, 10], "--task classification"),
        (["001", "01", "1"], ""),
        (["250", "250.0"], "--task classification"),
    ],
)
def test_classes_come_back_as_they_were(run, labels, options):
    table = labelled(labels)
    table.to_csv("t.csv", index=False)
    assert classes(run, f"t.csv {options}") == list(map(str, labels))
    run("predict model t.csv -o out.parquet")
    assert repr(pq.read_table("out.parquet")["prediction"].to_pylist()) == repr(list(table.y))
    assert json.loads(run("evaluate model t.csv --json"))["scores"]["y"]["accuracy"] == 1


def test_zero_and_one_are_numbers_on_request_and_stored_text_stays_text(run):
    labelled([0, 1]).to_csv("t.csv", index=False)
    assert classes(run, "t.csv --task regression") is None
    labelled(["1", "2"]).to_parquet("t.parquet")
    classes(run, "t.parquet --task classification")
    assert ridgewise.load("model").classes_.tolist() == ["1", "2"]


def test_a_nameless_index_is_ignored_unless_it_is_asked_for(run):
    labelled([1.5, 2.5]).to_csv("t.csv")
    for option, kind in (("", "ignored"), ("--number column1", "number")):
        assert json.loads(run(f"fit t.csv --target y -o model --json {option}"))["columns"][0]["kind"] == kind


def test_a_model_of_format_1_reads_files_as_it_did(run):
    """It was fitted on a file spelled as later.csv is, with --missing -999. Never regenerate these files."""
    folder = Path(__file__).parent / "version_1"
    expected = pd.read_csv(folder / "expected.csv").prediction
    ridgewise.load(folder / "spellings.ridgewise").save("again")
    for model in (folder / "spellings.ridgewise", "again"):
        assert_allclose(predictions(run("predict", model, folder / "later.csv")), expected, atol=1e-9)
    # From Python, it took the numbers that the command line made of such cells.
    frame = pd.read_csv(folder / "later.csv", sep=";", dtype=str)
    frame["share"] = frame.share.str.rstrip("%").astype(float)
    assert_allclose(ridgewise.load("again").predict(frame), expected, atol=1e-9)
