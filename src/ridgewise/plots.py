"""Matplotlib views of a fitted Auto estimator. Each draws on `ax`, or on a new figure, and returns the Axes.

Predictions shown are for rows that neither the tuning nor the scored fit saw.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ridgewise.auto.background import background
from ridgewise.auto.effects import effect
from ridgewise.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "confusion",
    "effects",
    "explanation",
    "importances",
    "interval_coverage",
    "predicted_vs_actual",
    "rank_curve",
    "reliability",
    "residuals",
    "tuning_path",
]

_BLUE, _ORANGE, _GREY = "#2563a8", "#d9730d", "#8a8f98"
_GUIDE: dict[str, Any] = {"color": _GREY, "linewidth": 1, "linestyle": "--"}
# A column called "cost in $ or $k" is text, not a formula.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_POINTS = 5000
_MAX_CLASSES = 30


def predicted_vs_actual(model: Any, ax: "Axes | None" = None, *, output: int = 0) -> "Axes":
    """Held-out predictions against the truth; a perfect model lies on the diagonal.

    Parameters
    ----------
    model : AutoKernelRidge
        Fitted.
    ax : Axes, optional
        Where to draw; by default on a new figure.
    output : int, default=0
        Which of several outputs.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from ridgewise import AutoKernelRidge, plots
    >>> X = np.random.default_rng(0).uniform(0, 6, (60, 1))
    >>> ax = plots.predicted_vs_actual(AutoKernelRidge(effort="low").fit(X, np.sin(X[:, 0])))
    >>> ax.figure.savefig("fit.png")
    """
    actual, predicted, name = _regression(model, output)
    ax = _axes(ax, "Predicted against actual", f"actual {name}", f"predicted {name}")
    _scatter(ax, actual, predicted)
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    ax.plot(ends, ends, **_GUIDE)
    return ax


def residuals(model: Any, ax: "Axes | None" = None, *, output: int = 0) -> "Axes":
    """Held-out errors against the prediction; a curve or a funnel shows what the model misses.

    Parameters
    ----------
    model : AutoKernelRidge
        Fitted.
    ax : Axes, optional
        Where to draw; by default on a new figure.
    output : int, default=0
        Which of several outputs.

    Returns
    -------
    Axes
        Those drawn on.
    """
    actual, predicted, name = _regression(model, output)
    ax = _axes(ax, "Residuals", f"predicted {name}", "actual minus predicted")
    _scatter(ax, predicted, actual - predicted)
    ax.axhline(0, **_GUIDE)
    return ax


def interval_coverage(model: Any, ax: "Axes | None" = None, *, output: int = 0) -> "Axes":
    """How often intervals hold the truth. Other rows set them: in time, only earlier ones.

    Parameters
    ----------
    model : AutoKernelRidge
        Fitted.
    ax : Axes, optional
        Where to draw; by default on a new figure.
    output : int, default=0
        Which of several outputs.

    Returns
    -------
    Axes
        Those drawn on.
    """
    _regression(model, output)
    held_out, later = model.held_out_, model.held_out_.later
    if held_out.spread is None or len(held_out.actual) < 2:
        raise ValueError("This model has no held-out intervals to plot.")
    ax = _axes(ax, "Interval coverage", "level asked for", "share of rows covered")
    is_forward = later is not None and np.array_equal(later.rows, held_out.rows)
    _against_diagonal(ax, *_coverage(held_out, output), "later rows" if is_forward else "held-out rows")
    if later is not None and not is_forward and len(later.actual) > 1:
        ax.plot(*_coverage(later, output), "s-", color=_ORANGE, markersize=4, label="later rows")
        ax.legend(frameon=False, loc="upper left")
    return ax


def _coverage(held_out: Any, output: int) -> tuple[np.ndarray, np.ndarray]:
    scores = (np.abs(held_out.actual - held_out.predicted) / held_out.spread).reshape(len(held_out.rows), -1)[
        :, output
    ]
    levels = np.append(np.arange(0.05, 0.96, 0.05), 0.99)
    # Halves by row order, not at random: neighbours in time or of one group mostly stay on one side.
    first, scored = np.array_split(np.argsort(held_out.rows), 2)
    setting = scores[first]
    if held_out.check_scores is not None:
        setting, scored = held_out.check_scores[:, output], np.arange(len(scores))
    return levels, (scores[scored, None] <= np.quantile(setting, levels, method="higher")).mean(axis=0)


def explanation(model: Any, row: Any, ax: "Axes | None" = None, *, output: int = 0, top: int = 12) -> "Axes":
    """How the columns of one row move its prediction from the usual one.

    Parameters
    ----------
    model : AutoKernelRidge or AutoKernelRidgeClassifier
        Fitted.
    row : table of one row
        Such as `X[:1]`.
    ax : Axes, optional
        Where to draw; by default on a new figure.
    output : int, default=0
        Which of several outputs, or of more than two classes.
    top : int, default=12
        The columns that get a bar each. The others share one.

    Returns
    -------
    Axes
        Those drawn on.
    """
    result = model.explain(row)
    if len(result.values) != 1:
        raise ValueError(f"Pass one row, such as X[:1], not {len(result.values):,}.")
    by_output = result.values[0].reshape(len(result.feature_names), -1)
    values, base = (
        by_output[:, _checked_output(output, by_output.shape[1])],
        result.base_values.ravel()[output],
    )
    order = np.argsort(-np.abs(values), kind="stable")
    steps, names = list(values[order[:top]]), [_short(result.feature_names[index]) for index in order[:top]]
    if len(order) > top:
        steps.append(values[order[top:]].sum())
        names.append(f"{len(order) - top:,} other columns")
    ends = base + np.cumsum(steps)
    ax = _axes(ax, f"From {base:.4g} to {ends[-1]:.4g}", _scale_name(model, output), "")
    ax.barh(
        range(len(steps)), steps, left=ends - steps, color=[_BLUE if step > 0 else _ORANGE for step in steps]
    )
    ax.axvline(base, **_GUIDE)
    ax.use_sticky_edges = False
    ax.set_yticks(range(len(steps)), names, **_LITERAL)
    ax.yaxis.set_inverted(True)
    return ax


def effects(model: Any, ax: Any = None, *, columns: Any = None, output: int = 0, top: int = 6) -> np.ndarray:
    """The mean prediction as one column moves, for each of a few columns.

    Parameters
    ----------
    model : AutoKernelRidge or AutoKernelRidgeClassifier
        Fitted.
    ax : sequence of Axes, optional
        One for each column; by default on a new figure.
    columns : list of str, optional
        The names of numbers, dates or categories.
    output : int, default=0
        Which of several outputs, or of more than two classes.
    top : int, default=6
        Without `columns`, this many of the most important are drawn.

    Returns
    -------
    ndarray of Axes
        One for each column.
    """
    check_is_fitted(model)
    fit, names = model.fit_, [column.name for column in model.fit_.encoding.columns]
    usable = [each.name for each in fit.encoding.columns if each.scaled or each.vectors is not None]
    if columns is None:
        ranked = np.argsort(-fit.importances, kind="stable")
        columns = [names[index] for index in ranked if fit.importances[index] > 0 and names[index] in usable][
            :top
        ]
    if unusable := [name for name in columns if name not in usable]:
        raise ValueError(
            f"Effects are drawn for numbers, dates and categories that the model uses, not {unusable}."
        )
    if ax is None:
        rows, across = -(-len(columns) // 3) or 1, min(len(columns), 3) or 1
        figure = require("matplotlib.pyplot", "plot").figure(
            figsize=(4 * across, 3 * rows), layout="constrained"
        )
        ax = [figure.add_subplot(rows, across, number + 1) for number in range(len(columns))]
    axes = np.ravel(ax)[: len(columns)]
    with model.engine() as engine:
        base = background(engine, fit)
        for own, name in zip(axes, columns, strict=False):
            values, means = effect(lambda X: fit.predict_encoded(engine, X), fit, base, names.index(name))
            means = np.diff(means) if len(getattr(model, "classes_", ())) == 2 else means
            _axes(own, "", _short(name), _scale_name(model, _checked_output(output, means.shape[1])))
            own.set_title(f"Effect of {_short(name)}", **_LITERAL)
            _draw_effect(own, values, means[:, output])
    return axes


def _draw_effect(ax: "Axes", values: np.ndarray, means: np.ndarray) -> None:
    if values.dtype.kind == "U":
        ax.plot(range(len(values)), means, "o", color=_BLUE)
        ax.set_xticks(range(len(values)), [_short(value, 14) for value in values], **_LITERAL)
    else:
        ax.plot(values, means, ".-", color=_BLUE)
    if values.dtype.kind in "UM":
        for label in ax.get_xticklabels():
            label.set(rotation=35, ha="right", rotation_mode="anchor")


def _checked_output(output: int, outputs: int) -> int:
    if not 0 <= output < outputs:
        raise ValueError(f"output must be from 0 to {outputs - 1}, not {output}.")
    return output


def _scale_name(model: Any, output: int) -> str:
    if not hasattr(model, "classes_"):
        return f"predicted {_short(model.target_names_[output])}" if model.target_names_ else "prediction"
    binary = len(model.classes_) == 2
    return (
        f"log odds of {_short(model.classes_[1])}" if binary else f"logit of {_short(model.classes_[output])}"
    )


def importances(model: Any, ax: "Axes | None" = None, *, top: int = 15) -> "Axes":
    """The input columns by `feature_importances_`.

    Parameters
    ----------
    model : AutoKernelRidge or AutoKernelRidgeClassifier
        Fitted.
    ax : Axes, optional
        Where to draw; by default on a new figure.
    top : int, default=15
        The most columns to show.

    Returns
    -------
    Axes
        Those drawn on.
    """
    check_is_fitted(model)
    values = np.asarray(model.feature_importances_)
    names = getattr(model, "feature_names_in_", [f"x{index}" for index in range(len(values))])
    shown = np.argsort(-values, kind="stable")[:top]
    title = "Column importance" + (f" (top {top} of {len(values)})" if len(values) > top else "")
    ax = _axes(ax, title, "importance", "")
    ax.barh(range(len(shown)), values[shown], color=_BLUE)
    ax.set_yticks(range(len(shown)), [_short(names[index]) for index in shown], **_LITERAL)
    ax.yaxis.set_inverted(True)
    return ax


def tuning_path(model: Any, ax: "Axes | None" = None) -> "Axes":
    """The validation loss of every evaluation, by stage. Stages on different rows are not comparable.

    Parameters
    ----------
    model : AutoKernelRidge or AutoKernelRidgeClassifier
        Fitted.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        Those drawn on.
    """
    check_is_fitted(model)
    history = model.tuning_history_
    ax = _axes(ax, "Tuning path", "evaluation", "validation loss")
    # A race's runners share a colour: "race: Gaussian" is the stage "race".
    stages = np.array([step["stage"].partition(":")[0] for step in history])
    losses = np.array([step["loss"] for step in history], dtype=float)
    kept = np.array([step["kept"] for step in history], dtype=bool)
    steps = np.arange(1, len(history) + 1)
    for stage in dict.fromkeys(stages[kept]):
        # Gaps keep a stage that is entered twice from being joined across the others.
        ax.plot(steps, np.where(kept & (stages == stage), losses, np.nan), ".-", linewidth=1, label=stage)
    if history:
        ax.plot(steps[~kept], losses[~kept], ".", color=_GREY, alpha=0.5, markersize=3, label="dropped")
        ax.legend(frameon=False, fontsize="small", ncols=1 + len(set(stages[kept])) // 5)
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    finite = losses[np.isfinite(losses)]
    if len(finite) and finite.max() > 10 * finite.min() > 0:
        ax.set_yscale("log")
    return ax


def rank_curve(curve: Any, ax: "Axes | None" = None) -> "Axes":
    """A Nyström model's errors by rank. Only the test error is evidence about predictions.

    Parameters
    ----------
    curve : RankCurve
        The result of `ridgewise.rank_curve`.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        Those drawn on.
    """
    ax = _axes(ax, "Nyström error by rank", "rank", "distance from exact")
    ax.plot(curve.ranks, curve.test_error, "o-", color=_BLUE, label="worst test prediction")
    ax.plot(curve.ranks, curve.fitted_error, "s--", color=_ORANGE, markersize=4, label="fitted values")
    ax.plot(curve.ranks, curve.gram_error, "^:", color=_GREY, markersize=4, label="Gram matrix")
    ax.set_xscale("log")
    if np.any(np.concatenate([curve.test_error, curve.fitted_error, curve.gram_error]) > 0):
        ax.set_yscale("log")
    ax.legend(frameon=False)
    return ax


def confusion(model: Any, ax: "Axes | None" = None) -> "Axes":
    """For each true class, the share of its held-out rows given to each class.

    Parameters
    ----------
    model : AutoKernelRidgeClassifier
        Fitted.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        Those drawn on.
    """
    held_out = _held_out(model, classifier=True)
    counts = np.zeros((len(model.classes_),) * 2)
    np.add.at(counts, (held_out.actual, held_out.predicted.argmax(axis=1)), held_out.weights)
    totals = counts.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MAX_CLASSES])
    shares = (counts / np.where(totals > 0, totals, np.nan)[:, None])[np.ix_(shown, shown)]
    title = "Confusion" + (
        f" ({len(shown)} largest of {len(totals)} classes)" if len(shown) < len(totals) else ""
    )
    ax = _axes(ax, title, "predicted class", "actual class")
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    labels = [_short(label, 18) for label in model.classes_[shown]]
    style = {**_LITERAL, "fontsize": "x-small" if len(shown) > 15 else "medium"}
    crowded = len(shown) * max(map(len, labels)) > 45 and max(map(len, labels)) > 2
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(shown)), labels, **style, **slant)
    ax.set_yticks(range(len(shown)), labels, **style)
    if len(shown) > 10:
        ax.figure.colorbar(image, ax=ax, label="share of the actual class")
        return ax
    for row, column in np.argwhere(shares >= 0.005):
        share = shares[row, column]
        ax.text(
            column, row, f"{share:.0%}", ha="center", va="center", color="white" if share > 0.55 else "black"
        )
    return ax


def reliability(model: Any, ax: "Axes | None" = None) -> "Axes":
    """Whether probabilities come true: that of the second of two classes, or else of the likeliest.

    Parameters
    ----------
    model : AutoKernelRidgeClassifier
        Fitted.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        Those drawn on.
    """
    held_out = _held_out(model, classifier=True)
    binary = len(model.classes_) == 2
    chosen = np.ones(len(held_out.actual), dtype=int) if binary else held_out.predicted.argmax(axis=1)
    claimed = held_out.predicted[np.arange(len(chosen)), chosen]
    # Bins of equal count, so that no point rests on a few rows; ties stay together.
    edges = np.quantile(claimed, np.linspace(0, 1, np.clip(len(claimed) // 20, 2, 10) + 1)[1:-1])
    bins = np.unique(np.searchsorted(edges, claimed), return_inverse=True)[1]
    sizes = np.bincount(bins, held_out.weights)
    subject = _short(model.classes_[1]) if binary else "the predicted class"
    ax = _axes(ax, "Reliability", f"predicted probability of {subject}", "share of rows where it was true")
    _against_diagonal(
        ax,
        np.bincount(bins, held_out.weights * claimed) / sizes,
        np.bincount(bins, held_out.weights * (held_out.actual == chosen)) / sizes,
    )
    return ax


def _held_out(model: Any, *, classifier: bool) -> Any:
    check_is_fitted(model)
    if not hasattr(model, "held_out_") or hasattr(model, "classes_") != classifier:
        wanted = "AutoKernelRidgeClassifier" if classifier else "AutoKernelRidge"
        raise TypeError(f"This plot needs a fitted {wanted}, not {type(model).__name__}.")
    if model.held_out_ is None:
        raise ValueError("The training table was too small to hold rows out, so there is nothing to plot.")
    return model.held_out_


def _regression(model: Any, output: int) -> tuple[np.ndarray, np.ndarray, str]:
    """One output's held-out values, predictions and name."""
    held_out = _held_out(model, classifier=False)
    actual = held_out.actual.reshape(len(held_out.actual), -1)
    outputs = actual.shape[1]
    _checked_output(output, outputs)
    names = model.target_names_ or [f"output {index}" if outputs > 1 else "value" for index in range(outputs)]
    return actual[:, output], held_out.predicted.reshape(actual.shape)[:, output], _short(names[output])


def _axes(ax: "Axes | None", title: str, x_label: str, y_label: str) -> "Axes":
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.set_title(title)
    ax.set_xlabel(x_label, **_LITERAL)
    ax.set_ylabel(y_label, **_LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _short(label: Any, width: int = 32) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(label))
    return text if len(text) <= width else text[: width - 1] + "…"


def _scatter(ax: "Axes", x: np.ndarray, y: np.ndarray) -> None:
    shown = np.random.default_rng(0).permutation(len(x))[:_MAX_POINTS]
    if len(shown) < len(x):
        ax.set_title(f"{ax.get_title()} ({len(shown):,} of {len(x):,} rows)")
    opacity = float(np.clip(15 / np.sqrt(len(shown)), 0.2, 0.9))
    ax.scatter(
        x[shown], y[shown], s=12, color=_BLUE, alpha=opacity, linewidths=0, rasterized=len(shown) > 500
    )


def _against_diagonal(
    ax: "Axes", promised: np.ndarray, observed: np.ndarray, label: str = "held-out rows"
) -> None:
    ax.plot(promised, observed, "o-", color=_BLUE, markersize=4, label=label)
    ax.plot([0, 1], [0, 1], **_GUIDE, label="ideal")
    ax.legend(frameon=False, loc="upper left")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:.0%}")
