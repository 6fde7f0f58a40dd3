"""Scoring a model on a table file."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from ridgewise.tables.categories import find_levels, match_levels
from ridgewise.tables.parsing.reading import Reading

from .fit import target_values, weight_values
from .reading.options import FileOptions
from .schema import open_for, with_target
from .summary import rows_phrase
from .terminal import Section, figure


def score_file(
    model: Any, path: Path, options: FileOptions, targets: list[str] | None, weight: str | None, level: float
) -> dict[str, Any]:
    # Only a few numbers for each row are kept, not the table.
    parts, weight_parts, rows_read = [], [], 0
    with open_for(model, path, options, labelled=True, targets=targets) as data:
        for batch, _ in data.batches({weight: Reading("number")} if weight else None):
            rows_read += len(batch)
            if len(batch := with_target(batch, data.targets)):
                X = data.features(batch, len(batch))
                if is_classifier(model):
                    parts.append(_class_outcomes(model, X, batch[data.targets[0]]))
                else:
                    parts.append(_outcomes(model, X, target_values(batch, data.targets), level))
                weight_parts.append(weight_values(batch, weight) if weight else np.ones(len(batch)))
    if not parts:
        raise ValueError(f"{path}: No row has a value for {' and '.join(map(repr, data.targets))}.")
    outcomes, weights = [np.concatenate(each) for each in zip(*parts, strict=True)], np.hstack(weight_parts)
    if not weights.any():
        raise ValueError(f"The --weight column {weight!r} is zero in every row.")
    facts: dict[str, Any] = {"rows": len(weights), "rows_without_target": rows_read - len(weights)}
    if is_classifier(model):
        return {
            "task": "classification",
            **facts,
            "scores": {data.targets[0]: _class_scores(outcomes, weights)},
        }
    scores = {
        name: _scores([each[:, index] for each in outcomes], weights)
        for index, name in enumerate(data.targets)
    }
    return {"task": "regression", **facts, "level": level, "scores": scores}


def class_indices(model: Any, labels: pa.ChunkedArray) -> np.ndarray:
    """Each label's index into `classes_`, however it is spelled; -1 for a class that the model never saw."""
    levels, _, level_of_class = find_levels(pa.array(model.classes_))
    class_of_level = np.full(len(levels) + 1, -1)
    class_of_level[level_of_class] = np.arange(len(model.classes_))
    return class_of_level[match_levels(labels.combine_chunks(), levels)]


def _class_outcomes(model: Any, X: pa.Table, labels: pa.ChunkedArray) -> list[np.ndarray]:
    actual = class_indices(model, labels)
    known, probabilities = actual >= 0, model.predict_proba(X)
    of_actual = np.where(known, probabilities[np.arange(len(actual)), actual], 0.0)
    return [known, probabilities.argmax(axis=1) == actual, of_actual]


def _class_scores(outcomes: list[np.ndarray], weights: np.ndarray) -> dict[str, float]:
    known, correct, probability = outcomes
    return {
        "accuracy": float(np.average(correct, weights=weights)),
        "log_loss": float(np.average(-np.log(np.maximum(probability, np.finfo(float).eps)), weights=weights)),
        "rows_of_unseen_classes": int((~known).sum()),
    }


def _outcomes(model: Any, X: pa.Table, actual: np.ndarray, level: float) -> list[np.ndarray]:
    with model.engine() as engine:
        predicted = model.fit_.interval(engine, model.fit_.encoding.transform(X), level)
    outcomes = [each.reshape(len(X), -1) for each in (actual, *predicted)]
    if outcomes[0].shape != outcomes[1].shape:
        raise ValueError(f"The model has {outcomes[1].shape[1]} outputs. Pass one --target for each.")
    return outcomes


def _scores(outcomes: list[np.ndarray], weights: np.ndarray) -> dict[str, float]:
    actual, predicted, lower, upper = outcomes
    return {
        "rmse": float(root_mean_squared_error(actual, predicted, sample_weight=weights)),
        "mae": float(mean_absolute_error(actual, predicted, sample_weight=weights)),
        "r2": float(r2_score(actual, predicted, sample_weight=weights)) if np.ptp(actual) else np.nan,
        "coverage": float(np.average((lower <= actual) & (actual <= upper), weights=weights)),
        "median_width": float(np.median(upper - lower)),
    }


def sections(facts: dict[str, Any]) -> list[Section]:
    headings = {
        "rmse": "RMSE",
        "mae": "MAE",
        "r2": "R²",
        "coverage": f"Inside {100 * facts.get('level', 0):g}% interval",
        "median_width": "Median width",
        "accuracy": "Accuracy",
        "log_loss": "Log loss",
        "rows_of_unseen_classes": "Rows of unseen classes",
    }
    rows = [
        [
            name,
            *(
                f"{value:.1%}" if key in ("coverage", "accuracy") else figure(value)
                for key, value in scores.items()
            ),
        ]
        for name, scores in facts["scores"].items()
    ]
    header = ["Target", *(headings[key] for key in next(iter(facts["scores"].values())))]
    return [Section(f"Scores on {rows_phrase(facts)}", header, rows)]
