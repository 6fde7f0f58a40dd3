"""Files saved by each format version must open in every later release. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ridgewise

SAVED = sorted(Path(__file__).parent.glob("version_*/*.ridgewise"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_model_still_predicts_the_same(path):
    expected, model = json.loads(path.with_name("expected.json").read_text()), ridgewise.load(path)
    X = pd.DataFrame(expected["table"]) if path.stem.startswith("auto") else expected["array"]
    for method, values in expected["results"][path.stem].items():
        got = getattr(model, method)(X)
        assert got.tolist() == values if got.dtype.kind in "OU" else np.allclose(got, values, atol=1e-6)
    assert np.isfinite(model.error_bound(X)).all() == (path.stem not in ("nystrom", "local"))


def test_there_are_saved_models_of_the_current_version():
    from ridgewise.estimators.model_file import FORMAT_VERSION

    assert f"version_{FORMAT_VERSION}" in {path.parent.name for path in SAVED}
