"""DuckDB, which splits text files and reads dates. It is imported only when one of those is needed."""

import os
from functools import cache
from typing import Any

import pyarrow as pa


def connect() -> Any:
    """A private in-memory database that downloads nothing and prints nothing."""
    import duckdb

    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false; SET temp_directory = ''"
    )
    return connection


@cache
def _connection_of(process: int) -> Any:
    """A forked process must not use its parent's."""
    return connect()


def evaluate(expression: str, cells: pa.Array) -> pa.Array:
    """The value of a SQL expression for each `cell`."""
    # Each thread needs a cursor of its own.
    with _connection_of(os.getpid()).cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")
        relation = cursor.from_arrow(pa.table({"cell": cells})).project(expression)
        return relation.to_arrow_table()[0].combine_chunks()
