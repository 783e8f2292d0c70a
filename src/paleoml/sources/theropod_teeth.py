"""The crown measurements of Hendrickx et al. (2023), classed as by Marques et al. (2025)."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

from paleoml.data.findings import Finding, FindingCode
from paleoml.modalities.table.numbers import DecimalNotation
from paleoml.tabular.raw_table import RawTable, normalize_text
from paleoml.tabular.reading import read_table

CLASS_COLUMN, INDIVIDUAL_COLUMN = "Class", "Individual"
CORE_VARIABLES = ("CBL", "CBW", "CH", "DC")
_MIN_CLASS_SIZE = 10


def read_teeth(path: Path) -> RawTable:
    """All 1,371 teeth, with the individual that each came from.

    The table of individuals is model-labelled, from the catalogue numbers. A specimen that it
    does not list is an individual of its own.
    """
    table = (files(__package__) / "theropod_individuals.csv").read_text(encoding="utf-8")
    individuals = {row["specimen"]: row["individual"] for row in csv.DictReader(table.splitlines())}
    teeth = read_table(path, "Data (2)")
    specimens = map(normalize_text, teeth.get_column("Specimen"))
    return teeth.with_column(INDIVIDUAL_COLUMN, [individuals.get(name, name) for name in specimens])


@dataclass(frozen=True)
class TaxonomicLevel:
    """A taxonomic level, by its columns with and without the tooth's position in the jaw."""

    name: str
    taxon_and_position_column: str
    taxon_column: str

    def assign_classes(self, teeth: RawTable) -> RawTable:
        """Add the class column. A rare class becomes its taxon; if still rare, it is dropped."""
        positional_classes = [
            normalize_text(value) for value in teeth.get_column(self.taxon_and_position_column)
        ]
        class_sizes = Counter(positional_classes)
        classes = [
            name if class_sizes[name] >= _MIN_CLASS_SIZE else normalize_text(taxon)
            for name, taxon in zip(
                positional_classes, teeth.get_column(self.taxon_column), strict=True
            )
        ]
        class_sizes = Counter(classes)
        retained_indices = (
            index for index, name in enumerate(classes) if class_sizes[name] >= _MIN_CLASS_SIZE
        )
        return teeth.with_column(CLASS_COLUMN, classes).select_rows(retained_indices)

    def read_study_table(self, path: Path) -> tuple[RawTable, list[Finding]]:
        """Unlike the paper, keep teeth that have no serrations or lack one core measurement."""
        teeth = read_teeth(path)
        core = map(
            DecimalNotation.from_table(teeth).parse_cells, map(teeth.get_column, CORE_VARIABLES)
        )
        is_usable = np.sum([np.isnan(numbers.values) for numbers in core], axis=0) <= 1
        if self == GENUS:
            higher_taxon = re.compile(r"idae\b|inae\b|^Megaraptora$")
            is_usable &= [
                not higher_taxon.search(normalize_text(name))
                for name in teeth.get_column(self.taxon_column)
            ]
        labeled_teeth = self.assign_classes(teeth.select_rows(np.flatnonzero(is_usable)))
        usable_count, kept_count = int(is_usable.sum()), len(labeled_teeth)
        message = (
            f"Kept {kept_count:,} of {len(teeth):,} teeth. {len(teeth) - usable_count} lack two "
            f"core measurements or a {self.name}, and {usable_count - kept_count} belong to a "
            f"{self.name} with under {_MIN_CLASS_SIZE} teeth. The individuals are model-labelled, "
            "from the catalogue numbers."
        )
        return labeled_teeth, [
            Finding(code=FindingCode.SAMPLES_LEFT_OUT, message=message, severity="note")
        ]


GENUS = TaxonomicLevel("genus", "TaxonToothtype", "Taxa (Genus)")
CLADE = TaxonomicLevel("clade", "CladeToothtype", "Clade")
