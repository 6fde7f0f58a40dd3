"""Regression that tunes itself."""

from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions

from ridgewise.auto.answers import Answers
from ridgewise.auto.period import Period
from ridgewise.auto.ranges import check_range
from ridgewise.distributed import is_lazy
from ridgewise.estimators import process
from ridgewise.estimators.audit import Audit, bracket
from ridgewise.estimators.auto import AutoEstimator
from ridgewise.kernels import Kernel


class AutoKernelRidge(MultiOutputMixin, RegressorMixin, AutoEstimator):
    """A committee of kernel ridge models that encodes a table, tunes itself, and solves on all rows.

    Parameters
    ----------
    effort : "low" is the plain members alone; "high" spends about ten times the default.
    kernel : a kernel of X's columns, in their units, to be the only member. Its numbers are tuned.
    target_range : (low, high) with None for an open end, or None. "auto" may set a floor at zero.
    noise : the std of the noise in y's units, if it is known. 0 interpolates.
    cv : a scikit-learn splitter, a number of folds, or (training, validation) index pairs.
    objective : the tuned kernel's: "holdout", "kfold", "loo" or "marginal_likelihood"; "auto" picks by size.
    tol : predictions of an exact committee are certified within `tol * std(y)` of exactly solved members.
    approximation : "auto" is exact while affordable; None is always exact; or "nystrom" or "local".
    max_time : seconds after which tuning stops with its best members so far. The final solve follows.
    max_memory, n_jobs, device, random_state, verbose : as for `KernelRidge`.

    Attributes
    ----------
    members_ : each member's `name`, `weight`, `kernel` (of `preprocessor_`'s output), `alpha` and `link`.
    kernel_, alpha_, model_, solver_, n_iter_ : those of the heaviest. `kernel_` can be passed as `kernel`.
    approximation_ : None, "nystrom", "local", or "subset" for an exact model of some of the rows.
    certificate_ : for each output, a bound on every prediction's distance from exact.
    feature_importances_ : each input column's share of the rise in held-out error when it is shuffled.
    held_out_ : predictions and errors on rows that were set aside, or None for a tiny table.
    time_axis_ : the name of the column along which later rows are forecast, or None.
    suspect_rows_ : the positions of rows whose targets look like gross errors, and got little weight.
    tuning_history_ : one dict per evaluation: its stage, rows, loss, alpha, and whether it was kept.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> AutoKernelRidge().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(2)
    array([0.84])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = AutoEstimator._parameter_constraints | {
        "target_range": [StrOptions({"auto"}), "array-like", None],
        "noise": [Interval(Real, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        *,
        effort: str = "medium",
        kernel: Kernel | None = None,
        target_range: Any = "auto",
        noise: float | None = None,
        cv: Any = None,
        objective: str = "auto",
        tol: float = 1e-3,
        approximation: str | None = "auto",
        max_time: float | None = None,
        max_memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.effort = effort
        self.kernel = kernel
        self.target_range = target_range
        self.noise = noise
        self.cv = cv
        self.objective = objective
        self.tol = tol
        self.approximation = approximation
        self.max_time = max_time
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, noise: Any = None) -> Self:
        """Encode, tune, solve and calibrate.

        Parameters
        ----------
        X : an array, a sparse matrix, or a pandas, polars, Arrow or Dask table of n rows.
        y : (n,) or (n, outputs).
        sample_weight : (n,). A weight of two means the same as a repeat of the row.
        groups : (n,). Rows with the same entry are held out together.
        noise : (n,): each row's std of the noise, in place of the parameter of that name.
        """
        self._validate_params()
        check_range(self.target_range)
        if np.ndim(noise) and is_lazy(X):
            raise ValueError(
                "With a Dask table, give one noise as a parameter, and sample_weight for the rest."
            )
        stated = self.noise if noise is None else noise
        return self._fit(X, y, sample_weight, groups, target_range=self.target_range, noise=stated)

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """Predictions of the mean, shaped like y.

        With `return_std` also the posterior std of the noise-free function, or with `return_cov` its
        covariance: (n, n), or (n, n, outputs). Both are those of the mixture of the members' processes.
        """
        process.require_one_spread(return_std, return_cov)
        if return_cov:
            process.require_in_memory(X, "return_cov")
            return self._answer(X, self._with_covariance)
        if is_lazy(X):
            return self._lazily("predict", X, return_std=return_std)
        if not return_std:
            return self._shaped(self._answer(X, Answers.predictions))
        return tuple(map(self._shaped, self._answer(X, Answers.moments)))

    def _with_covariance(self, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        rows = len(answers.is_later)
        process.require_room(answers.periods[0][1].engine, rows, 3 * len(self.certificate_))
        covariance = answers.covariance().reshape(rows, rows, *self.fit_.output_shape)
        return self._shaped(answers.predictions()), covariance

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Joint draws of the noise-free function: (n, n_samples), or (n, outputs, n_samples)."""
        process.require_in_memory(X, "sample_y")
        rng = process.sampler(n_samples, random_state)
        draw = partial(process.mixture_samples, quantiles=rng.uniform(size=n_samples), rng=rng)
        return self._answer(X, lambda answers: answers.joined(draw)).reshape(
            -1, *self.fit_.output_shape, n_samples
        )

    def predict_gradient(self, X: Any, return_std: bool = False) -> Any:
        """The slopes of `predict` in the user's units: (n, input columns), with a last axis for outputs.

        A column that is no number has NaN. With `return_std`, also the slopes of the std.
        """
        process.require_in_memory(X, "predict_gradient")

        def slopes(answers: Answers) -> list[np.ndarray]:
            each = [
                answers.joined(partial(Period.slopes, of_std=of_std))
                for of_std in (False, True)[: 1 + return_std]
            ]
            return [own.reshape(*own.shape[:2], *self.fit_.output_shape) for own in each]

        return tuple(self._answer(X, slopes)) if return_std else self._answer(X, slopes)[0]

    def error_bound(self, X: Any) -> np.ndarray:
        """An upper bound on each prediction's distance from exact KRR; inf for an approximation."""
        if is_lazy(X):
            return self._lazily("error_bound", X)
        return self._shaped(self._answer(X, Answers.error_bounds))

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Where a new observation falls with probability `level`: (n, 2), or (n, outputs, 2).

        It is infinite if too few rows were set aside to vouch for that level.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
        if is_lazy(X):
            return self._lazily("predict_interval", X, level=level)
        ends = self._answer(X, lambda answers: answers.interval(level))
        return np.stack([self._shaped(end) for end in ends], axis=-1)

    def audit(self, X: Any, y: Any, X_test: Any, sample_weight: Any = None, groups: Any = None) -> Audit:
        """Bracket the distance from this model's predictions to exact KRR on its training rows X, y."""
        exact, bound = self._exact(X, y, X_test, sample_weight, groups)
        return bracket(self.predict(X_test), self._shaped(exact), self._shaped(bound))

    def _shaped(self, by_output: np.ndarray) -> np.ndarray:
        return self.fit_.targets.shaped(by_output)
