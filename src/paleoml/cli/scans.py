"""Commands on 3D scans."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from paleoml.cli import display
from paleoml.cli.options import OutputOption, WorkersOption, split_names

app = typer.Typer()

UpOption = Annotated[
    Literal["auto", "+z", "-z", "+y", "-y", "+x", "-x"],
    typer.Option(case_sensitive=False, help="The axis to which the surface faces."),
]
_TERMINAL_COLUMNS = ("id", "dne", "rfi", "opcr", "slope", "ariadne", "faces", "up", "note")


@app.command("measure", epilog="Example: paleoml measure molars/ -o topography.xlsx --maps maps")
def handle_measure(
    inputs: Annotated[list[Path], typer.Argument(metavar="MESH...", help="Files or folders.")],
    output: OutputOption = None,
    convention: Annotated[
        Literal["molar", "morphotester"],
        typer.Option(case_sensitive=False, help="Whose definitions to follow."),
    ] = "molar",
    up: UpOption = "auto",
    only: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Any of dne, rfi, opcr, slope, ariadne and features."),
    ] = None,
    faces: Annotated[
        int | None,
        typer.Option(min=100, help="Simplify to this many. By default, over 50,000 become 10,000."),
    ] = None,
    maps: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write coloured maps, as PNG and PLY.")
    ] = None,
    workers: WorkersOption = None,
) -> None:
    """Measure dental topography. Exits with 1 if any scan is unreadable."""
    from paleoml.commands.measure import measure_scans

    columns = measure_scans(
        inputs,
        measures=split_names(only and only.lower()) or (),
        convention=convention,
        up=up,
        face_count=faces,
        maps_directory=maps,
        workers=workers,
        output_path=output,
    )
    if not output:
        display.print_result(columns, [name for name in _TERMINAL_COLUMNS if name in columns])
    display.exit_if_unreadable(columns["faces"].count(None), len(columns["id"]))


@app.command("outline", epilog="Example: paleoml outline track-3.ply -o track-3 --model tracks")
def handle_outline(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="A mesh, cloud or grey height map.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Write here.")],
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Identify each outline with it.")
    ] = None,
    relief: Annotated[
        Literal["auto", "impression", "cast"],
        typer.Option(help="Whether it sinks in or stands out."),
    ] = "auto",
    up: UpOption = "auto",
) -> None:
    """Trace a track's outlines at several depths, and along its steepest wall."""
    from paleoml.commands.model_loading import load_model
    from paleoml.commands.outline import trace_outlines

    bundle = load_model(model) if model else None
    columns = trace_outlines(scan, output, bundle, relief, up)
    display.print_result(columns, display.PREDICTION_COLUMNS if model else ())
