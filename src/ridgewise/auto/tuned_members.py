"""The members whose kernels are searched for: the tuned one, with a link too, and on principal components."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ridgewise.auto.plain_members import Shape
from ridgewise.auto.study import Choice
from ridgewise.auto.views import View, principal_view
from ridgewise.auto.workshop import Candidate, Workshop
from ridgewise.kernels import Sum
from ridgewise.tuning.maps.metric import Metric
from ridgewise.tuning.maps.trend import Trend
from ridgewise.tuning.objectives import MarginalLikelihood
from ridgewise.tuning.plain import Plain
from ridgewise.tuning.search import Lead
from ridgewise.tuning.spaces import Prior, Space, Tabular

# The tuned kernel gets a linear trend if the plain one gives its own this much weight.
_TREND_WEIGHT = 0.3
# Where the smooth member starts, in logs: with far smaller ridges than usual.
_SMOOTH_RIDGES = (-7.0, -14.0)
_SMOOTH_FAMILIES = ("Gaussian", "Matern 5/2")
_ANY_RIDGE = Prior(30.0, 3.0)


def tuned_members(
    workshop: Workshop, plain: Shape | None, link: str | None, lead: Lead | None
) -> Iterator[Candidate]:
    """`plain` lends the parts that carry on past the data."""
    view, trend = (workshop.view, None) if plain is None else _beside(workshop, plain.space)
    lead = lead and replace(lead, axes=lead.axes[view.chosen])
    candidate, space = searched(workshop, "tuned", view, trend, plain, lead)
    yield candidate
    if workshop.schedule.has_rival and workshop.study.small and not workshop.refiner.out_of_time:
        # Few rows leave the family open, and unlike families make unlike errors.
        family = (
            "Laplacian" if isinstance(space, Tabular) and space.family in _SMOOTH_FAMILIES else "Gaussian"
        )
        yield searched(workshop, "rival", view, trend, plain, lead, family)[0]
    if link and (link != "log" or workshop.schedule.links_tuned_kernel):
        linked = workshop.linked("tuned", space, link, view)
        yield workshop.ready(workshop.choice("tuned", view.kernel(linked.kernel), linked.alpha, link))
    if workshop.timeline is None and not workshop.refiner.out_of_time:
        sample = workshop.study.task.X[workshop.tuning_rows[: workshop.schedule.judge_rows]]
        if (principal := principal_view(workshop.encoding, sample)) is not None:
            yield searched(workshop, "components", principal)[0]


def smooth_member(workshop: Workshop) -> Candidate:
    """The textbook process for a simulator's few runs: a Gaussian kernel with a scale for each column."""
    view, search = workshop.view, workshop.search(workshop.view)
    sample = search.task.X[workshop.tuning_rows]
    start = Tabular(
        family="Gaussian",
        sample=sample,
        blocks={},
        interpolates=search.task.interpolates,
        ridge_prior=_ANY_RIDGE,
    )
    start = start.with_map(Metric.of(sample), scale=0, axes=np.zeros(sample.shape[1]))

    def likeliest(rows: np.ndarray, ridges: tuple[float, ...]) -> Tabular:
        objective, budget = MarginalLikelihood(search.task, rows), workshop.schedule.fixed_form_budget
        starts = (start.with_blocks(ridge=ridge).with_floor(search.least_ridge) for ridge in ridges)
        results = [workshop.refiner.refine("smooth", each, objective, budget) for each in starts]
        return min(results, key=lambda result: result.loss).space

    space = likeliest(workshop.tuning_rows, _SMOOTH_RIDGES[:1])

    def finalised(choice: Choice) -> Choice:
        # Few rows can pass for noise what all of them show to be smooth, so it starts afresh.
        final = likeliest(workshop.all_rows, _SMOOTH_RIDGES)
        return workshop.retuned(choice, view.kernel(final.kernel), final.alpha)

    return replace(
        workshop.ready(workshop.choice("smooth", view.kernel(space.kernel), space.alpha)), finalised=finalised
    )


def _beside(workshop: Workshop, plain: Plain) -> tuple[View, Trend | None]:
    view, timeline = workshop.view, workshop.timeline
    if timeline is None:
        weight, linear = plain.trend
        return view, Trend(linear) if workshop.study.task.is_regression and weight > _TREND_WEIGHT else None
    # The tuned part sees the time too, so that other columns' effects can change with it.
    others = np.setdiff1d(view.chosen, timeline.clocks)
    weights = plain.last_weights(len(workshop.of_time))
    of_time = Sum(kernels=tuple(workshop.of_time), weights=weights / weights.sum()).on([len(others)])
    return View(view.columns, np.append(others, timeline.column)), Trend(of_time)


def searched(
    workshop: Workshop,
    name: str,
    view: View,
    trend: Trend | None = None,
    plain: Shape | None = None,
    lead: Lead | None = None,
    family: str | None = None,
) -> tuple[Candidate, Space]:
    """The result of one search, from the user's kernel if there is one."""
    study, search = workshop.study, workshop.search(view, family)
    space = search.coarse(workshop.given, trend=trend, lead=lead)
    if not study.small:
        space = search.fine(space)
    choice = workshop.choice(name, view.kernel(space.kernel), space.alpha)

    def validated() -> Choice:
        if study.small:
            return workshop.validated(choice)
        nonlocal space
        space, held_out = search.finish(space, workshop.schedule.validation_rows)
        finished = workshop.choice(name, view.kernel(space.kernel), space.alpha)
        if held_out is None or held_out.watched is None or np.ndim(finished.alpha):
            return workshop.validated(finished)
        watched = [held_out.watched] if len(held_out.watched) else []
        return study.calibrated(replace(finished, check=held_out.predictions), watched)

    def finalised(choice: Choice) -> Choice:
        if study.small:
            final = search.fine(space)
            return workshop.retuned(choice, view.kernel(final.kernel), final.alpha)
        if workshop.timeline is None or plain is None or not isinstance(space, Tabular):
            return choice
        # The latest rows say most about what carries on.
        latest = _beside(workshop, plain.on_all_rows())[1]
        return replace(choice, kernel=view.kernel(space.with_map(latest).kernel)) if latest else choice

    return Candidate(workshop.sketched(choice), validated, finalised), space
