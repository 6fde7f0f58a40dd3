"""The implicit gradient, over operators: every hypergradient in the package comes through here."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Name = TypeVar("Name")


def implicit_gradient(
    direct: Mapping[Name, Any],
    outer_gradient: Any,
    solve_adjoint: Callable[[Any], Any],
    mixed: Callable[[Any], Mapping[Name, Any]],
) -> dict[Name, Any]:
    """The derivative of `g(w*(h), h)` in h, where `F(w*, h) = 0`: `dg/dh - B' inv(H') dg/dw`.

    `direct` is dg/dh by name, and `outer_gradient` is dg/dw. `solve_adjoint` applies the inverse
    transpose of H = dF/dw. `mixed(u)` is the gradient of `u' F` in h, which is `B' u`.
    """
    indirect = mixed(solve_adjoint(outer_gradient))
    return {name: direct.get(name, 0.0) - indirect.get(name, 0.0) for name in {**direct, **indirect}}
