"""The commands and their options. Each imports its work only when it runs, so that --help is instant."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from ridgewise import __version__

from .destinations import check_destination
from .options import (
    ClassWeight,
    Data,
    Device,
    Effort,
    Jobs,
    Json,
    Level,
    MaxMemory,
    Model,
    Scheduler,
    Targets,
    Task,
    columns_option,
    positive,
    reads_tables,
)
from .reading.options import FileOptions
from .terminal import note, progress, show, show_json

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ridgewise {__version__}")
        raise Exit


@app.callback()
def ridgewise(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Kernel ridge regression that tunes itself and certifies its predictions."""


@app.command()
@reads_tables
def fit(
    options: FileOptions,
    data: Data,
    target: Annotated[list[str], columns_option("The column to predict.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    drop: Annotated[list[str] | None, columns_option("A column to leave out.")] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="The column of row weights.")] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Validate on whole groups of this column.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Validate forward in this column's order.")
    ] = None,
    task: Annotated[Task, Option(help="auto takes numbers for regression and text for classes.")] = Task.auto,
    text: Annotated[list[str] | None, columns_option("A column to read as categories.")] = None,
    number: Annotated[list[str] | None, columns_option("A column to read as numbers.")] = None,
    effort: Annotated[Effort, Option(help="How much time to spend on a lower error.")] = Effort.medium,
    target_range: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="Limits of the target, such as 0 inf.")
    ] = None,
    noise: Annotated[
        float | None, Option(min=0, metavar="STD", help="The noise in the target, if known. 0 interpolates.")
    ] = None,
    class_weight: Annotated[
        ClassWeight | None, Option(help="Give every class the same total weight.")
    ] = None,
    max_time: Annotated[
        float | None,
        Option(callback=positive, metavar="SECONDS", help="When tuning stops. The final solve follows."),
    ] = None,
    tol: Annotated[
        float,
        Option(
            callback=positive,
            help="The distance from exact to certify, in standard deviations of the target.",
        ),
    ] = 1e-3,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")] = 0,
    max_memory: MaxMemory = None,
    jobs: Jobs = None,
    device: Device = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Tune and fit a model on a table."""
    check_destination(output, inputs=[data])
    with progress(f"Reading {data}"):
        from .fit import Roles
        from .scaling import fit_anywhere
        from .summary import describe, sections

        roles = Roles(
            targets=target,
            drop=drop or [],
            weight=weight,
            group=group,
            time=time,
            text=text or [],
            number=number or [],
            task=task,
        )
        model = fit_anywhere(
            data,
            roles,
            options,
            scheduler,
            effort=effort.value,
            target_range=target_range,
            noise=noise,
            class_weight=class_weight and class_weight.value,
            tol=tol,
            max_time=max_time,
            max_memory=max_memory,
            n_jobs=jobs,
            device=device,
            random_state=seed,
        )
        model.save(output)
    facts = describe(model)
    show_json(facts) if json else show(sections(facts))


@app.command()
@reads_tables
def update(
    options: FileOptions,
    model: Model,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The new model file to write.")],
    target: Targets = None,
    max_memory: MaxMemory = None,
    jobs: Jobs = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Teach a model more rows, without tuning it again."""
    check_destination(output, inputs=[model, data])
    with progress(f"Reading {data}"):
        from .schema import load_model
        from .update import sections, update_from_file

        loaded = load_model(model, max_memory=max_memory, n_jobs=jobs, device=device)
        facts = update_from_file(loaded, data, options, target)
        loaded.save(output)
    show_json(facts) if json else show(sections(facts))


@app.command()
@reads_tables
def predict(
    options: FileOptions,
    model: Model,
    data: Data,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A CSV, TSV or Parquet file. Default: CSV on standard output.",
        ),
    ] = None,
    keep: Annotated[list[str] | None, columns_option("A column to copy to the output.")] = None,
    level: Level = 0.9,
    explain: Annotated[bool, Option("--explain", help="Add each column's share of the prediction.")] = False,
    max_memory: MaxMemory = None,
    jobs: Jobs = None,
    device: Device = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a prediction for each row of a table, in order."""
    output = None if output == Path("-") else output
    if output:
        check_destination(output, inputs=[model, data])
    with progress(f"Reading {data}", enabled=bool(output) or not sys.stdout.isatty()):
        from .predict import predictions
        from .scaling import connected
        from .schema import load_model
        from .writing import write_table

        loaded = load_model(model, max_memory=max_memory, n_jobs=jobs, device=device)
        with connected(scheduler) as cluster:
            write_table(predictions(loaded, data, options, keep or [], level, cluster, explain), output)


@app.command()
@reads_tables
def evaluate(
    options: FileOptions,
    model: Model,
    data: Data,
    target: Targets = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Weigh the scores by this column.")] = None,
    level: Level = 0.9,
    max_memory: MaxMemory = None,
    jobs: Jobs = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Score a model on a table that has the true values."""
    with progress(f"Reading {data}"):
        from .evaluate import score_file, sections
        from .schema import load_model

        loaded = load_model(model, max_memory=max_memory, n_jobs=jobs, device=device)
        facts = score_file(loaded, data, options, target, weight, level)
    show_json(facts) if json else show(sections(facts))
    if facts["warning"]:
        note(facts["warning"])


@app.command()
@reads_tables
def audit(
    options: FileOptions,
    model: Model,
    train: Annotated[Path, Argument(metavar="TRAIN", help="The table that the model was fitted on.")],
    test: Annotated[Path, Argument(metavar="TEST", help="The rows whose predictions are to be checked.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A CSV, TSV or Parquet file for each row's bracket."),
    ] = None,
    target: Targets = None,
    max_memory: MaxMemory = None,
    jobs: Jobs = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Bracket each test prediction's distance from exact kernel ridge regression."""
    if output:
        check_destination(output, inputs=[model, train, test])
    with progress(f"Reading {train}"):
        from .audit import audit_files, sections
        from .schema import load_model
        from .writing import write_table

        loaded = load_model(model, max_memory=max_memory, n_jobs=jobs, device=device)
        brackets, facts = audit_files(loaded, train, test, options, target)
        if output:
            write_table([brackets], output)
    show_json(facts) if json else show(sections(facts))


@app.command()
def report(
    model: Model,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html", help="The page to write.")],
) -> None:
    """Write one self-contained HTML page about a model."""
    check_destination(output, inputs=[model])
    with progress("Drawing the figures"):
        from .report import write_report
        from .schema import load_model

        write_report(load_model(model), output)
