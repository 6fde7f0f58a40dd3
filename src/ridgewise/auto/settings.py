"""What an Auto estimator asks of the pipeline."""

from dataclasses import dataclass
from typing import Any

from ridgewise.kernels import Kernel
from ridgewise.models.solving import Recipe
from ridgewise.solvers.exact import Method
from ridgewise.tuning.schedule import SCHEDULES, Schedule


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The parameters that shape the model, named as on the estimators. The engine holds the others."""

    classifies: bool
    kernel: Kernel | None
    cv: Any
    objective: str
    tol: float
    approximation: str | None
    max_time: float | None
    seed: int
    effort: str = "medium"
    target_range: Any = None
    class_weight: Any = None
    # The std of the noise in y's units: one number, or one for each row.
    noise: Any = None

    @property
    def schedule(self) -> Schedule:
        """How much work the `effort` buys."""
        return SCHEDULES[self.effort]

    def recipe(self, kernel: Kernel | None, alpha: Any, **options: Any) -> Recipe:
        """A model of centred targets, at the accuracy and seed that were asked for."""
        usual: dict[str, Any] = {"center_y": True, "tol": self.tol, "method": Method(seed=self.seed)}
        return Recipe(kernel=kernel, alpha=alpha, **usual | options)
