"""Files saved by each format version must open in every later release. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ridgewise
from ridgewise.cli.summary import describe

SAVED = sorted(Path(__file__).parent.glob("version_*/*.ridgewise"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_model_still_predicts_the_same(path):
    expected, model = json.loads(path.with_name("expected.json").read_text()), ridgewise.load(path)
    X = pd.DataFrame(expected["table"]) if path.stem.startswith("auto") else expected["array"]
    for method, values in expected["results"][path.stem].items():
        got = getattr(model, method)(X)
        assert got.tolist() == values if got.dtype.kind in "OU" else np.allclose(got, values, atol=1e-6)
    assert np.isfinite(model.error_bound(X)).all() == (path.stem not in ("nystrom", "local"))


MORE = Path(__file__).parent / "version_1/more"
MORE_EXPECTED = json.loads((MORE / "expected.json").read_text())


@pytest.mark.parametrize("name", MORE_EXPECTED["results"])
def test_a_migrated_model_is_whole_and_survives_saving_again(name, tmp_path):
    X = pd.DataFrame(MORE_EXPECTED["table"])
    X = X[["a", "b"]] if name == "weighted" else X
    migrated = ridgewise.load(MORE / f"{name}.ridgewise")
    migrated.save(tmp_path / "again")
    for model in (migrated, ridgewise.load(tmp_path / "again")):
        for method, values in MORE_EXPECTED["results"][name].items():
            got = model.predict(X, return_std=True)[1] if method == "std" else getattr(model, method)(X)
            np.testing.assert_allclose(got, values, rtol=1e-9, atol=1e-7)


def test_a_migrated_command_line_model_is_audited_and_described():
    model, table = ridgewise.load(MORE / "auto-command.ridgewise"), pd.read_csv(MORE / "training.csv")
    assert model.audit(table, table.y, table[:5]).error_upper.max() < 1e-6
    assert (describe(model)["time"], describe(model)["rows"]) == ("day", 90)
