"""From the search to a model: exact while that is affordable, and otherwise the best approximation."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ridgewise.engines import Engine
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.estimators.common import log
from ridgewise.estimators.kernel_ridge import KernelRidge
from ridgewise.kernels import Kernel, Laplacian
from ridgewise.tuning.enlargements import ENLARGEMENTS, SECOND_KERNEL
from ridgewise.tuning.local_search import NEIGHBOURS, LocalSearch
from ridgewise.tuning.objectives import LeaveOneOut
from ridgewise.tuning.search import Search
from ridgewise.tuning.spaces import Space

# The density at which the ridge and the scale of a global approximation are fitted.
_GLOBAL_ROWS = 12_000


@dataclass(frozen=True)
class Choice:
    """A model, with its predictions for the plan's check and calibration rows, if it has any."""

    kernel: Kernel
    alpha: float
    check: np.ndarray | None = None
    calibration: np.ndarray | None = None
    approximation: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


def choose_exact(search: Search, kernel: Kernel | None) -> Choice:
    space, plan = search.coarse(kernel), search.plan
    if not search.small:
        space, held_out = search.finish(search.fine(space))
        if held_out is None:
            return Choice(space.kernel, space.alpha)
        return Choice(space.kernel, space.alpha, held_out.predictions, held_out.watched)
    if not search.can_check:
        space = search.fine(space)
        return Choice(space.kernel, space.alpha)
    # Few rows: predict each from all the others, and only then let the rows set aside tune too.
    left_out = LeaveOneOut(search.task, np.arange(len(search.task.Y))).predict(space.kernel, space.alpha)
    space = search.fine(space)
    return Choice(space.kernel, space.alpha, left_out[plan.check], left_out[plan.calibration])


def remembering(engine: Engine, choice: Choice, X: np.ndarray) -> Choice:
    """Predict a row that recurs as it was seen, by turning most of the ridge into a kernel.

    Its range is far below the spacing of the rows, so an unseen point cannot tell it from the ridge.
    """
    if choice.alpha < 1e-3:
        return choice
    sample = X[:: len(X) // 200 + 1]
    with engine:
        gaps = np.linalg.norm(X[NeighbourSearch(X).nearest(engine, sample, 2)[:, 1]] - sample, axis=1)
    reach = float(np.clip(np.quantile(gaps[gaps > 0], 0.05) / 5, 1e-12, 0.03)) if gaps.any() else 1e-12
    nugget = 0.75 * choice.alpha * Laplacian(length_scale=reach)
    return replace(choice, kernel=choice.kernel + nugget, alpha=choice.alpha / 4)


class Approximations:
    """Compares approximations on the check rows. `make` builds a `KernelRidge` with the user's options."""

    def __init__(self, search: Search, make: Callable[..., KernelRidge], exact_rows: int) -> None:
        self.search, self.make, self.exact_rows = search, make, exact_rows

    def _validated(self, choice: Choice, rows: int | None = None) -> Choice:
        task, check, calibration, options = self.search.task, [], [], choice.options
        for fold in self.search.plan.check_folds(rows, watch=True):
            inner = np.sort(fold.inner)
            model = self.make(choice.alpha, kernel=choice.kernel, tol=0.05, **options)
            model.fit(task.X[inner], task.Y[inner], task.weights[inner])
            predictions = model.predict(task.X[np.concatenate([fold.validation, fold.watched])])
            check.append(predictions[: len(fold.validation)])
            calibration.append(predictions[len(fold.validation) :])
            if choice.approximation == "nystrom":
                options = options | {"rank": len(model.X_fit_)}
        if not check:
            return choice
        return replace(choice, check=np.vstack(check), calibration=np.vstack(calibration), options=options)

    def _loss(self, choice: Choice) -> float:
        if choice.check is None:
            return np.inf
        return self.search.task.score(choice.check, self.search.plan.check).value

    def _local(self, space: Space) -> Choice:
        kernel, alpha = LocalSearch(self.search).run(space)
        options = {"approximation": "local", "n_neighbors": NEIGHBOURS}
        return self._validated(Choice(kernel, alpha, approximation="local", options=options))

    def _global(self, space: Space) -> Space:
        return self.search.finish(self.search.fine(space), min(_GLOBAL_ROWS, self.exact_rows))[0]

    def _nystrom(self, space: Space) -> Choice:
        log.info("Trying a Nyström model")
        options = {"approximation": "nystrom"}
        return self._validated(Choice(space.kernel, space.alpha, approximation="nystrom", options=options))

    def _hope(self, space: Space) -> float:
        """An optimistic loss for an exact model of all the affordable rows, from its learning curve."""
        few, more = (self.search.verdict(space, rows).loss for rows in (1000, 3000))
        return more - max(few - more, 0.0) * np.log(max(self.exact_rows / 3000, 1)) / np.log(3)

    def choose(self, kernel: Kernel | None, wanted: str) -> Choice:
        search = self.search
        # A local model has no use for a second kernel at another range, and pays for it in every search.
        enlargements = [each for each in ENLARGEMENTS if each is not SECOND_KERNEL or wanted == "nystrom"]
        space = search.coarse(kernel, enlargements)
        has_metric = search.task.engine.operator(space.kernel, search.task.X[:1]).metric() is not None
        if wanted == "local":
            return self._local(space)
        if wanted == "nystrom" or not search.can_check:
            return self._nystrom(self._global(space))
        candidates, hope = [self._local(space)] if has_metric else [], self._hope(space)
        if not candidates or (hope < self._loss(candidates[0]) and not search.refine.out_of_time):
            space = self._global(space)
            candidates.append(self._nystrom(space))
            # Without this candidate, a table could get worse by growing past the exact solver's limit.
            if self._hope(space) < min(map(self._loss, candidates)) and not search.refine.out_of_time:
                log.info("Trying an exact model of %s rows", f"{self.exact_rows:,}")
                subset = Choice(space.kernel, space.alpha, approximation="subset")
                candidates.append(self._validated(subset, self.exact_rows))
        return min(candidates, key=self._loss)
