"""How many rows and evaluations each stage of the search gets, and what a larger model must gain.

Losses are logs of an error, so a gain or a tolerance of 0.01 is about 1% of the error.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

# An objective holds a matrix, its factor, its inverse and the slope in it, on each of two threads.
_BYTES_PER_ENTRY = 100
# A loss falls steeply if it has gained this much with each of the last few evaluations.
_STEEP_GAIN, _RECENT_STEPS = 0.003, 3


@dataclass(frozen=True, kw_only=True)
class Level:
    """How much data a stage looks at."""

    # For hold-out objectives: the rows of each fold's model, the rows scored in all, and the folds.
    inner: int
    scored: int
    folds: int
    # The rows of an objective that inverts their matrix.
    inverted: int
    # With too few rows for two disjoint inner sets, this many folds give each most of them.
    scarce_folds: int = 4


@dataclass(frozen=True)
class Budget:
    """A descent stops at `evaluations`, or after `patience` steps in a row expect under `tolerance`.

    It gets up to `overtime` evaluations more, for as long as its loss still falls steeply.
    """

    evaluations: int
    tolerance: float = 4e-4
    patience: int = 2
    overtime: int = 0

    def allows(self, losses: list[float]) -> bool:
        """Whether one more evaluation may follow those that left these best losses."""
        if len(losses) < self.evaluations:
            return True
        recent = losses[-_RECENT_STEPS - 1 :]
        is_steep = recent[0] - recent[-1] > _STEEP_GAIN * _RECENT_STEPS
        return is_steep and len(losses) < self.evaluations + self.overtime


@dataclass(frozen=True)
class EnlargementTrial:
    """How one enlargement of the model is tuned and judged."""

    # The evaluations of each round. The check rows are scored between rounds. No rounds, no trial.
    rounds: tuple[int, ...]
    # What it must gain on the rows that tune it, to be worth more evaluations and a check.
    required_gain: float = 0.003
    # What it must gain on the check rows, to be kept.
    margin: float = 0.002
    # How much faster its error falls with more rows than the kept model's, as a share.
    late_gain: float = 0.0
    # When a round stops early, as in `Budget`.
    tolerance: float = Budget.tolerance
    patience: int = Budget.patience


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The settings of a search, in the order of its stages. Vary one with `dataclasses.replace`.

    Kernel families race on a few hundred rows. The winner is enlarged step by step at the coarse level,
    and refined at the fine level. Last, its ridge and overall scale are fitted to all rows.
    """

    # --- The committee
    # Whether the tuned kernel is searched for, beside the plain members.
    tunes_kernel: bool = True
    # Whether a skewed target also gets the tuned kernel with a log link.
    links_tuned_kernel: bool = False
    # Whether a small table also gets a search in a kernel family far from the tuned one's.
    has_rival: bool = False
    # Each split has a search of its own, and adds its tuned kernels to the committee.
    splits: int = 1
    # A small table of quantities gets more of them, until this many rows calibrate, or all do.
    calibration_rows: int = 120
    # Up to this many rows, the smooth member competes.
    smooth_rows: int = 500
    # A member is dropped if its weight is less, or if it is expected to cut the error by less than
    # `least_gain`. That grows with the cost of its solve, past that of `cheap_rows` under a large ridge.
    least_weight: float = 0.1
    least_gain: float = 5e-4
    cheap_rows: int = 7000

    # How many times the engine's usual operations one exact solve may take.
    patience_for_exact: float = 1.0
    # The most rows of a model that predicts those set aside.
    validation_rows: int | None = None
    # The same for a model with a link, whose Newton steps would otherwise double the time of a large fit.
    linked_validation_rows: int = 20_000

    # --- The plain kernel
    # Its marginal likelihood is that of blocks of this many rows, up to a total.
    plain_block_rows: int = 200
    plain_rows: int = 6000
    linear_rows: int = 1500
    plain_budget: Budget = Budget(16, tolerance=1.5e-4, overtime=16)
    # From a start that is tuned already, for another link or on more rows.
    plain_again_budget: Budget = Budget(8, tolerance=3e-4)

    # --- Links
    # A member with a link takes its shape from least squares, and then tunes its overall blocks.
    link_level: Level = Level(inner=1000, scored=4000, folds=2, inverted=0)
    link_budget: Budget = Budget(6, tolerance=6e-4, patience=0)

    # --- Objectives
    # Up to this many tuning rows a table is small: its default objective inverts their whole matrix.
    small_rows: int = 1200
    # A row costs more to score the wider it is, so past this width fewer are, down to a share.
    fully_scored_features: int = 17
    least_scored_share: float = 0.35
    # Where a few periods' levels went is luck. A kernel tuned to it also flatters itself on their check rows.
    forgives_drift: bool = False

    # --- The race between families
    # The rows that set the starting length scale and the knots of the warps.
    sample_rows: int = 5000
    race_level: Level = Level(inner=400, scored=1400, folds=2, inverted=250)
    race_budget: Budget = Budget(8)
    # The families between these are reached as enlargements.
    race_families: tuple[str, ...] = ("Gaussian", "Matern 3/2", "Matern 1/2", "Laplacian")

    # --- The coarse stage
    coarse_level: Level = Level(inner=1000, scored=8000, folds=2, inverted=1200)
    start_budget: Budget = Budget(8, overtime=16)
    # For a model that will not be enlarged: a user's kernel, or a table without check rows.
    fixed_form_budget: Budget = Budget(40)

    # --- Enlargements
    # They, and the fine stage, are spent only where some kernel beats the linear one by this much.
    least_curvature: float = 0.09
    length_scales: EnlargementTrial = EnlargementTrial((8, 14))
    rank_warps: EnlargementTrial = EnlargementTrial((8,))
    full_metric: EnlargementTrial = EnlargementTrial((12, 18, 16))
    # Rougher kernels gain from more rows, so one that is a little behind here may lead in the check.
    rougher_family: EnlargementTrial = EnlargementTrial((6,), required_gain=-0.08, late_gain=0.1)
    smoother_family: EnlargementTrial = EnlargementTrial((6,), late_gain=-0.1)
    free_warps: EnlargementTrial = EnlargementTrial((7, 9), margin=0.007)
    # It doubles the cost of every solve and prediction, so it must gain more than the others.
    second_kernel: EnlargementTrial = EnlargementTrial((6, 10), required_gain=0.01, margin=0.01)
    # Up to this many columns get length scales from the start, a full metric and free warps.
    narrow_features: int = 40
    # The rank that a wider table's metric adds to its diagonal.
    low_rank: int = 8
    # Past this many columns there are no warps and no second kernel.
    wide_features: int = 300
    # An enlargement with more new variables than this per scored row is not tried.
    variables_per_row: float = 0.75
    # A round that has not made its required gain in this many evaluations is given up.
    grace_evaluations: int = 5

    # --- Judging enlargements on the check rows
    # Fewer check rows than this cannot judge any.
    fewest_judges: int = 25
    # The rows of the model that predicts them.
    judge_rows: int = 2500
    # The standard errors by which an enlargement must win, beside its margin.
    confidence: float = 0.7
    # On a small table the priors do most of the guarding, and a few check rows prove little.
    small_margin: float = 0.002
    small_confidence: float = 0.0
    # A round this many standard errors behind the best ends its trial.
    setback_confidence: float = 1.0

    # --- The fine stage
    fine_level: Level = Level(inner=2200, scored=7000, folds=1, inverted=3000, scarce_folds=2)
    fine_budget: Budget = Budget(8, tolerance=1e-3, patience=1, overtime=8)
    # Where rows are scarce an evaluation takes two folds, and on a small table it costs little.
    scarce_fine_budget: Budget = Budget(10, overtime=10)
    small_fine_budget: Budget = Budget(14, patience=1, overtime=20)

    # --- The ridge and the overall scale, on all rows
    # The search evaluates once per doubling of the rows since its last stage, up to this many.
    final_budget: Budget = Budget(2, tolerance=4e-3, patience=0)
    # It then steps on without evaluating, by at most this much per doubling.
    extrapolation: float = 0.1
    # The curvature that sizes its first step.
    final_curvature: float = 1.5
    # An evaluation costs the square of its rows. So a table of over `large_rows` takes its steps
    # on `stepping_rows`.
    stepping_rows: int = 10_000
    large_rows: int = 15_000
    # The most rows at which the ridge and the scale of a global approximation are fitted.
    global_rows: int = 12_000

    # --- The penalty on small ridges
    # A long length scale with a tiny ridge often fits no better than a shorter one, and iterates far
    # slower. So past `penalised_rows`, a ridge below `easy_ridge_per_row` times the rows adds
    # `ridge_penalty` times the squared log of their ratio to the loss.
    penalised_rows: int = 5000
    easy_ridge_per_row: float = 1e-7
    ridge_penalty: float = 1e-3

    # --- The local model
    neighbours: int = 50
    # Neighbours are held fixed within a round, and found again in the new metric for the next.
    local_rounds: int = 3
    local_budget: Budget = Budget(8)
    # The rows scored in a round. Where they come out of the inner rows, at most this share of those.
    local_scored: int = 3000
    local_scored_share: float = 0.25
    local_race_scored: int = 700

    def for_forecasts(self) -> "Schedule":
        """Each origin has models of its own, and their errors depend on drift more than on the rows."""
        return replace(
            self,
            plain_rows=self.plain_rows // 2,
            judge_rows=self.judge_rows // 2,
            validation_rows=2500,
            forgives_drift=True,
            least_gain=6 * self.least_gain,
            full_metric=replace(self.full_metric, rounds=self.full_metric.rounds[:2]),
            free_warps=replace(self.free_warps, rounds=()),
            second_kernel=replace(self.second_kernel, rounds=()),
            coarse_level=replace(
                self.coarse_level,
                inner=self.coarse_level.inner * 3 // 5,
                scored=self.coarse_level.scored * 3 // 4,
            ),
            fine_level=replace(self.fine_level, inner=self.fine_level.inner // 2),
            link_level=replace(self.link_level, inner=self.link_level.inner // 2),
        )

    def for_family(self, family: str) -> "Schedule":
        """For a search that stays in one kernel family."""
        untried = EnlargementTrial(())
        return replace(self, race_families=(family,), rougher_family=untried, smoother_family=untried)

    def within(self, max_memory: float) -> "Schedule":
        """With no more rows in any one matrix than this many bytes allow."""
        rows = int(min(np.sqrt(max_memory / _BYTES_PER_ENTRY), 1e6))
        levels = {
            name: replace(level, inner=min(level.inner, rows), inverted=min(level.inverted, rows))
            for name, level in vars(self).items()
            if isinstance(level, Level)
        }
        sizes = {
            name: min(getattr(self, name), rows) for name in ("small_rows", "plain_block_rows", "judge_rows")
        }
        changes: dict[str, Any] = levels | sizes
        return replace(self, **changes)


DEFAULT = Schedule()
SCHEDULES = {
    "low": replace(
        DEFAULT,
        tunes_kernel=False,
        least_gain=2e-3,
        plain_block_rows=150,
        plain_rows=4000,
        plain_budget=Budget(12, tolerance=2e-4, patience=1),
        plain_again_budget=Budget(6, tolerance=4e-4, patience=1),
        link_level=Level(inner=700, scored=3000, folds=2, inverted=0),
        judge_rows=1100,
    ),
    "medium": DEFAULT,
    "high": replace(
        DEFAULT,
        links_tuned_kernel=True,
        has_rival=True,
        splits=5,
        patience_for_exact=10.0,
        plain_block_rows=400,
        plain_budget=Budget(24, tolerance=1e-4),
        link_budget=Budget(8),
        least_curvature=-np.inf,
        race_families=("Gaussian", "Matern 5/2", "Matern 3/2", "Matern 1/2", "Laplacian"),
        least_weight=0.03,
        least_gain=1e-4,
        cheap_rows=30_000,
        coarse_level=Level(inner=1500, scored=10_000, folds=2, inverted=1200),
        second_kernel=replace(DEFAULT.second_kernel, rounds=(16,)),
        fine_level=Level(inner=2500, scored=10_000, folds=1, inverted=3000, scarce_folds=2),
        fine_budget=Budget(16),
        small_fine_budget=Budget(25),
        scarce_fine_budget=Budget(14),
    ),
}
