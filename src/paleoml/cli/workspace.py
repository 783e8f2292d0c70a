"""Commands on the workspace: its data, its pipeline's stages, and the demo."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import typer

from paleoml.cli import display
from paleoml.cli.options import (
    DataArgument,
    DataOptions,
    NameOption,
    TrainingOptions,
    expand_option_groups,
)
from paleoml.validation.suite_process import start_suite_process

app = typer.Typer()


@app.command("init", epilog="Example: paleoml init sharks")
def handle_init(
    directory: Annotated[
        Path, typer.Argument(metavar="folder", help="By default, this one.")
    ] = Path(),
) -> None:
    """Make a git and DVC workspace for your own data."""
    from paleoml.commands import workspace

    workspace.init_workspace(directory)


@app.command(
    "add", epilog="Example: paleoml add ~/teeth.csv --name teeth --label genus --group specimen"
)
@expand_option_groups
def handle_add(
    data: DataArgument,
    name: NameOption,
    data_options: DataOptions,
    training_options: TrainingOptions,
) -> None:
    """Version a data set, and add its study to the pipeline."""
    from paleoml.commands import workspace

    workspace.add_study(data, name, **data_options, **training_options)


@app.command("fetch", epilog="Example: paleoml fetch doi:10.7910/DVN/62BRBP")
def handle_fetch(
    sources: Annotated[
        list[str] | None,
        typer.Argument(help="Public data sets (by default, all), DOIs, or downloaded archives."),
    ] = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="A DOI's Dataverse, if not Harvard's.")
    ] = None,
    version: Annotated[
        str | None, typer.Option(metavar="X.Y", help="A DOI's version; at first, the latest.")
    ] = None,
) -> None:
    """Download or unpack data into data/."""
    from paleoml.commands.fetch import fetch_sources

    fetch_sources(sources or (), server, version)


@app.command("report", epilog="Example: paleoml report teeth@production")
def handle_report(
    name: Annotated[
        str | None,
        typer.Argument(help="A study (by default, every one), NAME@alias or NAME/version."),
    ] = None,
) -> None:
    """Write the report of a trained study or of a registered version."""
    from paleoml.commands.report import write_reports

    for page_path in write_reports(name):
        print(page_path)


@app.command("demo", epilog="Example: paleoml demo trial-run")
def handle_demo(
    directory: Annotated[Path, typer.Argument(metavar="folder", help="Its workspace.")] = Path(
        "demo"
    ),
) -> None:
    """Train, promote and predict on synthetic samples."""
    from paleoml.commands.demo import run_demo

    for result, predictions in run_demo(directory):
        print()
        display.print_card(result.card)
        print("\nNew synthetic samples, identified by the model in production:")
        columns = predictions.to_columns()
        display.print_table({name: columns[name] for name in display.PREDICTION_COLUMNS})
        print(f"Report: {directory / result.report}", file=sys.stderr)


@app.command("stage", hidden=True)
def handle_stage(
    stage: Literal[
        "core",
        "prepare",
        "validate",
        "train",
        "register",
        "report",
        "identify",
        "reproduce",
        "index",
    ],
    name: Annotated[str, typer.Argument()] = "",
) -> None:
    """Run one stage of one study or paper, as dvc.yaml does."""
    with start_suite_process() if stage == "validate" else nullcontext():
        from paleoml.pipeline.applied_experiments import exclude_store_from_git
        from paleoml.pipeline.stages import run_stage

        try:
            if card := run_stage(stage, name):
                display.print_card(card)
        finally:
            exclude_store_from_git()  # after the stage, which may create the store
