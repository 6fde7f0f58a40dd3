"""Search spaces: from named blocks of unconstrained variables to a kernel and a ridge."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ridgewise.kernels import Gaussian, Kernel, Laplacian, Matern, Sum, Warped
from ridgewise.kernels.base import Parameters
from ridgewise.tuning.hypergradients import ALPHA
from ridgewise.tuning.warps import Knots

# From smooth to rough.
FAMILIES: dict[str, Kernel] = {
    "Gaussian": Gaussian(),
    "Matern 5/2": Matern(nu=2.5),
    "Matern 3/2": Matern(nu=1.5),
    "Matern 1/2": Matern(nu=0.5),
    "Laplacian": Laplacian(),
}


class Prior(NamedTuple):
    """The std of a block's Gaussian prior about zero, and the size of a typical step in it."""

    std: float
    step: float


@dataclass(frozen=True, kw_only=True)
class Space(ABC):
    """A point of a search. The ridge stays above `floor`."""

    blocks: dict[str, np.ndarray]
    floor: float = 1e-10

    def with_blocks(self, **blocks: Any) -> Self:
        return replace(
            self, blocks=self.blocks | {name: np.asarray(each, float) for name, each in blocks.items()}
        )

    def without(self, *names: str) -> Self:
        return replace(self, blocks={name: block for name, block in self.blocks.items() if name not in names})

    def with_floor(self, floor: float) -> Self:
        above = max(self.alpha - floor, floor / 3)
        return replace(self, floor=floor).with_blocks(ridge=np.log(above / 0.03))

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks.values())

    @property
    def alpha(self) -> float:
        return self.floor + 0.03 * float(np.exp(self.blocks["ridge"]))

    def prior(self, name: str) -> Prior:
        return _PRIORS.get(name, Prior(3.0, 1.0))

    @property
    @abstractmethod
    def kernel(self) -> Kernel: ...

    def pullback(self, gradient: Parameters) -> dict[str, Any]:
        """A gradient in the kernel's parameters and the ridge, as one in the blocks."""
        return {"ridge": np.sum(gradient[ALPHA]) * (self.alpha - self.floor)}


_PRIORS = {
    "ridge": Prior(6.0, 3.0),
    "scale": Prior(2.0, 0.8),
    "axes": Prior(1.5, 1.0),
    "mix": Prior(0.3, 0.5),
    "ranks": Prior(0.5, 0.7),
    "bends": Prior(0.4, 2.0),
    "second_weight": Prior(4.0, 3.0),
    "second_scale": Prior(2.0, 1.0),
    "second_axes": Prior(1.5, 1.5),
}


@dataclass(frozen=True, kw_only=True)
class Tabular(Space):
    """A warp of each column, then a kernel with its own metric, plus a Laplacian with length scales only.

    A part exists if its block does. `mix` is square for a full metric, or tall for a low-rank one.
    """

    family: str
    knots: Knots
    # The inverse length scale at which typical pairs of rows are one length scale apart.
    unit: float

    @property
    def features(self) -> int:
        return len(self.knots.positions)

    def prior(self, name: str) -> Prior:
        # The more length scales there are, the less the rows can say about each.
        usual, crowding = super().prior(name), min(1.0, (32 / self.features) ** 0.5)
        return Prior(usual.std * crowding, usual.step) if name.endswith(("axes", "ranks")) else usual

    def _inverse_scales(self, prefix: str = "") -> np.ndarray:
        # An L1 distance grows with the number of features, a Euclidean one with its root.
        unit = self.unit / np.sqrt(self.features) if prefix or self.family == "Laplacian" else self.unit
        axes = self.blocks.get(prefix + "axes", np.zeros(self.features))
        return unit * np.exp(self.blocks[prefix + "scale"] + axes)

    def _terms(self) -> list[Kernel]:
        scales, mix = self._inverse_scales(), self.blocks.get("mix")
        metric: Parameters = {"length_scale": 1 / scales}
        if mix is not None and mix.shape[1] == len(mix):
            metric = {"length_scale": None, "matrix": scales[:, None] * (np.eye(len(mix)) + mix)}
        elif mix is not None:
            metric["matrix"] = scales[:, None] * mix
        terms = [FAMILIES[self.family].with_params(**metric)]
        if "second_weight" in self.blocks:
            terms.append(Laplacian(length_scale=1 / self._inverse_scales("second_")))
        return terms

    def _weights(self) -> np.ndarray:
        odds = np.exp([0.0, float(self.blocks["second_weight"])])
        return odds / odds.sum()

    def _warp(self) -> tuple[np.ndarray, Any]:
        return self.blocks["ranks"], self.blocks.get("bends", 0.0)

    @property
    def kernel(self) -> Kernel:
        terms = self._terms()
        kernel = terms[0] if len(terms) == 1 else Sum(kernels=tuple(terms), weights=self._weights())
        if "ranks" not in self.blocks:
            return kernel
        return Warped(kernel=kernel, knots=self.knots.positions, values=self.knots.values(*self._warp()))

    def pullback(self, gradient: Parameters) -> dict[str, Any]:
        out, terms, inside = super().pullback(gradient), self._terms(), ""
        if "ranks" in self.blocks:
            inside = "kernel__"
            out["ranks"], out["bends"] = self.knots.pullback(*self._warp(), gradient["values"])
        for number, (term, prefix) in enumerate(zip(terms, ("", "second_"), strict=False), start=1):
            path, own = inside + (f"k{number}__" if len(terms) > 1 else ""), term.get_params()
            axes = 0.0
            if own["length_scale"] is not None:
                axes = -gradient[path + "length_scale"] * own["length_scale"]
            if own["matrix"] is not None:
                axes = axes + np.vecdot(gradient[path + "matrix"], own["matrix"])
                out["mix"] = self._inverse_scales()[:, None] * gradient[path + "matrix"]
            out[prefix + "axes"], out[prefix + "scale"] = axes, np.sum(axes)
        if len(terms) > 1:
            out["second_weight"] = self._weights().prod() * np.diff(gradient[inside + "weights"])[0]
        return out


@dataclass(frozen=True, kw_only=True)
class Given(Space):
    """A user's kernel, whose form stays. Each block is one of its parameters, and "scale" all lengths."""

    start: Kernel

    @classmethod
    def around(cls, start: Kernel, names: list[str]) -> Self:
        blocks = {name: np.zeros(np.shape(start.get_params()[name])) for name in names}
        return cls(start=start, blocks=blocks).with_blocks(ridge=0, scale=0)

    def _values(self) -> dict[str, tuple[Any, Any, int]]:
        """By parameter: its value, that value's derivative in its block, and its power of the scale."""
        values, start = {}, self.start.get_params()
        for name in self.blocks.keys() & start.keys():
            kind = name.rpartition("__")[2]
            power = {"length_scale": -1, "matrix": 1}.get(kind, 0)
            scaled = start[name] * np.exp(power * self.blocks["scale"])
            if kind in ("matrix", "values"):  # these take any sign
                size = 0.3 * np.sqrt(np.mean(scaled**2))
                values[name] = scaled + size * self.blocks[name], size, power
            else:
                # The loss swings quickly with a period, so that takes small steps.
                pace = 0.05 if kind == "period" else 1.0
                value = scaled * np.exp(pace * self.blocks[name])
                values[name] = value, pace * value, power
        return values

    @property
    def kernel(self) -> Kernel:
        return self.start.with_params(**{name: each[0] for name, each in self._values().items()})

    def pullback(self, gradient: Parameters) -> dict[str, Any]:
        out = super().pullback(gradient) | {"scale": 0.0}
        for name, (value, derivative, power) in self._values().items():
            out[name] = gradient[name] * derivative
            out["scale"] += power * np.sum(gradient[name] * value)
        return out
