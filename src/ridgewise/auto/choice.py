"""From the search to a model: exact while that is affordable, and otherwise the best approximation."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ridgewise.auto.settings import Settings
from ridgewise.engines import Engine
from ridgewise.kernels import Kernel
from ridgewise.models.solving import solve
from ridgewise.tuning.enlargements import ENLARGEMENTS, SECOND_KERNEL
from ridgewise.tuning.local_search import LocalSearch
from ridgewise.tuning.objectives import HoldOut, LeaveOneOut
from ridgewise.tuning.search import Search
from ridgewise.tuning.spaces import Space
from ridgewise.tuning.splits import Fold

log = logging.getLogger("ridgewise")

# An iterative solve needs about this much for each row to precondition well.
_BYTES_PER_EXACT_ROW = 4000
_FEWEST_EXACT_ROWS = 5000
# Approximations are compared at a looser tolerance than the final one is solved to.
_TRIAL_TOL = 0.05
# An exact model's learning curve is drawn through its losses at these numbers of rows.
_FEW_ROWS, _MORE_ROWS = 1000, 3000


@dataclass(frozen=True)
class Choice:
    """A model, with its predictions for the plan's check and calibration rows, if it has any."""

    kernel: Kernel
    alpha: float
    check: np.ndarray | None = None
    calibration: np.ndarray | None = None
    approximation: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


def exact_rows(engine: Engine) -> int:
    """The most rows that are solved exactly unless the user insists."""
    return int(min(engine.exact_rows, max(engine.max_memory / _BYTES_PER_EXACT_ROW, _FEWEST_EXACT_ROWS)))


def choose(search: Search, settings: Settings, candidates: tuple[str | None, ...]) -> Choice:
    """Tune, and pick the best of the `candidates`: None for exact, or some of the approximations."""
    chooser = _Chooser(search, settings)
    choice = chooser.exact() if candidates == (None,) else chooser.approximation(candidates)
    return chooser.calibrated(choice)


class _Chooser:
    def __init__(self, search: Search, settings: Settings) -> None:
        self.search = search
        self.settings = settings
        self.task = search.task
        self.plan = search.plan
        self.exact_rows = exact_rows(search.task.engine)

    def exact(self) -> Choice:
        search, plan = self.search, self.plan
        space = search.coarse(self.settings.kernel)
        if not search.small:
            space, held_out = search.finish(search.fine(space))
            if held_out is None:
                return Choice(space.kernel, space.alpha)
            return Choice(space.kernel, space.alpha, held_out.predictions, held_out.watched)
        if not search.can_check:
            space = search.fine(space)
            return Choice(space.kernel, space.alpha)
        # Few rows: predict each from all the others, and only then let the rows set aside tune too.
        left_out = LeaveOneOut(self.task, np.arange(len(self.task.Y))).predict(space.kernel, space.alpha)
        space = search.fine(space)
        return Choice(space.kernel, space.alpha, left_out[plan.check], left_out[plan.calibration])

    def approximation(self, allowed: tuple[str | None, ...]) -> Choice:
        search = self.search
        # A local model has no use for a second kernel at another range, and pays for it in every search.
        enlargements = [each for each in ENLARGEMENTS if each is not SECOND_KERNEL or "local" not in allowed]
        space = search.coarse(self.settings.kernel, enlargements)
        if allowed == ("local",):
            return self._local(space)
        if allowed == ("nystrom",) or not search.can_check:
            return self._nystrom(self._global(space))
        has_metric = self.task.engine.operator(space.kernel, self.task.X[:1]).metric() is not None
        candidates = [self._local(space)] if has_metric else []
        if not candidates or self._could_beat(space, candidates):
            space = self._global(space)
            candidates.append(self._nystrom(space))
            # Without this candidate, a table could get worse by growing past the exact solver's limit.
            if "subset" in allowed and self._could_beat(space, candidates):
                log.info("Trying an exact model of %s rows", f"{self.exact_rows:,}")
                candidates.append(self._validated(Choice(space.kernel, space.alpha, approximation="subset")))
        return min(candidates, key=self._loss)

    def calibrated(self, choice: Choice) -> Choice:
        """With predictions for the calibration rows, if tuning did not leave them behind."""
        plan = self.plan
        if not len(plan.calibration):
            return replace(choice, calibration=None)
        if choice.calibration is not None and len(choice.calibration):
            return choice
        fold = Fold(plan.training[: self._most_rows(choice)], plan.calibration)
        if choice.approximation is None:
            predictions = HoldOut(self.task, [fold]).predict(choice.kernel, choice.alpha)
        else:
            predictions, _ = self._predict(choice, fold)
        return replace(choice, calibration=predictions)

    def _most_rows(self, choice: Choice) -> int | None:
        return self.exact_rows if choice.approximation == "subset" else None

    def _predict(self, choice: Choice, fold: Fold) -> tuple[np.ndarray, Choice]:
        """Predictions for the validation and watched rows, and the choice with the rank that it took."""
        task, inner = self.task, np.sort(fold.inner)
        recipe = self.settings.recipe(
            choice.kernel, choice.alpha, center_y=False, tol=_TRIAL_TOL, **choice.options
        )
        model = solve(task.engine, recipe, task.X[inner], task.Y[inner], task.weights[inner]).model
        if choice.approximation == "nystrom":
            choice = replace(choice, options=choice.options | {"rank": len(model.points)})
        return model.predict(task.engine, task.X[np.concatenate([fold.validation, fold.watched])]), choice

    def _validated(self, choice: Choice) -> Choice:
        check, calibration = [], []
        for fold in self.plan.check_folds(self._most_rows(choice), watch=True):
            predictions, choice = self._predict(choice, fold)
            check.append(predictions[: len(fold.validation)])
            calibration.append(predictions[len(fold.validation) :])
        return (
            replace(choice, check=np.vstack(check), calibration=np.vstack(calibration)) if check else choice
        )

    def _loss(self, choice: Choice) -> float:
        return np.inf if choice.check is None else self.task.score(choice.check, self.plan.check).value

    def _local(self, space: Space) -> Choice:
        kernel, alpha = LocalSearch(self.search).run(space)
        options = {"approximation": "local", "n_neighbors": self.search.schedule.neighbours}
        return self._validated(Choice(kernel, alpha, approximation="local", options=options))

    def _global(self, space: Space) -> Space:
        rows = min(self.search.schedule.global_rows, self.exact_rows)
        return self.search.finish(self.search.fine(space), rows)[0]

    def _nystrom(self, space: Space) -> Choice:
        log.info("Trying a Nyström model")
        options = {"approximation": "nystrom"}
        return self._validated(Choice(space.kernel, space.alpha, approximation="nystrom", options=options))

    def _could_beat(self, space: Space, candidates: list[Choice]) -> bool:
        """Whether an exact model of all the affordable rows might, if its learning curve did not flatten."""
        if self.search.refiner.out_of_time:
            return False
        few, more = (self.search.verdict(space, rows).loss for rows in (_FEW_ROWS, _MORE_ROWS))
        steps = np.log(max(self.exact_rows / _MORE_ROWS, 1)) / np.log(_MORE_ROWS / _FEW_ROWS)
        return more - max(few - more, 0.0) * steps < min(map(self._loss, candidates))
