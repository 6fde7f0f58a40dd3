"""The rows and the settings of the fit that forecasts, and its place in the ordinary one."""

from dataclasses import replace

import numpy as np

from ridgewise.auto.fitted import AutoFit
from ridgewise.auto.settings import Settings
from ridgewise.auto.sources import RowSource
from ridgewise.auto.study import FLEXIBLE
from ridgewise.checks import checked_weights
from ridgewise.tables.batch import Batch

# One calm period must not narrow a forecast, nor one wild row widen it by more than this.
_MOST_RAISE = 3.0
_TUNED_WEIGHT, _TIME_SHARE = 0.75, 0.05


def in_order(fit: AutoFit, batch: Batch, axis: int, most: int | None = None) -> Batch:
    """The rows that have a time, in its order. Of too many, the latest are kept and a sample of the rest."""
    times = fit.encoding.raw_values(batch.X, axis)
    weights = checked_weights(batch.sample_weight, len(times)) * ~np.isnan(times)
    counted = np.flatnonzero(weights)
    if most is not None and len(counted) > most:
        earlier = counted[np.argsort(times[counted], kind="stable")][: -most // 4]
        weights[np.random.default_rng(fit.provenance.seed).permutation(earlier)[most - most // 4 :]] = 0
    return batch._replace(sample_weight=weights, order=np.nan_to_num(times, nan=np.nanmin(times)))


def forecast_settings(settings: Settings, fit: AutoFit, axis: int) -> Settings:
    """Where neither time nor a tuned kernel matters much, another search would only double the fit."""
    tuned = sum(member.weight for member in fit.committee.members if member.name in FLEXIBLE)
    is_plain = settings.effort == "medium" and tuned < _TUNED_WEIGHT and fit.importances[axis] < _TIME_SHARE
    effort = "low" if is_plain else settings.effort
    return replace(settings, cv=None, objective="auto", approximation=None, effort=effort)


def with_later(fit: AutoFit, later: AutoFit, source: RowSource, is_exact: bool) -> AutoFit:
    """The fit, with the one for later rows if that could be validated."""
    if later.horizon is None or later.held_out is None or fit.held_out is None:
        return fit
    forward = replace(later.held_out, rows=source.positions(later.held_out.rows), later=None)
    # Later rows are no easier than those between the training rows, as of new groups.
    least = np.maximum(1, fit.held_out.errors["model"] / (forward.errors["model"] + 1e-300))
    horizon = replace(later.horizon, least=later.horizon.least * np.minimum(least, _MOST_RAISE))
    later = replace(later, horizon=horizon, target_range=fit.target_range, held_out=None, history=[])
    later = later if is_exact else replace(later, approximation="subset")
    return replace(fit, later=later, held_out=replace(fit.held_out, later=forward))
