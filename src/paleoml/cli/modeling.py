"""Commands that take data: train, validate, predict, similar and evaluate."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from paleoml import api
from paleoml.cli import display
from paleoml.cli.options import (
    DataArgument,
    DataOptions,
    IdOption,
    LabelsOption,
    ModelArgument,
    NameOption,
    OutputOption,
    PatternOption,
    SheetOption,
    TrainingOptions,
    WorkersOption,
    expand_option_groups,
    split_names,
)
from paleoml.validation.suite_process import start_suite_process

app = typer.Typer()


@app.command(
    "train", epilog="Example: paleoml train teeth.csv --name teeth --label genus --group specimen"
)
@expand_option_groups
def handle_train(
    data: DataArgument,
    name: NameOption,
    data_options: DataOptions,
    training_options: TrainingOptions,
    workers: WorkersOption = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster instead.")
    ] = None,
) -> None:
    """Validate labelled data, tune a model, and register it."""
    with start_suite_process():
        result = api.train(
            data, name, workers=workers, scheduler=scheduler, **data_options, **training_options
        )
    display.print_card(result.card)
    print(f"Report: {result.report}\nNext: paleoml promote {name}", file=sys.stderr)


@app.command("validate", epilog="Example: paleoml validate teeth.xlsx --label genus")
@expand_option_groups
def handle_validate(
    data: DataArgument, data_options: DataOptions, workers: WorkersOption = None
) -> None:
    """Check labelled data as `train` would. Exits with 1 on an error."""
    with start_suite_process():
        from paleoml.commands.validate import validate_source

        findings = validate_source(data, workers=workers, **data_options)
    for finding in findings:
        print(finding)
    if any(finding.severity == "error" for finding in findings):
        sys.exit(f"Error: {data} failed validation. Correct what the errors name.")
    print(f"{data} passed validation.", file=sys.stderr)


@app.command("predict", epilog="Example: paleoml predict teeth finds.xlsx -o identifications.xlsx")
def handle_predict(
    model: ModelArgument,
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files or folders.")],
    output: OutputOption = None,
    id_column: IdOption = None,
    sheet: SheetOption = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Summarise by this column, or by each file's `folder`."),
    ] = None,
    labels: LabelsOption = None,
    pattern: PatternOption = None,
    keep: Annotated[
        str | None, typer.Option(metavar="COL,...", help="Copy these columns into the result.")
    ] = None,
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="Allow only these classes, or parent classes."),
    ] = None,
    priors: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="The possible classes, optionally by weight, epoch or age."
        ),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Also pool the samples of each find, such as a jaw."),
    ] = None,
    assemblage: Annotated[
        bool,
        typer.Option("--assemblage", help="Estimate each class's share, in all or for each --by."),
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write a page with the evidence for each answer."),
    ] = None,
    explain: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write the nearest known samples, and what mattered."),
    ] = None,
    workers: WorkersOption = None,
) -> None:
    """Identify samples. Exits with 1 if any is unreadable."""
    from paleoml.commands.model_loading import load_model
    from paleoml.commands.predict import PredictOptions, predict_sources
    from paleoml.inference.identification import IdentifyOptions

    identify_options = IdentifyOptions(
        keep=split_names(keep) or (),
        classes=split_names(classes) or (),
        group=group,
        by=by,
        assemblage=assemblage,
    )
    options = PredictOptions(
        identify=identify_options,
        priors_source=priors,
        report_directory=report,
        id_column=id_column,
        sheet=sheet,
        labels_path=labels,
        pattern=pattern,
        explanation_directory=explain,
        output_path=output,
        workers=workers,
    )
    result = predict_sources(load_model(model), inputs, options)
    if not output:
        terminal_columns = display.select_terminal_columns(result.columns, identify_options)
        display.print_result(result.columns, terminal_columns)
    display.exit_if_unreadable(result.predictions.unreadable_count, len(result.predictions.ids))


@app.command("similar", epilog="Example: paleoml similar molars find.ply --in collection/ -k 10")
def handle_similar(
    model: ModelArgument,
    sample: Annotated[Path, typer.Argument(metavar="INPUT", help="A file or a folder.")],
    within: Annotated[
        Path | None,
        typer.Option("--in", metavar="FOLDER", help="Search here, not the training samples."),
    ] = None,
    neighbor_count: Annotated[int, typer.Option("-k", min=1, help="Matches for each sample.")] = 5,
    by: Annotated[
        Literal["shape", "posterior"], typer.Option(help="Compare shapes, or probabilities.")
    ] = "shape",
    output: OutputOption = None,
    id_column: IdOption = None,
    sheet: SheetOption = None,
    labels: LabelsOption = None,
    workers: WorkersOption = None,
) -> None:
    """Find the known samples most like each given one."""
    from paleoml.commands.model_loading import load_model
    from paleoml.commands.similar import find_similar_samples

    columns = find_similar_samples(
        load_model(model),
        sample,
        within=within,
        neighbor_count=neighbor_count,
        basis=by,
        id_column=id_column,
        sheet=sheet,
        labels_path=labels,
        workers=workers,
        output_path=output,
    )
    if not output:
        display.print_result(columns)
    unmatched_count = columns["rank"].count(None)
    display.exit_if_unreadable(unmatched_count, unmatched_count + columns["rank"].count(1))


@app.command("evaluate", epilog="Example: paleoml evaluate teeth new-season.csv")
@expand_option_groups
def handle_evaluate(
    model: ModelArgument,
    data: DataArgument,
    data_options: DataOptions,
    output: OutputOption = None,
    workers: WorkersOption = None,
) -> None:
    """Score a model on new labelled data."""
    from paleoml.commands.evaluate import evaluate_model
    from paleoml.commands.model_loading import load_model

    bundle = load_model(model)
    columns = evaluate_model(bundle, data, data_options, workers=workers, output_path=output)
    if not output:
        display.print_result(columns)
