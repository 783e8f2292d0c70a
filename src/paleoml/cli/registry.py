"""Commands on the model registry."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from paleoml import api
from paleoml.cli import display
from paleoml.cli.options import ModelArgument, NameArgument, split_names

app = typer.Typer()

ReasonOption = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the model's history.")]


@app.command("models", epilog="Example: paleoml models teeth --history")
def handle_models(
    name: Annotated[str | None, typer.Argument(help="By default, every model.")] = None,
    history: Annotated[
        bool, typer.Option("--history", help="List the promotions and rollbacks instead.")
    ] = False,
) -> None:
    """List the registered versions."""
    from paleoml.commands.models import list_history, list_models

    display.print_result(list_history(name) if history else list_models(name))


@app.command("promote", epilog='Example: paleoml promote teeth/3 --reason "Adds the 2026 finds"')
def handle_promote(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A model's name, NAME/version or NAME@alias.")
    ],
    version: Annotated[int | None, typer.Option(min=1, help="By default, the candidate.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Override objections, on record.")] = False,
    reason: ReasonOption = "",
    candidates: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Import paths of your own estimators in production."),
    ] = None,
) -> None:
    """Put a version into production, unless it is worse than the one there."""
    result = api.promote(
        name, version, force=force, reason=reason, candidates=split_names(candidates) or ()
    )
    if result.comparison:
        print(f"Compared with production: {result.comparison}")
    print(f"{result} is in production.")


@app.command("rollback", epilog="Example: paleoml rollback teeth")
def handle_rollback(name: NameArgument, reason: ReasonOption = "") -> None:
    """Undo the last promotion."""
    print(f"{api.rollback(name, reason=reason)} is in production again.")


@app.command("register", epilog="Example: paleoml register")
def handle_register() -> None:
    """Fill the registry from artifacts/, without retraining."""
    from paleoml.commands.register import register_workspace

    for version in register_workspace():
        print(version)


@app.command("export", epilog="Example: paleoml export teeth -o teeth-bundle")
def handle_export(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new folder.")],
    examples: Annotated[bool, typer.Option(help="Include the training samples.")] = True,
) -> None:
    """Write a model's bundle, and the whole model as model.onnx, to a folder."""
    api.export(model, output, examples=examples)
    print(f"Exported {model} to {output}.", file=sys.stderr)
