"""What a user can say about a file when the file itself is ambiguous."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    skip: int | None = None
    skip_footer: int | None = None
    units_row: bool | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()
    keep_na: bool = False
