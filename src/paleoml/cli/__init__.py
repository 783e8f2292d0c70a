"""The command line. Each command imports its implementation when run, so that `--help` is fast."""

import io
import logging
import shlex
import sys

from paleoml.cli.interrupts import exit_on_interrupt
from paleoml.exceptions import DefaultBackboneError, PaleomlError
from paleoml.execution.garbage_collection import reduce_garbage_collection

with exit_on_interrupt():
    import typer

    from paleoml.cli import modeling, photos, registry, scans, servers, workspace

app = typer.Typer(
    help="Identify fossils with models whose scores hold on the next fossil.",
    epilog="Start with `paleoml demo`, or `paleoml train teeth.csv --name teeth --label genus`.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (modeling, scans, photos, registry, servers, workspace):
    app.add_typer(module.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"paleoml {version('paleoml')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: bool = typer.Option(False, "--version", callback=_print_version, help="Show the version."),
) -> None:
    pass


def main() -> None:
    reduce_garbage_collection()
    log = logging.getLogger("paleoml")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape characters that the terminal lacks, and write LF on Windows too.
        sys.stdout.reconfigure(errors="backslashreplace", newline="\n")
    try:
        with exit_on_interrupt():
            app(prog_name="paleoml")
    except DefaultBackboneError as error:
        command = shlex.join(["paleoml", *sys.argv[1:], "--backbones", "none"])
        sys.exit(f"Error: {error}" + (f"\n\n  {command}" if sys.argv[1] == "train" else ""))
    except PaleomlError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        module = (error.name or "paleoml").partition(".")[0]
        if module == "paleoml":
            raise
        from paleoml.utils.libraries import get_distribution_name

        package = get_distribution_name(module)
        sys.exit(
            f"Error: this command needs the package {package}, which is not installed. "
            "See docs/install.md for the full installation."
        )
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {prefix}{error.strerror or error}.")
