import io
from dataclasses import replace
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator

from ridgewise import plots
from ridgewise.auto.held_out import HeldOut

# Matplotlib fails to draw this if it takes it for a formula.
AWKWARD = r"cost $\nope{$ <b>"


class Fitted(BaseEstimator):
    """Holds chosen results, so that a plot can be compared with them."""

    def fit(self, actual, predicted, spread=None, **attributes):
        rows = np.arange(len(actual))
        self.held_out_ = HeldOut(rows, actual, predicted, np.ones(len(rows)), spread, {})
        vars(self).update(attributes)
        return self


def regressor(rows=2000):
    rng = np.random.default_rng(0)
    predicted, spread = rng.normal(size=(rows, 2)), rng.uniform(0.1, 0.5, (rows, 2))
    losses = {"families": [0.9, 0.5, np.inf, 0.6], "length scales": [0.4, 0.2, 0.25, 0.1]}
    return Fitted().fit(
        predicted + spread * rng.normal(size=(rows, 2)),
        predicted,
        spread,
        target_names_=[AWKWARD, "second"],
        feature_names_in_=np.array(["a", AWKWARD, "long " * 20]),
        feature_importances_=np.array([0.3, 0.6, 0.1]),
        tuning_history_=[
            {"stage": stage, "rows": 100, "loss": loss, "alpha": 1.0, "kept": loss == min(values)}
            for stage, values in losses.items()
            for loss in values
        ],
    )


def classifier(classes):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(classes, 1 / classes), 4000)
    actual = (probabilities.cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1)
    return Fitted().fit(
        actual, probabilities, classes_=np.array([f"{index}{AWKWARD}" for index in range(classes)])
    )


def drawn(plot, subject, **options):
    ax = Figure().subplots()
    assert plot(subject, ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="svg")
    return ax


@pytest.mark.parametrize("output", [0, 1])
def test_scatter_plots_show_the_chosen_output(output):
    model = regressor(100)
    actual, predicted = model.held_out_.actual[:, output], model.held_out_.predicted[:, output]
    for plot, x, y in [
        (plots.predicted_vs_actual, actual, predicted),
        (plots.residuals, predicted, actual - predicted),
    ]:
        ax = drawn(plot, model, output=output)
        assert set(map(tuple, ax.collections[0].get_offsets().tolist())) == set(zip(x, y, strict=True))
        assert model.target_names_[output] in ax.get_xlabel()


def test_coverage_is_not_scored_on_the_rows_that_set_it():
    model = regressor()
    levels, covered = drawn(plots.interval_coverage, model).lines[0].get_data()
    assert_allclose(covered, levels, atol=0.05)
    model.held_out_.actual[1000:] += 100
    assert_allclose(drawn(plots.interval_coverage, model).lines[0].get_ydata(), 0)
    calm = np.abs(np.random.default_rng(0).normal(0, 0.3, (500, 2)))
    model = regressor()
    model.held_out_ = replace(model.held_out_, check_scores=calm)
    assert drawn(plots.interval_coverage, model).lines[0].get_ydata()[17] == pytest.approx(0.38, abs=0.05)


def test_importances_are_sorted_and_labelled():
    ax = drawn(plots.importances, regressor(), top=2)
    assert [bar.get_width() for bar in ax.patches] == [0.6, 0.3]
    assert [label.get_text() for label in ax.get_yticklabels()] == [AWKWARD, "a"]


def test_tuning_path_marks_what_was_kept():
    ax = drawn(plots.tuning_path, regressor())
    assert [line.get_label() for line in ax.lines] == ["families", "length scales", "dropped"]
    kept = [(x, y) for line in ax.lines[:-1] for x, y in zip(*line.get_data(), strict=True) if np.isfinite(y)]
    assert kept == [(2, 0.5), (8, 0.1)]
    assert not {2, 8} & set(ax.lines[-1].get_xdata())


def test_rank_curve_on_a_new_figure():
    matplotlib.use("agg")
    curve = SimpleNamespace(ranks=[1, 10], test_error=[1, 0.1], fitted_error=[0.5, 0], gram_error=[9, 1])
    ax = plots.rank_curve(curve)
    assert_array_equal(ax.lines[0].get_data(), [[1, 10], [1, 0.1]])
    matplotlib.pyplot.close(ax.figure)


def test_confusion_rows_are_shares_of_the_actual_class():
    model = Fitted().fit(np.array([0, 0, 0, 1]), np.eye(2)[[0, 1, 1, 1]], classes_=np.array([AWKWARD, "b"]))
    assert_allclose(drawn(plots.confusion, model).images[0].get_array(), [[1 / 3, 2 / 3], [0, 1]])
    assert drawn(plots.confusion, classifier(50)).images[0].get_array().shape == (30, 30)


@pytest.mark.parametrize("classes", [2, 5])
def test_true_probabilities_lie_on_the_diagonal(classes):
    claimed, observed = drawn(plots.reliability, classifier(classes)).lines[0].get_data()
    assert len(claimed) == 10
    assert_allclose(observed, claimed, atol=0.07)


def test_what_cannot_be_plotted_is_explained():
    with pytest.raises(TypeError, match="AutoKernelRidgeClassifier"):
        plots.confusion(regressor())
    with pytest.raises(ValueError, match="from 0 to 1"):
        plots.residuals(regressor(), output=2)
    tiny = regressor()
    tiny.held_out_ = None
    with pytest.raises(ValueError, match="too small"):
        plots.residuals(tiny)
