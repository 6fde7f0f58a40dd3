"""Which members a table gets, and how each is tuned."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ridgewise.auto.ranges import is_skewed
from ridgewise.auto.study import Choice, Study
from ridgewise.auto.timeline import Timeline
from ridgewise.auto.views import View, principal_view, shared_units
from ridgewise.kernels import Constant, Kernel, Laplacian, SameLevel, Sum
from ridgewise.solvers.likelihoods import LIKELIHOODS
from ridgewise.solvers.problem import weighted_mean
from ridgewise.tables.encoding import Encoding
from ridgewise.tuning.blocks import BlockLikelihood
from ridgewise.tuning.linked import LinkedHoldOut
from ridgewise.tuning.maps.trend import Trend
from ridgewise.tuning.objectives import TuningTask
from ridgewise.tuning.plain import Plain
from ridgewise.tuning.refiner import Refiner, SomeSpace
from ridgewise.tuning.search import Search
from ridgewise.tuning.spaces import Space

log = logging.getLogger("ridgewise")

# A softmax step factors a matrix for each class, so more classes than this are fitted by least squares.
_MOST_LINKED_CLASSES = 10
# The prior variance of logits is at most the number of rows over this.
_LOGIT_ROWS = 4.0
# The tuned kernel gets a linear trend if the plain one gives its own this much weight.
_TREND_WEIGHT = 0.3


@dataclass(frozen=True)
class Candidate:
    """A member that is tuned enough to be screened. `complete` does the costly rest, and validates it."""

    choice: Choice
    complete: Callable[[], Choice]


class Roster:
    """Tunes the candidates of one study, from the simplest to the most flexible.

    With a `timeline` they forecast: time enters only through kernels that carry on past its end.
    """

    def __init__(
        self,
        study: Study,
        encoding: Encoding,
        refiner: Refiner,
        objective: str,
        timeline: Timeline | None,
        given: Kernel | None,
    ) -> None:
        self.study = study
        self.encoding = encoding
        self.refiner = refiner
        self.schedule = refiner.schedule
        self.objective = objective
        self.view = View.of(encoding) if given is None else View.whole(encoding)
        self.given = given
        self.timeline = timeline
        self.link = _link_for(study, timeline)
        self._of_time: list[Kernel] = []
        if timeline is not None:
            known, has_calendar = study.plan.training, encoding.columns[timeline.axis].form is not None
            self._of_time = timeline.kernels(
                study.task.X[known, timeline.column], study.task.Y[known, -1], has_calendar
            )

    def candidates(self) -> Iterator[Candidate]:
        """With a `given` kernel there is just that one."""
        if self.given is not None:
            yield self._tuned("given", self.view, self.given)[0]
            return
        study = self.study
        # Beside a link for classes, least squares on a plain kernel adds nothing.
        links = ["identity"] if study.task.is_regression or not self.link else []
        links += [self.link] if self.link else []
        plain = None
        if not self.schedule.tunes_kernel or study.task.is_regression or self.link or self.timeline:
            log.info("Tuning the plain kernel")
            plain = self.plain_space("plain", links[0])
            yield from self._plain_members(plain, links)
        if not len(study.plan.check) and not study.task.interpolates:
            yield self._ready(Choice("mean", Constant(), 1.0, links[0]))
            if self.link and not study.task.is_regression:
                return
        if self.schedule.tunes_kernel and not self.refiner.out_of_time:
            yield from self._tuned_members(plain)

    def _plain_members(self, plain: Plain, links: list[str]) -> Iterator[Candidate]:
        for link in links:
            if link == links[0] or not self.refiner.out_of_time:
                space = (
                    plain if link == links[0] else self._likeliest("plain", plain, link, self._tuning_rows)
                )
                yield from self._with_and_without_trend(link, space)
            if not (self.refiner.out_of_time or self.study.task.interpolates):
                yield self._plain("linear", link, self.plain_space("linear", link))
        if (
            units := shared_units(self.encoding, len(self.study.Y))
        ) is not None and not self.refiner.out_of_time:
            yield self._plain("unscaled", links[0], self.plain_space("unscaled", links[0], units))

    def _with_and_without_trend(self, link: str, space: Plain) -> Iterator[Candidate]:
        if self.timeline is None:
            yield self._plain("plain", link, space)
            return
        space = space if link == "identity" else self._linked("plain", space, link, None)
        for name, own in (("trend", space), ("level", space.without_extra(-len(self._of_time)))):
            yield self._ready(Choice(name, own.kernel, own.alpha, link))

    def _tuned_members(self, plain: Plain | None) -> Iterator[Candidate]:
        view, trend = (self.view, None) if plain is None else self._beside(plain)
        if trend is not None and trend.width == 0:
            return
        candidate, space = self._tuned("tuned", view, trend=trend)
        yield candidate
        if self.link and (self.link != "log" or self.schedule.links_tuned_kernel):
            linked = self._linked("tuned", space, self.link, view)
            yield self._ready(Choice("tuned", view.kernel(linked.kernel), linked.alpha, self.link))
        if self.timeline is None and not self.refiner.out_of_time:
            sample = self.study.task.X[self._tuning_rows[: self.schedule.judge_rows]]
            if (principal := principal_view(self.encoding, sample)) is not None:
                yield self._tuned("components", principal)[0]

    def _ready(self, choice: Choice) -> Candidate:
        choice = self.study.by_output(choice, self._tuning_rows)
        return Candidate(choice, lambda: self.study.validated(choice))

    def _with_final(self, validated: Choice, kernel: Kernel, alpha: float) -> Choice:
        """Only once they are predicted may a small table's held-out rows tune too."""
        return self.study.by_output(
            replace(validated, kernel=kernel, alpha=alpha), np.arange(len(self.study.Y))
        )

    @cached_property
    def _tuning_rows(self) -> np.ndarray:
        plan = self.study.plan
        return np.random.default_rng(0).permutation(plan.training[~np.isin(plan.training, plan.check)])

    def search(self, view: View) -> Search:
        """A search for the tuned kernel in one view."""
        task = replace(self.study.task, X=view.points(self.study.task.X))
        return Search(task, self.study.plan, self.refiner, self.objective, self.schedule)

    def _shape_task(self, link: str) -> TuningTask:
        """Least squares on about the link's scale, where a kernel's shape is cheap to tune."""
        study = self.study
        if link != "log":
            return replace(study.task, Y=study.task.Y[:, 1:]) if link == "logistic" else study.task
        known, weights = study.plan.training, study.task.weights
        # The shift keeps zeros and tiny values from outweighing the large ones that make up the mean.
        logs = np.log(study.Y / study.link_unit(link) + 0.25)
        logs -= weighted_mean(logs[known], weights[known])
        return replace(study.task, Y=logs / np.sqrt(weighted_mean(logs[known] ** 2, weights[known])))

    def plain_space(self, name: str, link: str, units: np.ndarray | None = None) -> Plain:
        """A "linear" kernel or a plain one, tuned for least squares on about the link's scale."""
        encoding, rows = self.encoding, self._tuning_rows[: self.schedule.plain_rows]
        columns = np.flatnonzero(~np.isin(encoding.sources, encoding.sources[encoding.is_code]))
        extras = [SameLevel().on([column]) for column in np.flatnonzero(encoding.is_code).tolist()]
        if self.timeline is not None:
            columns = np.setdiff1d(columns, self.timeline.clocks)
            # The linear member is least squares on a trend and seasons, without departures from them.
            lasting = [each for each in self._of_time if name != "linear" or not isinstance(each, Laplacian)]
            extras += [each.on([self.timeline.column]) for each in lasting]
        if not len(columns):
            # There are only the extras.
            columns, units = np.arange(1), np.zeros(len(encoding.sources))
        start = Plain.of(
            self.study.task.X[rows],
            columns,
            encoding.sources[columns],
            extras,
            linear=name == "linear" or (units is not None and not units.any()),
            units=None if units is None else units[columns],
        )
        return self._likeliest(name, replace(start, interpolates=self.study.task.interpolates), link, rows)

    def _likeliest(self, name: str, start: Plain, link: str, rows: np.ndarray) -> Plain:
        schedule, task = self.schedule, self._shape_task(link)
        rows = rows[: schedule.plain_rows if start.curved else schedule.linear_rows]
        objective = BlockLikelihood(task, rows, schedule.plain_block_rows)
        refined = self.refiner.refine(name, start, objective, schedule.plain_budget)
        return Search(task, self.study.plan, self.refiner, self.objective, schedule).certifiable(
            refined, precise=task.interpolates
        )

    def _plain(self, name: str, link: str, space: Plain) -> Candidate:
        study = self.study
        if link != "identity":
            linked = self._linked(name, space, link, None)
            return self._ready(Choice(name, linked.kernel, linked.alpha, link))
        choice = study.by_output(Choice(name, space.kernel, space.alpha), self._tuning_rows)

        def complete() -> Choice:
            validated = study.validated(choice)
            if not study.small or not len(study.plan.check):
                return validated
            final = self._likeliest(name, space, link, np.arange(len(study.Y)))
            return self._with_final(validated, final.kernel, final.alpha)

        return Candidate(choice, complete)

    def _linked(self, name: str, shape: SomeSpace, link: str, view: View | None) -> SomeSpace:
        """The same shape, with its ridge and overall blocks tuned under the likelihood."""
        study, level, likelihood = self.study, self.schedule.link_level, LIKELIHOODS[link]
        task = study.linked_task(link)
        task = task if view is None else replace(task, X=view.points(task.X))
        # On the link's scale the noise is one over the curvature.
        known = study.plan.training
        typical = likelihood.of_mean(weighted_mean(task.Y[known], task.weights[known]))
        curvature = float(likelihood.curvature(typical[None]).mean())
        start = shape.with_blocks(ridge=shape.blocks["ridge"] + np.log(curvature))
        if link != "log":
            # Few rows cannot show that logits are large, however well a boundary parts them.
            start = start.with_floor(max(start.floor, _LOGIT_ROWS / len(known)))
        scarce = study.plan.inner_rows < level.inner
        folds = study.plan.tuning_folds(
            level.inner, level.scored, self.schedule.scarce_folds if scarce else level.folds
        )
        objective = LinkedHoldOut(task, folds, likelihood)
        return self.refiner.refine(
            f"{name}, {link}", start, objective, self.schedule.link_budget, only=start.overall
        ).space

    def _beside(self, plain: Plain) -> tuple[View, Trend | None]:
        """What the tuned kernel sees, and what it takes over from the plain one to carry on past the data."""
        if self.timeline is None:
            weight, linear = plain.trend
            return self.view, Trend(
                linear
            ) if self.study.task.is_regression and weight > _TREND_WEIGHT else None
        others = np.setdiff1d(self.view.chosen, self.timeline.clocks)
        weights = plain.last_weights(len(self._of_time))
        of_time = Sum(kernels=tuple(self._of_time), weights=weights / weights.sum()).on([len(others)])
        return View(self.view.columns, np.append(others, self.timeline.column)), Trend(of_time, len(others))

    def _tuned(
        self, name: str, view: View, given: Kernel | None = None, trend: Trend | None = None
    ) -> tuple[Candidate, Space]:
        study, search = self.study, self.search(view)
        space = search.coarse(given, trend=trend)
        if not study.small:
            space = search.fine(space)

        def choice_of(space: Space) -> Choice:
            return study.by_output(Choice(name, view.kernel(space.kernel), space.alpha), self._tuning_rows)

        choice = choice_of(space)

        def complete() -> Choice:
            if study.small:
                validated, final = study.validated(choice), search.fine(space)
                return self._with_final(validated, view.kernel(final.kernel), final.alpha)
            finished, held_out = search.finish(space)
            chosen = choice_of(finished)
            if held_out is None or held_out.watched is None or np.ndim(chosen.alpha):
                return study.validated(chosen)
            checked = replace(chosen, check=held_out.predictions)
            return study.calibrated(checked, [held_out.watched] if len(held_out.watched) else [])

        return Candidate(choice, complete), space


def _link_for(study: Study, timeline: Timeline | None) -> str | None:
    """The likelihood that suits the targets of the plan's training rows, beside least squares."""
    task, known = study.task, study.plan.training
    outputs = task.Y.shape[1]
    if not task.is_regression:
        return "logistic" if outputs == 2 else "softmax" if outputs <= _MOST_LINKED_CLASSES else None
    if task.noise is not None or task.interpolates:
        return None
    if outputs > 1 or study.Y.min() < 0 or not study.centre[0] > 0:
        return None
    # The seasons of a rising series may grow with its level.
    rises = timeline is not None and task.X[known, timeline.column] @ task.Y[known, 0] > 0
    return "log" if rises or is_skewed(study.Y[known], task.weights[known])[0] else None
