"""From a table as users have it to a numeric matrix."""

from ridgewise.tables.columns import Column
from ridgewise.tables.encoder import TableEncoder

__all__ = ["Column", "TableEncoder"]
