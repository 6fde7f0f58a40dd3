"""The HTML report: one file, with its figures inside it."""

import base64
import io
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from ridgewise import __version__
from ridgewise.extras import require
from ridgewise.files import replacing

from .summary import describe, error_sections, headline, model_section
from .terminal import Section, printable

# The function in ridgewise.plots, and how to read its figure.
_REGRESSION = {
    "predicted_vs_actual": "Points on the diagonal are predicted exactly.",
    "residuals": "A trend or a funnel shows where the model is biased or less sure.",
    "interval_coverage": "Honest intervals follow the diagonal. Each row's interval is set by other rows.",
}
_CLASSIFICATION = {
    "confusion": "Cells off the diagonal are mistakes.",
    "reliability": "Honest probabilities follow the diagonal.",
}
_IMPORTANCES = "How much worse held-out rows are predicted when a column is shuffled."
_EFFECT = "The mean prediction, with the other columns as they are in training rows."
_MOST_EFFECTS = 6
_TUNING = "The validation loss at each step of the search."


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    address: str


def write_report(model: Any, path: Path) -> None:
    jinja2 = require("jinja2", "plot")
    facts = describe(model)
    galleries = {}
    if model.held_out_ is not None and facts["classes"]:
        galleries["Held-out rows"] = [_draw(model, *plot) for plot in _CLASSIFICATION.items()]
    elif model.held_out_ is not None:
        for output, name in enumerate(facts["targets"]):
            galleries[f"Held-out rows: {name}"] = [
                _draw(model, *plot, output=output) for plot in _REGRESSION.items()
            ]
    main = sorted(facts["columns"], key=lambda column: -column["importance"])[:_MOST_EFFECTS]
    drawable = [
        each["name"]
        for each in main
        if each["importance"] >= 0.005 and each["kind"] not in ("text", "ignored")
    ]
    if drawable:
        galleries["How the main columns move the prediction"] = [
            _draw(model, "effects", _EFFECT, columns=[name]) for name in drawable
        ]
    galleries["What the model learned"] = [_draw(model, "importances", _IMPORTANCES)]
    if model.tuning_history_:
        galleries["What the model learned"].append(_draw(model, "tuning_path", _TUNING))
    columns = Section(
        "How the columns were read",
        ["Column", "Read as", "Importance"],
        [[each["name"], each["description"], f"{each['importance']:.1%}"] for each in facts["columns"]],
        first_figure=2,
    )
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
    page = environment.from_string(files("ridgewise.cli").joinpath("report.html").read_text("utf-8")).render(
        targets=", ".join(facts["targets"]),
        headline=headline(facts),
        overview=[*error_sections(facts), model_section(facts)],
        galleries=galleries,
        columns=columns,
        version=__version__,
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _draw(model: Any, plot: str, caption: str, **arguments: Any) -> Picture:
    figure = require("matplotlib.figure", "plot").Figure(figsize=(5, 4), layout="constrained")
    ax = figure.add_subplot()
    getattr(require("ridgewise.plots", "plot"), plot)(model, ax=ax, **arguments)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return Picture(
        ax.get_title(), caption, "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    )
