"""Finding columns by name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def fold(name: str) -> str:
    """The form in which 'Sale Price' and 'sale_price' are one name."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


def count_named(cells: Iterable[str], folded_names: set[str]) -> int:
    """How many of the names are among the cells."""
    return len(folded_names.intersection(map(fold, cells)))


def matches(name: str, names: Sequence[str]) -> list[int]:
    """The positions of `name` or, if it is not there, of its other spellings."""
    if name in names:
        return [index for index, other in enumerate(names) if other == name]
    return [index for index, other in enumerate(names) if fold(other) == fold(name)]


def find(name: str, names: Sequence[str]) -> int:
    """The position of the one column called `name`."""
    found = matches(name, names)
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are called {name!r}. Give each its own name.")
    if not found:
        close = get_close_matches(name, names, n=1)
        guess = f" Did you mean {close[0]!r}?" if close else ""
        listed = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
        raise ValueError(f"There is no column {name!r}.{guess} The columns are {listed}.")
    return found[0]
