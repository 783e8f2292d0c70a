"""The index page, which links to every report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from paleoml.inference.card import ModelCard
from paleoml.reporting import summary
from paleoml.reporting.page import Link, Section, Table, write_page


class PaperSummary(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def write_index(
    output_directory: Path, studies: Mapping[str, ModelCard], papers: Mapping[str, PaperSummary]
) -> None:
    """The keys of `studies` and `papers` are their reports' paths within `output_directory`."""
    baselines = {"random_folds": "Random folds", "shortcut": "Shortcut", "majority": "Majority"}
    rows = [
        [
            Link(summary.format_title(card), path),
            card.metric.replace("_", " "),
            card.scores.describe(card.metric),
            *(f"{getattr(card.comparisons[name], card.metric):.1%}" for name in baselines),
        ]
        for path, card in studies.items()
    ]
    text = (
        "Quote the held-out score: its folds keep related samples together. The shortcut is a "
        "model that sees only what should not matter."
    )
    table = Table(["Study", "Metric", "Held out", *baselines.values()], rows)
    sections = [Section("Our models", [text, table])]
    sections += [
        Section(
            title, [Table(header, paper_rows), Link("The full report, with what differs", path)]
        )
        for path, (title, header, paper_rows) in papers.items()
    ]
    write_page(output_directory, "Results", sections)
