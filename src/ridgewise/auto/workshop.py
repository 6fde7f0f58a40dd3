"""What the searches for all the members of one study share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ridgewise.auto.study import Choice, Study
from ridgewise.auto.timeline import Timeline
from ridgewise.auto.views import View
from ridgewise.kernels import Kernel
from ridgewise.solvers.likelihoods import LIKELIHOODS
from ridgewise.solvers.problem import weighted_mean
from ridgewise.tables.encoding import Encoding
from ridgewise.tuning.linked import LinkedHoldOut, with_intercept
from ridgewise.tuning.refiner import Refiner, SomeSpace
from ridgewise.tuning.schedule import Schedule
from ridgewise.tuning.search import Search

# The prior variance of logits is at most the number of rows over this.
_LOGIT_ROWS = 4.0


@dataclass(frozen=True)
class Candidate:
    """A member that is tuned enough to be screened.

    `choice` is a sketch: it predicts the check rows from few others. `validated` does the costly rest, and
    predicts the rows that were set aside. Only after that may those rows tune it too, which `finalised` does
    where it pays.
    """

    choice: Choice
    validated: Callable[[], Choice]
    finalised: Callable[[Choice], Choice] = lambda choice: choice


@dataclass(frozen=True)
class Workshop:
    """`given` is the user's kernel, of the encoded columns. With a `timeline` the members forecast."""

    study: Study
    encoding: Encoding
    refiner: Refiner
    objective: str
    timeline: Timeline | None
    given: Kernel | None

    @property
    def schedule(self) -> Schedule:
        """How much work each stage gets."""
        return self.refiner.schedule

    @property
    def has_smooth_member(self) -> bool:
        """Whether the table could be the few runs of a simulator."""
        study, schedule = self.study, self.schedule
        is_narrow = len(self.view.chosen) <= schedule.narrow_features
        is_few = study.small and len(study.Y) <= schedule.smooth_rows
        is_open = schedule.tunes_kernel and self.given is None and self.timeline is None
        return is_narrow and is_few and is_open and study.task.is_regression

    @cached_property
    def view(self) -> View:
        """What the tuned kernel usually sees."""
        return View.of(self.encoding) if self.given is None else View.whole(self.encoding)

    @cached_property
    def tuning_rows(self) -> np.ndarray:
        """Those that neither check nor calibrate, in random order."""
        plan = self.study.plan
        return np.random.default_rng(0).permutation(plan.training[~np.isin(plan.training, plan.check)])

    @cached_property
    def all_rows(self) -> np.ndarray:
        """In random order. They may tune only once those that were set aside are predicted."""
        return np.random.default_rng(0).permutation(len(self.study.Y))

    @cached_property
    def of_time(self) -> list[Kernel]:
        """The kernels of a forecast's time column alone."""
        if self.timeline is None:
            return []
        task, known = self.study.task, self.study.plan.training
        return self.timeline.kernels(self.encoding, task.X[known, self.timeline.column], task.Y[known, -1])

    def search(self, view: View, family: str | None = None) -> Search:
        """A search in one view, and perhaps in one kernel family alone."""
        schedule = self.schedule if family is None else self.schedule.for_family(family)
        task = replace(self.study.task, X=view.points(self.study.task.X))
        return Search(task, self.study.plan, self.refiner, self.objective, schedule)

    def choice(self, name: str, kernel: Kernel, alpha: float, link: str = "identity") -> Choice:
        """With a ridge for each output, where they need their own."""
        return self._completed(Choice(name, kernel, alpha, link), self.tuning_rows)

    def _completed(self, choice: Choice, rows: np.ndarray) -> Choice:
        if choice.link == "identity":
            return self.study.by_output(choice, rows)
        return replace(choice, kernel=with_intercept(choice.kernel, choice.alpha))

    def ready(self, choice: Choice) -> Candidate:
        """A candidate that needs no more tuning."""
        return Candidate(self.sketched(choice), lambda: self.validated(choice))

    def validated(self, choice: Choice) -> Choice:
        """With predictions for all the rows that were set aside."""
        usual = None if choice.link == "identity" else self.schedule.linked_validation_rows
        return self.study.validated(choice, self.schedule.validation_rows or usual)

    def sketched(self, choice: Choice) -> Choice:
        """With predictions for the check rows from few rows."""
        return self.study.sketched(choice, self.schedule.judge_rows)

    def retuned(self, validated: Choice, kernel: Kernel, alpha: float) -> Choice:
        """A choice that keeps its held-out predictions, with hyperparameters from all rows."""
        return self._completed(replace(validated, kernel=kernel, alpha=alpha), self.all_rows)

    def linked(self, name: str, shape: SomeSpace, link: str, view: View) -> SomeSpace:
        """The same shape, with its ridge and overall blocks tuned under the likelihood."""
        plan, schedule, likelihood = self.study.plan, self.schedule, LIKELIHOODS[link]
        task = self.study.linked_task(link)
        task = replace(task, X=view.points(task.X))
        # On the link's scale the noise is one over the curvature.
        typical = likelihood.of_mean(weighted_mean(task.Y[plan.training], task.weights[plan.training]))
        curvature = float(likelihood.curvature(typical[None]).mean())
        start = shape.with_blocks(ridge=shape.blocks["ridge"] + np.log(curvature))
        if link != "log":
            # Few rows cannot show that logits are large, however well a boundary parts them.
            start = start.with_floor(max(start.floor, _LOGIT_ROWS / len(plan.training)))
        level = schedule.link_level
        count = level.scarce_folds if plan.inner_rows < level.inner else level.folds
        objective = LinkedHoldOut(task, plan.tuning_folds(level.inner, level.scored, count), likelihood)
        return self.refiner.refine(
            f"{name}, {link}", start, objective, schedule.link_budget, only=start.overall
        ).space
