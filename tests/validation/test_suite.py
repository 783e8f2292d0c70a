import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import paleoml
from paleoml.exceptions import ValidationError
from tests.tables import generate_blobs, generate_teeth


def collect_findings(frame, **settings):
    return paleoml.validate(frame, **settings).set_index("code")


def test_clean_table_has_no_warnings_and_writes_data_docs():
    findings = collect_findings(generate_teeth(), label="taxon", group="individual", id="tooth")
    assert set(findings.severity) == {"note"}
    assert "not core variables: AL (44%)" in findings.message["not-core"]
    page = Path("artifacts/_data-docs/index.html").read_text("utf-8")
    assert "Validation passed: " in page
    assert "column values to not be null" in page


@pytest.mark.parametrize(
    ("value", "settings", "code", "severity", "expected_text"),
    [
        ("worn", {}, "not-a-number", "warning", "b in row 8 (worn)"),
        ("worn", {"max_unreadable": 0}, "not-a-number", "error", "b in row 8 (worn)"),
        (">9", {}, "inexact-value", "note", "b in row 8 (>9)"),
        (-12.5, {}, "out-of-range", "error", "b in row 8 (-12.5)"),
        (30, {"ranges": {"B": (None, 25)}}, "out-of-range", "error", "in row 8 (30)"),
        (0, {}, "missing-code", "warning", "b in row 8 (0)"),
        (110, {}, "unit-slip", "warning", "b in row 8 (110)"),
        (0.4, {}, "unit-slip", "warning", "b in row 8 (0.4)"),
        (9, {"ranges": {"z": (0, 1)}}, "schema", "error", "variables: z"),
        (9, {"min_class_size": 41}, "small-class", "warning", "row 1 (class 0)"),
    ],
)
def test_failed_rule_reports_its_rows_and_columns(value, settings, code, severity, expected_text):
    frame = generate_blobs().astype(object)
    frame.loc[7, "b"] = value
    finding = collect_findings(frame, **settings).loc[code]
    assert finding.severity == severity
    assert expected_text in finding.message


def test_duplicates_and_inconsistent_ratios_are_reported():
    frame = generate_blobs()
    frame.loc[4, ["a", "b", "c"]] = frame.loc[0, ["a", "b", "c"]]
    frame["ratio"] = (frame.a / frame.b).mask(frame.index == 9, 50)
    findings = collect_findings(frame, derived={"ratio": "a / b"})
    assert "row 5 (like row 1, which has another label)" in findings.message["duplicates"]
    assert "row 1 (class 0; row 5 is class 1), row 5" in findings.message["conflicting-labels"]
    assert "ratio = a / b in row 10 (50). Check those rows" in findings.message["derived-disagrees"]


def test_signed_variables_pass_validation():
    frame = generate_blobs().assign(signed=np.random.default_rng(0).normal(2, 1, 120))
    assert frame.signed.min() < 0
    assert "error" not in set(collect_findings(frame).severity)


def test_validation_error_stops_training():
    with pytest.raises(ValidationError, match="needs two classes"):
        paleoml.train(generate_blobs().assign(label="one"), "model")
    assert not Path("artifacts/model/bundle").exists()
    assert paleoml.models().empty


COMMAND_SCRIPT = """
import atexit, sys
from paleoml.cli import main
atexit.register(lambda: print("great_expectations" in sys.modules))
main()
"""
IMPORT_SCRIPT = """
import sys
import paleoml.validation.expectations
print(*{"altair", "scipy.stats", "sqlalchemy"} & sys.modules.keys())
from great_expectations.expectations.core import expect_column_kl_divergence_to_be_less_than as kl
print(kl.stats.entropy([1, 1], base=2))
"""


def test_child_process_gives_the_same_data_docs():
    frame = generate_blobs().astype(object)
    frame.loc[7, "b"] = "worn"
    frame.to_csv("blobs.csv", index=False)
    page_path = Path("artifacts/_data-docs/index.html")
    assert "not-a-number" in collect_findings("blobs.csv").index
    expected_page = page_path.read_bytes()
    page_path.unlink()
    command = [sys.executable, "-c", COMMAND_SCRIPT, "validate", "blobs.csv"]
    assert subprocess.check_output(command, text=True).endswith("False\n")
    assert page_path.read_bytes() == expected_page


def test_program_defers_unused_libraries_and_keeps_them_usable():
    output = subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT], text=True)
    assert output.split() == ["sqlalchemy", "1.0"]
