"""Whether an exact solve is affordable. Counts decide and no clock, so that a seed repeats a fit anywhere."""

import numpy as np

from ridgewise.auto.study import Choice
from ridgewise.auto.workshop import Workshop
from ridgewise.engines import Engine
from ridgewise.solvers.operations import exact_operations

# The kinds of model for rows in memory that are too many for a committee. None is one exact model.
LARGE_KINDS = (None, "local", "nystrom", "subset")
# An iterative solve needs about this much for each row to precondition well.
_BYTES_PER_EXACT_ROW = 4000
_FEWEST_EXACT_ROWS = 5000
# So many rows can be factored within the budget, however ill-conditioned they are.
_SURELY_AFFORDABLE_ROWS = 20_000
# No approximation has a link, so more is lost by giving up a member that has one.
_PATIENCE_FOR_LINKS = 5


def _rows_within(memory: float) -> float:
    return max(memory / _BYTES_PER_EXACT_ROW, _FEWEST_EXACT_ROWS)


def exact_rows(engine: Engine) -> int:
    """The most rows that get a committee of exact models unless the user insists."""
    return int(min(engine.exact_rows, _rows_within(engine.max_memory)))


def affordable_rows(workshop: Workshop, choice: Choice) -> int:
    """How many of the study's rows the choice can be solved on exactly."""
    task = workshop.study.task
    engine, (rows, outputs) = task.engine, task.Y.shape
    sure_rows = min(_SURELY_AFFORDABLE_ROWS, exact_rows(engine))
    if rows <= sure_rows:
        return rows
    alpha = float(np.min(choice.alpha))
    operations = exact_operations(engine, choice.kernel, task.X, alpha, outputs=outputs)
    budget = engine.exact_operations * workshop.schedule.patience_for_exact
    budget *= 1 if choice.link == "identity" else _PATIENCE_FOR_LINKS
    by_work = max(rows * np.sqrt(budget / operations), sure_rows)
    return int(min(rows, by_work, _rows_within(engine.budget())))
