"""Messages, progress and tables on the terminal. Text from users' files is never markup or a control code."""

import decimal
import json
import logging
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

CONTROL_CHARACTERS = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


@dataclass(frozen=True)
class Section:
    """A table with a sentence below it, for the terminal or the report."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    remark: str = ""
    # Columns from this one on hold figures.
    first_figure: int = 1


def printable(text: str) -> str:
    return re.sub(CONTROL_CHARACTERS, lambda found: repr(found[0])[1:-1], text)


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def upper_figure(bound: float) -> str:
    """Two digits, rounded up so that a bound stays one."""
    return figure(float(decimal.Context(prec=2, rounding=decimal.ROUND_UP).create_decimal(repr(bound))))


def note(message: str) -> None:
    print(printable(re.sub(r"\s*\n\s*", " ", message)), file=sys.stderr)


def show(sections: Sequence[Section]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 120)
    for index, section in enumerate(sections):
        console.print("\n" * bool(index) + printable(section.title), style="bold", soft_wrap=True)
        if section.rows:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim")
            for position, heading in enumerate(section.header):
                is_figure = position >= section.first_figure
                table.add_column(
                    printable(heading), justify="right" if is_figure else "left", overflow="fold"
                )
            for row in section.rows:
                table.add_row(*map(printable, row))
            console.print(table)
        if section.remark:
            console.print(printable(section.remark), soft_wrap=not console.is_terminal)


def show_json(facts: dict[str, Any]) -> None:
    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(finite(facts), indent=2))


@contextmanager
def progress(message: str, enabled: bool = True) -> Iterator[None]:
    """Show the library's latest log line beside a spinner, if standard error is a terminal."""
    if not (enabled and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = display.add_task(printable(message), total=None)

    class Latest(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            display.update(task, description=printable(record.getMessage()))

    logger, handler = logging.getLogger("ridgewise"), Latest()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with display:
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
