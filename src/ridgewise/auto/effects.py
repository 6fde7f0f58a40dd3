"""How predictions move with one column."""

import numpy as np
from scipy.spatial.distance import cdist

from ridgewise.auto.background import POOL_ROWS, Background
from ridgewise.auto.fitted import AutoFit
from ridgewise.auto.study import Predictor

_GRID_POINTS, _MOST_LEVELS = 40, 12


def effect(predict: Predictor, fit: AutoFit, base: Background, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Values of one input column, and the mean prediction for the background with each of them.

    The values are numbers in the column's units, dates, or the names of its commonest levels.
    """
    encoding, column = fit.encoding, fit.encoding.columns[index]
    own = np.flatnonzero(encoding.sources == index)
    rows = (fit.committee.heaviest.model.points if fit.familiar is None else fit.familiar.X)[:, own]
    if column.scaled:
        present = rows[rows[:, -1] == 0] if column.flagged else rows
        ordered = present[np.argsort(present[:, 0], kind="stable")]
        cells = np.unique(ordered[(np.linspace(0.02, 0.98, _GRID_POINTS) * len(ordered)).astype(int)], axis=0)
        values = (
            cells[:, 0] * encoding.scaling.scale[own[0]] + encoding.scaling.centre[own[0]] + column.origin
        )
        values = values.round().astype("datetime64[s]") if column.form == "dates" else values
    else:
        assert column.vectors is not None
        codes = np.arange(len(column.levels))
        cells = np.column_stack([column.vectors[:-1], *[codes] * np.count_nonzero(encoding.is_code[own])])
        coded = encoding.is_code[own].any()
        of_rows = (
            rows[:, len(column.extras)].astype(np.intp)
            if coded
            else cdist(rows[:POOL_ROWS], cells).argmin(axis=1)
        )
        counts = np.bincount(of_rows, minlength=len(codes))[: len(codes)]
        common = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(counts))])
        cells, values = cells[common], np.array([column.levels[code] or "(missing)" for code in common])
    grid = np.repeat(base.rows[None], len(cells), axis=0)
    grid[:, :, own] = cells[:, None]
    predictions = predict(grid.reshape(-1, grid.shape[2]))
    return values, predictions.reshape(*grid.shape[:2], -1).mean(axis=1)
