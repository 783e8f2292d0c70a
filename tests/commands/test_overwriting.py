"""No command overwrites a user's file that has the path of one of its results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from PIL import Image

from tests.tables import generate_teeth

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "formats" / "1"
OVERWRITE_ERROR_MESSAGE = "is not recognized as paleoml's output"
TABLE_COMMANDS = {
    "predict": ("predict", "bundle", "finds.csv"),
    "summary": ("predict", "bundle", "finds.csv", "--by", "individual"),
    "similar": ("similar", "bundle", "finds.csv"),
    "evaluate": ("evaluate", "bundle", "finds.csv"),
    "measure": ("measure", FORMAT_1_DIRECTORY / "scan" / "finds" / "bunodont.off"),
}


@pytest.fixture
def finds_csv(bundle):
    generate_teeth(seed=1).iloc[::10].to_csv("finds.csv", index=False)


def assert_overwrite_rejected(cli, path, *arguments):
    expected = {p: p.read_bytes() for p in Path().rglob("*") if p.is_file()}
    result = cli(*arguments)
    assert (
        result.exit_code,
        OVERWRITE_ERROR_MESSAGE in result.stderr,
        str(path) in result.stderr,
    ) == (
        1,
        True,
        True,
    )
    assert {p: p.read_bytes() for p in Path().rglob("*") if p.is_file()} == expected


@pytest.mark.parametrize("command", TABLE_COMMANDS.values(), ids=TABLE_COMMANDS)
def test_output_option_replaces_only_an_earlier_result(cli, finds_csv, command):
    generate_teeth().to_csv("teeth.csv", index=False)
    assert_overwrite_rejected(cli, "teeth.csv", *command, "-o", "teeth.csv")
    Path("out.csv").touch()
    assert [cli(*command, "-o", "out.csv").exit_code for _ in range(2)] == [0, 0]
    pd.read_csv("out.csv").copy().assign(locality="quarry").to_csv("out.csv", index=False)
    assert_overwrite_rejected(cli, "out.csv", *command, "-o", "out.csv")


def test_format_1_bundle_does_not_overwrite_a_table(cli):
    shutil.copy(FORMAT_1_DIRECTORY / "table" / "finds" / "teeth.csv", "teeth.csv")
    inputs = (FORMAT_1_DIRECTORY / "table" / "bundle", FORMAT_1_DIRECTORY / "table" / "finds")
    assert_overwrite_rejected(cli, "teeth.csv", "predict", *inputs, "-o", "teeth.csv")


def test_extended_workbook_json_and_csv_results_are_not_replaced(cli, finds_csv):
    command = (*TABLE_COMMANDS["predict"], "-o")
    for name in ("out.xlsx", "out.json", "out.csv"):
        assert [cli(*command, name).exit_code for _ in range(2)] == [0, 0]
    records = json.loads(Path("out.json").read_bytes())
    with xlsxwriter.Workbook("out.xlsx") as workbook:
        workbook.add_worksheet().write_row(0, 0, list(records[0]))
        workbook.add_worksheet().write(0, 0, "field notes")
    records[-1]["comment"] = "check"
    Path("out.json").write_text(json.dumps(records))
    Path("out.csv").write_text(Path("out.csv").read_text().rstrip() + ",check\n")
    for name in ("out.xlsx", "out.json", "out.csv"):
        assert_overwrite_rejected(cli, name, *command, name)
        Path(name).write_bytes(np.random.default_rng(0).bytes(500))
        assert_overwrite_rejected(cli, name, *command, name)


def save_photograph(path, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (64, 64), np.uint8)).save(path)


def assert_only_generated_files_are_replaced(cli, directory, *command):
    """Run `command` twice, then with a user's file in place of one output of each type."""
    assert [cli(*command).exit_code for _ in range(2)] == [0, 0]
    for path in {(p.parent, p.suffix): p for p in sorted(Path(directory).rglob("*.*"))}.values():
        result_content = path.read_bytes()
        if path.suffix in (".csv", ".ply"):
            path.write_text("specimen,length\n1,2\n")
        else:
            save_photograph(path)
        assert_overwrite_rejected(cli, path, *command)
        path.write_bytes(result_content)


def test_explain_replaces_only_its_own_files(cli):
    inputs = (
        FORMAT_1_DIRECTORY / "photo" / "bundle",
        FORMAT_1_DIRECTORY / "photo" / "finds" / "cut",
    )
    assert_only_generated_files_are_replaced(cli, "why", "predict", *inputs, "--explain", "why")


def test_maps_replace_only_their_own_files(cli):
    command = (*TABLE_COMMANDS["measure"], "--only", "slope", "--maps", "maps")
    assert_only_generated_files_are_replaced(cli, "maps", *command)


def test_outline_replaces_only_its_own_files(cli):
    radius = np.hypot(*(np.indices((80, 80)) - 40))
    Image.fromarray((100 + 100 / (1 + np.exp(20 - radius))).astype(np.uint8)).save("track.png")
    assert_only_generated_files_are_replaced(cli, "traced", "outline", "track.png", "-o", "traced")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_stack_replaces_only_its_own_image(cli, suffix):
    for name in ("field/1.png", "field/2.png"):
        save_photograph(name)
    assert_only_generated_files_are_replaced(
        cli, "out", "stack", "field", "-o", f"out/sharp.{suffix}"
    )


def test_export_keeps_a_directory_that_holds_a_user_file(cli, bundle):
    assert [cli("export", bundle, "-o", "copy").exit_code for _ in range(2)] == [0, 0]
    Path("copy/notes.txt").write_text("mine")
    assert cli("export", bundle, "-o", "copy").exit_code == 1
    assert Path("copy/notes.txt").read_text() == "mine"
