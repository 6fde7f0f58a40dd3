"""One fit, from a source of rows to a fitted value. Rows in memory are the source of one block."""

from dataclasses import replace

import numpy as np

from ridgewise.auto.calibration import calibrate
from ridgewise.auto.fitted import AutoFit, digest_of
from ridgewise.auto.plans import make_plans
from ridgewise.auto.sample import Sample
from ridgewise.auto.settings import Settings
from ridgewise.auto.sources import RowSource
from ridgewise.auto.trials import run_trials
from ridgewise.engines import Engine
from ridgewise.tuning.importances import importances


def fit_auto(engine: Engine, source: RowSource, settings: Settings) -> tuple[AutoFit, str | None]:
    """The fit, and what its user must be told if the final solve missed `tol`."""
    if settings.kernel is not None and not settings.kernel.positive_semidefinite:
        raise ValueError("Tuning needs a positive semidefinite kernel; KernelRidge takes any other.")
    sample = Sample.of(source.batch, replace(settings, cv=source.renumbered(settings.cv)))
    rng = np.random.default_rng(settings.seed)
    candidates = source.candidates(engine, sample, settings)
    trials = run_trials(engine, sample, make_plans(sample, rng), settings, candidates)
    final = source.solve(engine, sample, trials, settings)
    model, tuned = final.solved.model, final.trials[0]
    calibration, held_out = calibrate(engine, sample, final.trials, model)
    if held_out is not None:
        held_out = replace(held_out, rows=source.positions(held_out.rows))
    encoding = final.encoding
    fit = AutoFit(
        encoding=encoding,
        targets=sample.targets,
        model=model,
        approximation=tuned.choice.approximation,
        calibration=calibration,
        held_out=held_out,
        importances=importances(
            tuned.task, tuned.choice.kernel, tuned.choice.alpha, encoding.sources, len(encoding.columns)
        ),
        history=tuned.history,
        seed=settings.seed,
        ordered=sample.rows.moments is not None,
        digest=digest_of(sample.X, sample.rows.weights) if encoding.by_target.any() else None,
    )
    return fit, final.solved.warning
