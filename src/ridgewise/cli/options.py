"""Arguments and options that several commands share."""

import codecs
import inspect
from collections.abc import Callable
from dataclasses import fields
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from .reading.options import FileOptions


class Task(StrEnum):
    auto = "auto"
    regression = "regression"
    classification = "classification"


class Effort(StrEnum):
    low = "low"
    medium = "medium"
    high = "high"


class ClassWeight(StrEnum):
    balanced = "balanced"


class Decimal(StrEnum):
    point = "point"
    comma = "comma"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise BadParameter("give a number above 0.")
    return value


def _fraction(value: float) -> float:
    if not 0 < value < 1:
        raise BadParameter("give a number between 0 and 1, such as 0.9.")
    return value


def columns_option(help: str) -> Any:
    return Option(metavar="COLUMN", help=f"{help} May be repeated.")


Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="A CSV, TSV, Excel or Parquet file, or a Parquet folder.")
]
Targets = Annotated[
    list[str] | None, columns_option("The column of true values, if not named as in training.")
]
Level = Annotated[
    float, Option(callback=_fraction, help="The share of new values that intervals should cover.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Threads to use. Default: all cores.")]
Device = Annotated[str | None, Option(metavar="NAME", help="A PyTorch device, such as cuda.")]
MaxMemory = Annotated[str | None, Option(metavar="SIZE", help="A limit on working memory, such as 2GB.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="The scheduler of a running Dask cluster to work on.")
]


def _file_options(
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="What separates cells: a character, or tab.")
    ] = None,
    decimal: Annotated[Decimal | None, Option(help="The decimal mark, where 1.234 is ambiguous.")] = None,
    date_order: Annotated[DateOrder | None, Option(help="The order in dates such as 01/02/2024.")] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The text encoding, such as cp1252.")] = "utf-8",
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row holds names.")
    ] = None,
    skip: Annotated[int | None, Option(min=0, max=100_000, metavar="N", help="Rows above the table.")] = None,
    skip_footer: Annotated[int | None, Option(min=0, metavar="N", help="Rows below the table.")] = None,
    units_row: Annotated[
        bool | None, Option("--units-row/--no-units-row", help="Whether the row below the names holds units.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="WORD", help="Means no value. May be repeated.")
    ] = None,
    keep_na: Annotated[bool, Option("--keep-na", help="NA in the target is a class.")] = False,
) -> FileOptions:
    separator = "\t" if separator in ("tab", "\\t") else separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n\0'):
        raise BadParameter("give one character, or tab.", param_hint="--separator")
    try:
        "".encode(encoding)
    except LookupError:
        raise BadParameter(f"{encoding!r} is not a text encoding.", param_hint="--encoding") from None
    return FileOptions(
        separator=separator,
        decimal={Decimal.point: ".", Decimal.comma: ",", None: None}[decimal],
        date_order=date_order.value if date_order else None,
        encoding=codecs.lookup(encoding).name,
        header=header,
        skip=skip,
        skip_footer=skip_footer,
        units_row=units_row,
        sheet=sheet,
        missing=missing or (),
        keep_na=keep_na,
    )


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options about table files, which it receives together as `options`."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        options = _file_options(**{field.name: arguments.pop(field.name) for field in fields(FileOptions)})
        command(options=options, **arguments)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
    parameters = [*own, *inspect.signature(_file_options).parameters.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options
