"""The members whose kernels have few hyperparameters: plain, spikes, linear and unscaled."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ridgewise.auto.spikes import spike_kernels
from ridgewise.auto.study import Choice
from ridgewise.auto.views import View, shared_units
from ridgewise.auto.workshop import Candidate, Workshop
from ridgewise.kernels import Laplacian, SameLevel
from ridgewise.solvers.problem import weighted_mean
from ridgewise.tuning.blocks import BlockLikelihood, with_levels_together
from ridgewise.tuning.objectives import TuningTask
from ridgewise.tuning.plain import Plain

# Added to targets over their mean before the log, so that tiny ones do not outweigh those that make the mean.
_LOG_SHIFT = 0.25


class Shape:
    """A plain space, tuned by least squares on about a link's scale, where that is cheap."""

    def __init__(self, workshop: Workshop, name: str, link: str, start: Plain) -> None:
        self.workshop = workshop
        self.name = name
        self.link = link
        self.space = self._likeliest(start, workshop.tuning_rows)
        self.on_all_rows: Callable[[], Plain] = cache(lambda: self._likeliest(self.space, workshop.all_rows))

    @classmethod
    def of(cls, workshop: Workshop, name: str, link: str, units: np.ndarray | None = None) -> "Shape":
        """From the usual start. The name "linear" leaves out what is curved."""
        encoding, timeline = workshop.encoding, workshop.timeline
        # A category of many levels has an intercept for each, in place of its mean targets.
        columns = np.flatnonzero(~np.isin(encoding.sources, encoding.sources[encoding.is_code]))
        extras = [SameLevel().on([column]) for column in np.flatnonzero(encoding.is_code).tolist()]
        sample = workshop.study.task.X[workshop.tuning_rows[: workshop.schedule.plain_rows]]
        if timeline is not None:
            columns = np.setdiff1d(columns, timeline.clocks)
            if name != "linear":
                extras += timeline.drifting(sample, columns, extras)
            lasting = [
                each for each in workshop.of_time if name != "linear" or not isinstance(each, Laplacian)
            ]
            extras += [each.on([timeline.column]) for each in lasting]
        has_columns = len(columns) > 0
        if not has_columns:
            columns, units = np.arange(1), np.zeros(1)
        start = Plain.of(
            sample,
            columns,
            encoding.sources[columns],
            extras,
            linear=name == "linear" or not has_columns,
            units=None if units is None else units[columns],
        )
        start = replace(start, interpolates=workshop.study.task.interpolates, is_loose=name == "unscaled")
        return cls(workshop, name, link, start)

    def _task(self) -> TuningTask:
        study = self.workshop.study
        if self.link != "log":
            return replace(study.task, Y=study.task.Y[:, 1:]) if self.link == "logistic" else study.task
        known, weights = study.plan.training, study.task.weights
        logs = np.log(study.Y / study.link_unit("log") + _LOG_SHIFT)
        logs -= weighted_mean(logs[known], weights[known])
        return replace(study.task, Y=logs / np.sqrt(weighted_mean(logs[known] ** 2, weights[known]) + 1e-300))

    def _likeliest(self, start: Plain, rows: np.ndarray) -> Plain:
        workshop, schedule = self.workshop, self.workshop.schedule
        most = schedule.plain_rows if start.curved else schedule.linear_rows
        levels = workshop.study.task.X[:, workshop.encoding.is_code]
        rows = with_levels_together(rows, levels, most, schedule.plain_block_rows)
        budget = schedule.plain_budget if start.is_fresh else schedule.plain_again_budget
        task = self._task()
        quick, X = start.with_warp_applied(task.X[rows])
        task = replace(task, X=X, Y=task.Y[rows], weights=task.weights[rows])
        objective = BlockLikelihood(task, np.arange(len(rows)), schedule.plain_block_rows)
        refined = workshop.refiner.refine(self.name, quick, objective, budget)
        refined = replace(refined, space=start.with_blocks(**refined.space.blocks))
        search = workshop.search(View.whole(workshop.encoding))
        return search.certifiable(refined, precise=start.interpolates)

    def candidates(self) -> Iterator[Candidate]:
        """One, or for a forecast one that carries the trend on and one that stays level."""
        workshop, space = self.workshop, self.space
        if self.link != "identity":
            space = workshop.linked(self.name, space, self.link, View.whole(workshop.encoding))
        if workshop.timeline is None or self.name != "plain":
            yield self._candidate(self.name, space, lambda own: own)
        else:
            yield self._candidate("trend", space, lambda own: own)
            yield self._candidate("level", space, lambda own: own.without_extra(-len(workshop.of_time)))

    def _candidate(self, name: str, space: Plain, variant: Callable[[Plain], Plain]) -> Candidate:
        workshop, study = self.workshop, self.workshop.study
        choice = workshop.choice(name, variant(space).kernel, space.alpha, self.link)
        # The rows that were set aside matter if there are few others, or if they are the latest.
        if workshop.timeline is None and not (study.small and len(study.plan.check)):
            return workshop.ready(choice)

        def finalised(validated: Choice) -> Choice:
            again = self.on_all_rows()
            moved = {
                key: block + again.blocks[key] - self.space.blocks[key] for key, block in space.blocks.items()
            }
            final = variant(space.with_blocks(**moved))
            return workshop.retuned(validated, final.kernel, final.alpha)

        return replace(workshop.ready(choice), finalised=finalised)


def plain_members(workshop: Workshop, plain: Shape, links: list[str]) -> Iterator[Candidate]:
    """For each link, the first of which is that of `plain`. Past the deadline there is only that one."""
    first = list(plain.candidates())
    yield from first
    refiner, study = workshop.refiner, workshop.study
    if (
        workshop.timeline is None
        and not refiner.out_of_time
        and (spikes := spike_kernels(workshop, first[0].choice))
    ):
        yield from Shape(workshop, "spikes", plain.link, plain.space.with_extras(spikes)).candidates()
    for link in links:
        if link != plain.link and not refiner.out_of_time:
            yield from Shape(workshop, "plain", link, plain.space).candidates()
        if not (refiner.out_of_time or study.task.interpolates):
            yield from Shape.of(workshop, "linear", link).candidates()
    units = shared_units(workshop.encoding, len(study.Y))
    if units is not None and not refiner.out_of_time:
        yield from Shape.of(workshop, "unscaled", plain.link, units).candidates()
