"""Which rows tune the model, which check each enlargement of it, and which calibrate its intervals."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

_MOST_CHECK, _MOST_CALIBRATION = 3000, 4000
# With fewer rows than this none are set aside, and the model stays at its simplest.
_FEWEST_ROWS = 20
# Once folds hold out this many rows, more folds only add time.
_ENOUGH_HELD_OUT = 15_000


@dataclass(frozen=True)
class Fold:
    """A model of the `inner` rows is scored on `validation`. It predicts `watched` rows, unscored."""

    inner: np.ndarray
    validation: np.ndarray
    watched: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))


@dataclass(frozen=True)
class Part:
    """One split of the rows. Each list is in random order, so that its start is a sample of it."""

    inner: np.ndarray
    validation: np.ndarray
    check: np.ndarray
    calibration: np.ndarray


@dataclass(frozen=True)
class Plan:
    """With `exchangeable` rows there is one part, and any of its inner rows may validate the others."""

    parts: list[Part]
    exchangeable: bool

    @classmethod
    def shuffled(cls, rows: int, rng: np.random.Generator) -> Self:
        order = rng.permutation(rows)
        # Small tables spare a larger share, which is cheap: they are tuned again on all rows afterwards.
        share = 0.0 if rows < _FEWEST_ROWS else 0.2 if rows < 500 else 0.15 if rows < 3000 else 0.1
        check, calibration = (min(int(share * rows), most) for most in (_MOST_CHECK, _MOST_CALIBRATION))
        held = check + calibration
        return cls([Part(order[held:], order[:0], order[:check], order[check:held])], exchangeable=True)

    @classmethod
    def following(
        cls, splits: list[tuple[np.ndarray, np.ndarray]], rows: int, rng: np.random.Generator
    ) -> Self:
        """Use the user's (training, validation) pairs, the last first: in time, those are the fullest."""
        role = rng.permutation(rows) % 5
        parts: list[Part] = []
        held_out = 0
        for split in reversed(splits):
            inner, held = (rng.permutation(each) for each in split)
            check, calibration = held[role[held] == 0], held[role[held] == 1]
            if not (len(check) and len(calibration) and (role[held] > 1).any()):
                parts.append(Part(inner, held, held[:0], held[:0]))
            else:
                parts.append(
                    Part(inner, held[role[held] > 1], check[:_MOST_CHECK], calibration[:_MOST_CALIBRATION])
                )
            held_out += len(held)
            if held_out >= _ENOUGH_HELD_OUT:
                break
        return cls(parts, exchangeable=False)

    @property
    def inner_rows(self) -> int:
        return max(len(part.inner) for part in self.parts)

    @property
    def check(self) -> np.ndarray:
        return np.concatenate([part.check for part in self.parts])

    @property
    def calibration(self) -> np.ndarray:
        return np.concatenate([part.calibration for part in self.parts])

    def tuning_folds(self, inner: int, scored: int, count: int) -> list[Fold]:
        """About `count` folds of at most `inner` rows, which share at most `scored` validation rows.

        With several different inner sets, hyperparameters cannot adapt to the accidents of one.
        """
        if not self.exchangeable:
            repeats = max(1, count // len(self.parts))
            return [
                Fold(
                    np.roll(part.inner, -inner * number)[:inner],
                    validation[: -(-scored // (repeats * len(self.parts)))],
                )
                for part in self.parts
                for number, validation in enumerate(np.array_split(part.validation, repeats))
                if len(validation)
            ]
        pool = self.parts[0].inner
        pieces = (
            np.array_split(pool, min(count, len(pool)))
            if count > 1
            else np.split(pool, [len(pool) * 3 // 4])[::-1]
        )
        return [
            Fold(
                np.concatenate(pieces[number + 1 :] + pieces[:number])[:inner],
                pieces[number][::-1][: scored // count],
            )
            for number in range(min(count, len(pieces)))
        ]

    def check_folds(self, inner: int | None = None, watch: bool = False) -> list[Fold]:
        """Folds that score the check rows. Their inner rows differ from those that tuning starts with."""
        return [
            Fold(part.inner[::-1][:inner], part.check, part.calibration[: None if watch else 0])
            for part in self.parts
            if len(part.check)
        ]
