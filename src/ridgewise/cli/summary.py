"""What a fitted model has to say about itself: as facts for JSON, and as sections to read."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ridgewise.kernels import Kernel

from .predict import output_names
from .schema import Schema
from .terminal import Section, figure, upper_figure

_BRIEF_COLUMNS = 30
_BRIEF_IMPORTANCES = 8
_APPROXIMATIONS = {
    None: "exact",
    "nystrom": "Nyström approximation",
    "local": "local approximation",
    "subset": "fitted on a subset of the rows",
}


def describe(model: Any) -> dict[str, Any]:
    schema, held_out, classifies = Schema.of(model), model.held_out_, is_classifier(model)
    certificate = np.atleast_1d(model.certificate_)
    targets = output_names(model.target_names_, 1 if classifies else len(certificate))
    facts = {
        "task": "classification" if classifies else "regression",
        "targets": targets,
        "classes": list(map(str, model.classes_)) if classifies else None,
        "rows": schema.rows,
        "rows_without_target": schema.rows_without_target,
        "weight": schema.weight,
        "group": schema.group,
        "time": schema.time,
        "columns": [
            {
                "name": column.name,
                "kind": column.kind,
                "description": column.description,
                "importance": float(importance),
            }
            for column, importance in zip(
                model.preprocessor_.columns_, model.feature_importances_, strict=True
            )
        ],
        "held_out": None,
        "kernel": _families(model.kernel_),
        "alpha": float(np.max(model.alpha_)),
        "solver": model.solver_,
        "approximation": model.approximation_,
        "certificate": certificate.tolist(),
    }
    if held_out is not None:
        facts["held_out"] = {
            "rows": len(held_out.rows),
            "metric": "error_rate" if classifies else "rmse",
            "errors": {
                name: {key: float(np.ravel(errors)[index]) for key, errors in held_out.errors.items()}
                for index, name in enumerate(targets)
            },
        }
    return facts


def _families(kernel: Any) -> str:
    """The formulas in a kernel, without its warps, weights and subsets."""
    members = [
        each for value in vars(kernel).values() for each in (value if isinstance(value, tuple) else [value])
    ]
    inner = [_families(member) for member in members if isinstance(member, Kernel)]
    name = type(kernel).__name__ + (f" {kernel.nu}" if hasattr(kernel, "nu") else "")
    return " and ".join(dict.fromkeys(each for each in inner if each != "Constant")) or name


def rows_phrase(facts: dict[str, Any]) -> str:
    left_out = facts["rows_without_target"]
    return f"{facts['rows']:,} row{'s' * (facts['rows'] != 1)}" + (
        f" ({left_out:,} without a target left out)" if left_out else ""
    )


def headline(facts: dict[str, Any]) -> str:
    task = f"Classification ({len(facts['classes'])} classes)" if facts["classes"] else "Regression"
    roles = {"weight": "weighted by", "group": "grouped by", "time": "in order of"}
    return (
        f"{task} of {', '.join(facts['targets'])}"
        + (f" on {rows_phrase(facts)}" if facts["rows"] else "")
        + "".join(f", {phrase} {facts[role]}" for role, phrase in roles.items() if facts[role])
    )


def sections(facts: dict[str, Any]) -> list[Section]:
    """The summary that ends `fit`."""
    return [
        Section(headline(facts)),
        _brief_columns(facts),
        error_section(facts),
        _importances(facts),
        model_section(facts),
    ]


def _brief_columns(facts: dict[str, Any]) -> Section:
    columns = facts["columns"]
    shown = columns
    if len(columns) > _BRIEF_COLUMNS:
        # Any other reading might be a surprise, so it is always shown.
        shown = [column for column in columns if column["description"] not in ("number", "ignored: constant")]
    rest = len(columns) - len(shown)
    return Section(
        "How the columns were read",
        ["Column", "Read as"],
        [[column["name"], column["description"]] for column in shown],
        f"{rest:,} {'more ' * bool(shown)}columns are plain numbers or constant; --json lists them."
        if rest
        else "",
        first_figure=2,
    )


def _importances(facts: dict[str, Any]) -> Section:
    ranked = sorted(facts["columns"], key=lambda column: -column["importance"])[:_BRIEF_IMPORTANCES]
    rows = [
        [column["name"], f"{column['importance']:.1%}"] for column in ranked if column["importance"] >= 0.005
    ]
    return Section("Columns that matter", ["Column", "Importance"], rows, "" if rows else "None stands out.")


def error_section(facts: dict[str, Any]) -> Section:
    held_out = facts["held_out"]
    if held_out is None:
        return Section("Held-out error", remark="The table is too small to set rows aside.")
    classifies = facts["task"] == "classification"
    return Section(
        f"Held-out {'error rate' if classifies else 'RMSE'} on {held_out['rows']:,} rows",
        ["Target", "This model", "Linear", "Commonest class" if classifies else "Mean"],
        [
            [
                name,
                *(
                    f"{errors[key]:.1%}" if classifies else figure(errors[key])
                    for key in ("model", "linear", "constant")
                ),
            ]
            for name, errors in held_out["errors"].items()
        ],
    )


def model_section(facts: dict[str, Any]) -> Section:
    bounds = facts["certificate"]
    if not np.isfinite(bounds).all():
        certificate = (
            "No certificate: ridgewise audit measures the distance from exact kernel ridge regression."
        )
    else:
        if facts["classes"]:
            reach = f"class score, before calibration, is within {upper_figure(max(bounds))}"
        elif len(bounds) == 1:
            reach = f"prediction is within {upper_figure(bounds[0])}"
        else:
            pairs = zip(bounds, facts["targets"], strict=True)
            reach = "prediction is within " + ", ".join(
                f"{upper_figure(bound)} ({name})" for bound, name in pairs
            )
        certificate = f"Certificate: every {reach} of exact kernel ridge regression."
    return Section(
        f"Model: {_APPROXIMATIONS[facts['approximation']]}, {facts['kernel']} kernel, "
        f"alpha {facts['alpha']:.3g}, {facts['solver']} solver",
        remark=certificate,
    )
