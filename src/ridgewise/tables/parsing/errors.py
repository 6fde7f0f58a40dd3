"""Refusals of a cell. Their advice is for Python; the command line puts its options in its place."""

from typing import Self


class CellError(ValueError):
    """`problem` names the column, the row and the cell."""

    problem: str

    @classmethod
    def of(cls, problem: str, advice: str, **details: object) -> Self:
        """The `details` become attributes, so that the error can be pickled."""
        error = cls(f"{problem} {advice}")
        vars(error).update(details, problem=problem)
        return error


class StrayCell(CellError):
    """A cell that is not of its column's kind. In `fitting`, the kind itself may be what is wrong."""

    column: str
    cell: str
    fitting: bool


class AmbiguousCell(CellError):
    """A cell that means something else under each of the `conventions`."""

    conventions: list[str]
