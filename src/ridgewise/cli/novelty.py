"""Telling the user when many of a file's rows are unlike the training rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import bdtrc

from ridgewise.auto.answers import Answers

# One ordinary row in a hundred is above this. It takes this share of a file, beyond chance, to say so.
_NOVEL, _MANY, _CHANCE = 0.99, 0.05, 0.02
_NAMED_COLUMNS, _LEAST_BLAME = 4, 0.1


@dataclass(frozen=True)
class Tally:
    """Of so many `rows`, so many were `novel`, with this `blame` by input column."""

    rows: int = 0
    novel: int = 0
    blame: Any = 0.0

    @classmethod
    def of(cls, answers: Answers, novelty: np.ndarray) -> Self:
        """For one batch."""
        novel = novelty > _NOVEL
        return cls(len(novel), int(novel.sum()), answers.blame(novel).sum(axis=0) if novel.any() else 0.0)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.novel + other.novel, self.blame + other.blame)

    def warning(self, model: Any) -> str | None:
        """One line, if many rows were novel."""
        if not self.novel:
            return None
        # With few held-out rows, a row lies beyond them all more often.
        usual = 1 - _NOVEL + 1 / len(model.fit_.familiar.distances)
        if self.novel < _MANY * self.rows or bdtrc(self.novel - 1, self.rows, min(usual, 1)) > _CHANCE:
            return None
        ranked = np.argsort(-self.blame, kind="stable")[:_NAMED_COLUMNS]
        main = [index for index in ranked if self.blame[index] >= _LEAST_BLAME * self.blame.max()]
        names = ", ".join(model.fit_.encoding.columns[index].name for index in main)
        return (
            f"Warning: {self.novel:,} of {self.rows:,} rows are unlike the training rows, mostly in {names}."
        )


def novelty_of(model: Any, answers: Answers) -> np.ndarray:
    """NaN for a model of format 1, which has no measure of it."""
    return np.full(len(answers.is_later), np.nan) if model.fit_.familiar is None else answers.novelty()
