"""A weighted mean of kernel models."""

from dataclasses import dataclass, field

import numpy as np

from ridgewise.engines import Engine
from ridgewise.kernels import Kernel
from ridgewise.models.base import Model, RowModel
from ridgewise.models.linked import LinkedModel
from ridgewise.models.responses import Response


@dataclass(frozen=True, eq=False, kw_only=True)
class Member:
    """One model of a committee: its `name`, `weight`, `kernel`, `alpha` and `link` describe it.

    A regressor's member has the std of its Gaussian-process prior as `amplitude`, by output.
    """

    name: str
    weight: float
    model: Model = field(repr=False)
    response: Response = field(repr=False)
    amplitude: np.ndarray | None = field(repr=False)

    @property
    def kernel(self) -> Kernel:
        """Of the encoded columns."""
        kernel = self.model.hyperparameters[0]
        assert kernel is not None
        return kernel

    @property
    def alpha(self) -> float | np.ndarray:
        """The ridge: one number, or one for each output if they differ."""
        alpha = self.model.hyperparameters[1]
        return float(alpha[0]) if (alpha == alpha[0]).all() else alpha

    @property
    def link(self) -> str:
        """One of "identity", "log", "logistic" and "softmax"."""
        return self.model.link if isinstance(self.model, LinkedModel) else "identity"

    @property
    def certificate(self) -> np.ndarray:
        """On the committee's scale."""
        return self.response.bound(self.model.certificate)

    @property
    def targets(self) -> np.ndarray:
        """Those of a model that holds its rows: as the user gave them, or an indicator for each class."""
        assert isinstance(self.model, RowModel)
        Y = self.model.problem.Y
        if self.link == "identity":
            return Y + self.model.offset
        return np.hstack([1 - Y, Y]) if self.link == "logistic" else Y

    def predict(self, engine: Engine, X: np.ndarray) -> np.ndarray:
        """On the committee's scale."""
        return self.response(self.model.predict(engine, X))

    def error_bound(self, engine: Engine, X: np.ndarray) -> np.ndarray:
        """A bound on each prediction's distance from that of the exactly solved model."""
        scores = self.model.predict(engine, X) if self.link == "log" else None
        return self.response.bound(self.model.error_bound(engine, X), scores)

    def moments(self, engine: Engine, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The prediction and its posterior std, to first order in the link."""
        scores = self.model.predict(engine, X)
        std = np.sqrt(self.model.variance(engine, X)) * self.amplitude
        return self.response(scores), std * self.response.slope(scores)


@dataclass(frozen=True, eq=False)
class Committee:
    """The heaviest member comes first, and the weights add up to one. Results are (rows, outputs)."""

    members: list[Member]

    @property
    def heaviest(self) -> Member:
        """The member that counts most."""
        return self.members[0]

    @property
    def weights(self) -> np.ndarray:
        """By member."""
        return np.array([member.weight for member in self.members])

    def mean(self, by_member: list[np.ndarray]) -> np.ndarray:
        """The weighted mean of an array for each member. It is exact where they agree."""
        first = by_member[0]
        return sum(
            (w * (each - first) for w, each in zip(self.weights[1:], by_member[1:], strict=True)), first
        )

    def predict(self, engine: Engine, X: np.ndarray) -> np.ndarray:
        """In y's units, or as a logit for each class."""
        return self.mean([member.predict(engine, X) for member in self.members])

    def predict_with_disagreement(self, engine: Engine, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predictions, and the weighted std of the members' about them."""
        each = [member.predict(engine, X) for member in self.members]
        mean = self.mean(each)
        return mean, weighted_std(np.array(each) - mean, self.weights)

    @property
    def certificate(self) -> np.ndarray:
        """For each output, a bound on predictions' distance from those of exactly solved members."""
        return np.tensordot(self.weights, [member.certificate for member in self.members], 1)

    def error_bound(self, engine: Engine, X: np.ndarray) -> np.ndarray:
        """The same, prediction by prediction."""
        return np.tensordot(self.weights, [member.error_bound(engine, X) for member in self.members], 1)

    def moments(self, engine: Engine, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the std of the mixture of the members' posteriors."""
        means, stds = zip(*(member.moments(engine, X) for member in self.members), strict=True)
        mean = self.mean(list(means))
        return mean, weighted_std(np.hypot(stds, np.array(means) - mean), self.weights)


def weighted_std(deviations: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the first axis of (members, rows, outputs), with no square that could overflow."""
    return np.hypot.reduce(deviations * np.sqrt(weights)[:, None, None])
