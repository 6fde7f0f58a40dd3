"""Groups that nobody declared: rows that lie in tight clusters, such as the readings of one site."""

import numpy as np

from ridgewise.engines import Engine
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.tuning.splits import Fold, Plan

# With this many links each, independent points in two or more dimensions hang together.
_LINKS = 3
_MOST_ROWS, _FOLDS = 2000, 4
# Fewer check rows than this cannot size an interval.
_FEWEST_CHECKS = 20


def cluster_folds(engine: Engine, search: NeighbourSearch, plan: Plan) -> list[Fold]:
    """Folds that predict check rows without the rest of their cluster. None, unless most rows are in one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if len(plan.check) < _FEWEST_CHECKS:
        return []
    # A random sample would thin the clusters out. The rows around one point keep them whole.
    points = search.points[plan.training]
    distances = np.linalg.norm(points - points[0], axis=1)
    around = np.sort(np.argsort(distances, kind="stable")[:_MOST_ROWS])
    rows, points = plan.training[around], points[around]

    nearest = NeighbourSearch(points).nearest(engine, points, _LINKS + 1)
    starts = np.repeat(np.arange(len(rows)), _LINKS + 1)
    links = coo_array((np.ones(len(starts)), (starts, nearest.ravel())), shape=(len(rows), len(rows)))
    clusters = connected_components(links, directed=False)[1]
    is_small = np.bincount(clusters)[clusters] <= len(rows) / _FOLDS
    checks = is_small & np.isin(rows, plan.check)
    if is_small.mean() < 0.5 or checks.sum() < _FEWEST_CHECKS:
        return []
    held = [is_small & (clusters % _FOLDS == number) for number in range(_FOLDS)]
    return [Fold(rows[~own], rows[own & checks]) for own in held if (own & checks).any()]
