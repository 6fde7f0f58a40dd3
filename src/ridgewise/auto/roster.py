"""Which members a table gets."""

import logging
from collections.abc import Iterator

import numpy as np

from ridgewise.auto.plain_members import Shape, plain_members
from ridgewise.auto.ranges import is_skewed
from ridgewise.auto.study import Choice
from ridgewise.auto.tuned_members import searched, smooth_member, tuned_members
from ridgewise.auto.workshop import Candidate, Workshop
from ridgewise.kernels import Constant
from ridgewise.tuning.search import Lead

log = logging.getLogger("ridgewise")

# A softmax step factors a matrix for each class, so more classes than this are fitted by least squares.
_MOST_LINKED_CLASSES = 10
# So are tables whose matrices have more entries than this: softmax takes many times as long as least squares.
_MOST_SOFTMAX_ENTRIES = 1.2e9


def candidates_of(workshop: Workshop) -> Iterator[Candidate]:
    """From the simplest to the most flexible. With a kernel from the user there is just that one."""
    if workshop.given is not None:
        yield searched(workshop, "given", workshop.view)[0]
        return
    task, schedule, link = workshop.study.task, workshop.schedule, _link_for(workshop)
    # Beside a link for classes, least squares on a plain kernel adds nothing.
    links = ["identity"] if task.is_regression or not link else []
    links += [link] if link else []
    plain = lead = None
    if task.is_regression or link or workshop.timeline or not schedule.tunes_kernel:
        log.info("Tuning the plain kernel")
        plain = Shape.of(workshop, "plain", links[0])
        simple = list(plain_members(workshop, plain, links))
        yield from simple
        lead = _lead(workshop, plain, [candidate.choice for candidate in simple])
    is_tiny = not len(workshop.study.plan.check)
    if is_tiny and not task.interpolates:
        yield workshop.ready(Choice("mean", Constant(), 1.0, links[0]))
    # A few labels say too little to search on.
    searches = schedule.tunes_kernel and not (is_tiny and link and not task.is_regression)
    if plain is None or (searches and not workshop.refiner.out_of_time):
        yield from tuned_members(workshop, plain, link, lead)
    if workshop.has_smooth_member and not workshop.refiner.out_of_time:
        yield smooth_member(workshop)


def _lead(workshop: Workshop, plain: Shape, sketches: list[Choice]) -> Lead:
    def best(is_linear: bool) -> float:
        own = [each for each in sketches if each.check is not None and (each.name == "linear") == is_linear]
        return min(map(workshop.study.check_loss, own), default=np.inf if is_linear else 0.0)

    return Lead(plain.space.axes_of(workshop.view.columns), best(is_linear=True), best(is_linear=False))


def _link_for(workshop: Workshop) -> str | None:
    """The likelihood that suits the targets of the plan's training rows, beside least squares."""
    study, timeline = workshop.study, workshop.timeline
    task, known, outputs = study.task, study.plan.training, study.Y.shape[1]
    if not task.is_regression:
        if outputs == 2:
            return "logistic"
        is_affordable = (
            outputs * len(study.Y) ** 2 <= _MOST_SOFTMAX_ENTRIES * workshop.schedule.patience_for_exact
        )
        return "softmax" if outputs <= _MOST_LINKED_CLASSES and is_affordable else None
    if (
        task.noise is not None
        or task.interpolates
        or outputs > 1
        or study.Y.min() < 0
        or not study.centre[0] > 0
    ):
        return None
    # The seasons of a rising series may grow with its level.
    rises = timeline is not None and task.X[known, timeline.column] @ task.Y[known, 0] > 0
    return "log" if rises or is_skewed(study.Y[known], task.weights[known])[0] else None
