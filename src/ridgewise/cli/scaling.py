"""Where a command works: in memory, on a table that stays on disk, or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ridgewise.auto.sources import WORKING_COPIES
from ridgewise.engines import Engine
from ridgewise.engines.memory import format_size
from ridgewise.engines.warm_up import compiling_ahead
from ridgewise.extras import require

from .fit import Roles, fit_file
from .reading.options import FileOptions
from .reading.parquet import is_parquet, split_parquet
from .reading.sources import explained
from .reading.table import about

# A piece of a table is held as cells, values, features and the kernel's coordinates at once.
_PIECES_IN_MEMORY = 16
_USUAL_PIECE_BYTES, _MOST_PIECE_BYTES, _LEAST_PIECE_BYTES = 24e6, 128e6, 1e5


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """The cluster at an address, or None without one."""
    if address is None:
        yield None
        return
    scheduler = require("ridgewise.engines.cluster.scheduler", "dask")
    try:
        client = scheduler.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address} ({error}). Pass the address that `dask scheduler` "
            "prints, such as tcp://10.0.0.1:8786."
        ) from error
    with client, client.as_current():
        yield scheduler.Cluster(client)


def fit_anywhere(
    path: Path, roles: Roles, options: FileOptions, address: str | None, **parameters: Any
) -> Any:
    """Parquet is streamed if a cluster is to read it, or if fitting it in memory would take too much."""
    with compiling_ahead(parameters["n_jobs"]):
        return _fit(path, roles, options, address, **parameters)


def _fit(path: Path, roles: Roles, options: FileOptions, address: str | None, **parameters: Any) -> Any:
    path.stat()
    if not (path.is_dir() or is_parquet(path)):
        if address is not None:
            raise ValueError(f"fit --scheduler needs Parquet that the workers can read, but {path} is not.")
        return fit_file(path, roles, options, **parameters)
    engine = Engine(max_memory=parameters["max_memory"])
    most = min(max(engine.budget() / _PIECES_IN_MEMORY, _LEAST_PIECE_BYTES), _MOST_PIECE_BYTES)
    with about(path), explained(options):
        pieces = split_parquet(path, _USUAL_PIECE_BYTES, most)
    needed = WORKING_COPIES * sum(piece.size for piece in pieces)
    if not pieces or (address is None and engine.affords(needed)):
        return fit_file(path, roles, options, **parameters)
    with connected(address):
        try:
            streaming = require("ridgewise.cli.streaming", "dask")
        except ModuleNotFoundError as error:
            cause = (
                f"Fitting {path} in memory would take about {format_size(needed)}, so it has to be streamed."
            )
            raise ModuleNotFoundError(f"{cause} {error}") from error
        return streaming.fit_pieces(path, pieces, most, roles, options, **parameters)
