"""Commands on photographs."""

from pathlib import Path
from typing import Annotated

import typer

from paleoml import api

app = typer.Typer()


@app.command("stack", epilog="Example: paleoml stack mark-7/ -o mark-7.png")
def handle_stack(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="IMAGE...", help="Files or a folder, in order of depth.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="An image.")],
) -> None:
    """Merge exposures focused at different depths into one sharp image."""
    api.stack(*inputs, output=output)
