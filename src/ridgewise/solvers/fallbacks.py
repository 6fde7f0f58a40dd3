"""Solvers that take over from one another."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Solver = TypeVar("Solver")


class Fallbacks(Generic[Solver]):
    """A sequence of solvers, given as the functions that build them. One is in memory at a time."""

    def __init__(self, builders: Iterable[Callable[[], Solver]]) -> None:
        self._waiting = deque(builders)
        self._current: Solver | None = None
        self.advance()

    @property
    def current(self) -> Solver:
        """The solver in use. Do not hold on to it across `advance`, or its memory stays taken."""
        if self._current is None:
            self._current = self._waiting[0]()
            self._waiting.popleft()
        return self._current

    @property
    def has_next(self) -> bool:
        """Whether another solver can take over."""
        return bool(self._waiting)

    def advance(self) -> Solver:
        """Release the current solver's factors, and only then build the next."""
        self._current = None
        return self.current
