"""Commands that start a server."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

PortOption = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
MlflowPortOption = Annotated[
    int | None,
    typer.Option(min=1, max=65535, help="The port to listen on. Default: 5000, or the next free."),
]


@app.command("serve", epilog="Example: paleoml serve teeth tracks-bundle/ --port 8080")
def handle_serve(
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL...]", help="By default, every model in production."),
    ] = None,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs a token, in PALEOML_TOKEN.")
    ] = "127.0.0.1",
    port: PortOption = 8000,
) -> None:
    """Serve models over HTTP, with a web page for identifying a fossil."""
    from paleoml.server.startup import run_server

    run_server(models or (), host, port)


@app.command("ui", epilog="Example: paleoml ui --port 5001")
def handle_ui(port: MlflowPortOption = None) -> None:
    """Open MLflow's UI on this workspace's runs and models."""
    from paleoml.tracking.servers import serve_ui

    raise typer.Exit(serve_ui(port))


@app.command("team", epilog="Example: paleoml team /srv/paleoml")
def handle_team(
    directory: Annotated[
        Path, typer.Argument(metavar="folder", help="Where the database and the models are kept.")
    ],
    port: MlflowPortOption = None,
) -> None:
    """Start a lab's MLflow server, on PostgreSQL, on loopback."""
    from paleoml.tracking.servers import serve_team

    raise typer.Exit(serve_team(directory, port))
