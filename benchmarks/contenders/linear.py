"""Linear baselines on standardised numbers and one-hot categories."""

from typing import Any

import numpy as np

from benchmarks.measure import measure_classifier, measure_regressor
from benchmarks.suite import Metrics, Task


def ridge(task: Task) -> Metrics:
    from sklearn.linear_model import RidgeCV

    model = RidgeCV(alphas=np.logspace(-4, 5, 19), alpha_per_target=True)
    return measure_regressor(lambda: _on_encoded_table(model), task.split().with_categories())[0]


def ridge_classifier(task: Task) -> Metrics:
    """RidgeClassifierCV has no probabilities of its own, so they are calibrated by cross-validation."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.linear_model import RidgeClassifierCV

    model = CalibratedClassifierCV(RidgeClassifierCV(alphas=np.logspace(-4, 5, 19)), cv=3, ensemble=False)
    return measure_classifier(lambda: _on_encoded_table(model), task.split().with_categories())


def _on_encoded_table(model: Any) -> Any:
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()),
        sparse_threshold=0,
    )
    return make_pipeline(encoder, model)
