"""The lower second molars of Boyer et al. (2011), with their taxa and diets."""

from dataclasses import dataclass
from importlib.resources import as_file, files
from pathlib import Path

from paleoml.data.discovery import build_file_table
from paleoml.data.findings import Finding, FindingCode
from paleoml.data.labeling import label_by_table
from paleoml.tabular.raw_table import RawTable
from paleoml.tabular.reading import read_table


def read_molars(directory: Path) -> RawTable:
    """All 116 scans. The taxa are the authors'; `status` and `diet` are model-labelled."""
    with as_file(files(__package__) / "primate_molar_labels.csv") as path:
        return label_by_table(build_file_table([directory], [".off"]), read_table(path))[0]


@dataclass(frozen=True)
class MolarTask:
    column: str

    def select_labeled_rows(self, molars: RawTable) -> RawTable:
        return molars.select_rows(
            index for index, value in enumerate(molars.get_column(self.column)) if value
        )

    def read_study_table(self, directory: Path) -> tuple[RawTable, list[Finding]]:
        molars = read_molars(directory)
        labeled_molars = self.select_labeled_rows(molars)
        message = (
            f"Kept the {len(labeled_molars)} of {len(molars)} teeth that have a {self.column}."
        )
        findings = [Finding(code=FindingCode.SAMPLES_LEFT_OUT, message=message, severity="note")]
        if self == DIET:
            message = (
                "The diets are model-labelled, from general knowledge of each living genus, and "
                "no primatologist has checked them."
            )
            findings.append(Finding(code=FindingCode.MODEL_LABELLED, message=message))
        return labeled_molars, findings


GENUS, DIET = MolarTask("genus"), MolarTask("diet")
