"""Format 2: every kind of node that a model file can hold, with the type of each of its fields.

docs/model-file.md repeats this table, and a test holds the two together. A type is a node's kind, a name
in `_TYPES`, `[type]` for a list, or several of these joined by `|`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from ridgewise.auto.familiar import Familiar
from ridgewise.auto.fitted import AutoFit, Provenance
from ridgewise.auto.held_out import HeldOut
from ridgewise.auto.horizon import Horizon
from ridgewise.auto.intervals import Intervals
from ridgewise.auto.targets import Targets
from ridgewise.auto.unknown import Witnesses
from ridgewise.kernels import Kernel
from ridgewise.models.base import Model
from ridgewise.models.committee import Committee, Member
from ridgewise.models.exact import ExactModel
from ridgewise.models.fixed import FixedFit, ValidatedFit
from ridgewise.models.linked import LinkedModel
from ridgewise.models.local import LocalModel
from ridgewise.models.nystrom import NystromModel
from ridgewise.models.primal import PrimalModel
from ridgewise.models.responses import Calibrated, Exponential, LogOdds, Response, Sharpened
from ridgewise.saving.rules import check_values
from ridgewise.saving.shapes import check_shapes
from ridgewise.solvers.problem import Problem
from ridgewise.tables.columns import Column
from ridgewise.tables.encoding import Encoding
from ridgewise.tables.numbers import Scaling
from ridgewise.tables.parsing.reading import Reading
from ridgewise.tables.reduction import Reduction, Terms
from ridgewise.tables.sparse import SparseLayout
from ridgewise.uncertainty.intervals import Scores
from ridgewise.uncertainty.landmarks import Information
from ridgewise.uncertainty.probabilities import Link
from ridgewise.uncertainty.spread import Spread


@dataclass(frozen=True)
class Saved:
    """An estimator's class name and parameters, the device that it last used, and its fitted value."""

    name: str
    parameters: dict[str, Any]
    device: str | None
    fit: Any


def _floats(ndim: int) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, np.ndarray) and value.dtype == np.float64 and value.ndim == ndim


def _instance(cls: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, cls)


_TYPES: dict[str, Callable[[Any], bool]] = {
    "null": lambda value: value is None,
    "flag": _instance(bool | np.bool_),
    "integer": _instance(Integral),
    "number": _instance(Real),
    "text": _instance(str),
    "dict": _instance(dict),
    "shape": lambda value: isinstance(value, tuple) and all(isinstance(size, int) for size in value),
    "array": _instance(np.ndarray),
    "indices": lambda value: isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.ndim == 1,
    "vector": _floats(1),
    "matrix": _floats(2),
    "cube": _floats(3),
    "points": lambda value: _floats(2)(value) or sparse.issparse(value),
    "kernel": _instance(Kernel),
    "model": _instance(Model),
    "response": _instance(Response),
}

_MODEL = "offset: vector, solver: text, iterations: integer"
_FIXED_FIT = (
    "model: model, output_shape: shape, features: integer, feature_names: array|null, "
    "all_points: points|null, kept: indices|null, absent_targets: matrix|null, renamed: dict"
)
_NODES: dict[str, tuple[type, str]] = {
    "estimator": (
        Saved,
        "name: text, parameters: dict, device: text|null, fit: fixed_fit|validated_fit|auto_fit",
    ),
    "fixed_fit": (FixedFit, _FIXED_FIT),
    "validated_fit": (
        ValidatedFit,
        f"{_FIXED_FIT}, per_target: flag, losses: matrix, residuals: matrix, kernel_weights: vector|null",
    ),
    "auto_fit": (
        AutoFit,
        "encoding: encoding, targets: targets, committee: committee, approximation: text|null, "
        "target_range: matrix|null, intervals: intervals|null, constant: flag, familiar: familiar|null, "
        "witnesses: witnesses|null, held_out: held_out|null, suspect_rows: indices, importances: vector, "
        "history: [dict], provenance: provenance, user_kernel: kernel|null, horizon: horizon|null, "
        "later: auto_fit|null, table_schema: dict|null",
    ),
    "provenance": (
        Provenance,
        "seed: integer, ordered: flag, class_weights: vector|null, digest: vector|null, inferred_range: flag",
    ),
    "horizon": (
        Horizon,
        "axis: integer, end: number, usual: number, longest: number, drift: vector, least: vector",
    ),
    "committee": (Committee, "members: [member]"),
    "member": (
        Member,
        "name: text, weight: number, model: model, response: response, amplitude: vector|null",
    ),
    "identity_response": (Response, ""),
    "exponential_response": (Exponential, "ceiling: number"),
    "log_odds_response": (LogOdds, ""),
    "sharpened_response": (Sharpened, "sharpness: number"),
    "calibrated_response": (Calibrated, "link: link"),
    "linked_model": (
        LinkedModel,
        f"{_MODEL}, problem: problem, link: text, coefficients: matrix, fitted: matrix, distance: number, "
        "rounding: vector, amplitude: number",
    ),
    "exact_model": (
        ExactModel,
        f"{_MODEL}, problem: problem, coefficients: matrix, residual: matrix, size: vector, "
        "rounding: vector, amplitude: number",
    ),
    "primal_model": (
        PrimalModel,
        f"{_MODEL}, problem: problem, coefficients: matrix, slopes: matrix, slope_error: matrix, "
        "amplitude: number",
    ),
    "nystrom_model": (
        NystromModel,
        f"{_MODEL}, kernel: kernel, landmarks: points, coefficients: matrix, alpha: vector, "
        "weights: vector|null, information: information|null",
    ),
    "information": (Information, "kept: indices, triangle: array, sampling: number"),
    "local_model": (LocalModel, f"{_MODEL}, problem: problem, n_neighbors: integer, neighbours_std: flag"),
    "problem": (Problem, "kernel: kernel|null, X: points, Y: matrix, weights: vector, alpha: vector"),
    "encoding": (
        Encoding,
        "columns: [column], scaling: scaling, named: flag, level_codes: flag, numbered: flag, "
        "layout: sparse_layout|null, newcomers: dict",
    ),
    "column": (
        Column,
        "name: text, kind: text, description: text, reading: reading, scaled: flag, flagged: flag, "
        "origin: number, form: text|null, zone: text|null, cycles: [text], levels: [text], "
        "vectors: matrix|null, na_is_code: flag, reduction: reduction|null, extras: [text], "
        "axis: text|null, had_gaps: flag",
    ),
    "reading": (
        Reading,
        "kind: text, unit: text, zoned: flag, convention: text, missing: [text], span: [number], "
        "literal: flag, is_index: flag|null",
    ),
    "reduction": (Reduction, "terms: terms, directions: matrix, centre: vector"),
    "terms": (Terms, "source: text, kept: indices, weights: vector"),
    "sparse_layout": (SparseLayout, "width: integer, dense: indices"),
    "scaling": (Scaling, "centre: vector, scale: vector, knee: vector"),
    "targets": (Targets, "output_shape: shape, classes: array|null, names: [text]|null"),
    "link": (Link, "slopes: vector, offsets: vector"),
    "intervals": (
        Intervals,
        "anchors: local_model, unit: vector, noise: nystrom_model|null, spread: spread, scores: scores, "
        "scale: vector, support: matrix, repeat_scores: scores|null",
    ),
    "spread": (Spread, "ridge: number, floor: vector, lowest: vector, knots: matrix, powers: cube"),
    "scores": (Scores, "values: matrix, shares: matrix"),
    "held_out": (
        HeldOut,
        "rows: indices, actual: array, predicted: array, weights: vector, spread: array|null, "
        "errors: dict, log_loss: dict|null, auc: dict|null, check_scores: matrix|null, later: held_out|null",
    ),
    "familiar": (
        Familiar,
        "X: matrix, low: vector, high: vector, weights: vector, distances: vector, new_levels: vector",
    ),
    "witnesses": (Witnesses, "X: matrix, predicted: matrix, actual: matrix|null, reaches: cube|null"),
}

CLASS_OF_KIND = {kind: cls for kind, (cls, _) in _NODES.items()}
KIND_OF_CLASS = {cls: kind for kind, cls in CLASS_OF_KIND.items()}
FIELDS: dict[str, dict[str, str]] = {
    kind: dict(field.split(": ") for field in fields.split(", ") if field)
    for kind, (_, fields) in _NODES.items()
}


def build(kind: str, fields: dict[str, Any]) -> Any:
    """The value of a node. It must have exactly its kind's fields, of their types and in agreement."""
    if kind not in FIELDS:
        raise ValueError(
            f"it holds a node of the kind {kind!r}, which this version of ridgewise does not load"
        )
    if fields.keys() != FIELDS[kind].keys():
        raise ValueError(f"a {kind} lacks or should not have {sorted(fields.keys() ^ FIELDS[kind].keys())}")
    for name, expected in FIELDS[kind].items():
        if not _conforms(fields[name], expected):
            raise ValueError(f"the {name} of a {kind} is not of the type {expected}")
    node = CLASS_OF_KIND[kind](**fields)
    check_shapes(kind, node)
    check_values(kind, node)
    return node


def _conforms(value: Any, expected: str) -> bool:
    if "|" in expected:
        return any(_conforms(value, each) for each in expected.split("|"))
    if expected.startswith("["):
        return isinstance(value, list) and all(_conforms(item, expected[1:-1]) for item in value)
    return _TYPES[expected](value) if expected in _TYPES else type(value) is CLASS_OF_KIND[expected]
