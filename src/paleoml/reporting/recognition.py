"""Recognize a page that paleoml wrote, and the model that a report describes."""

import re
from pathlib import Path

from paleoml.inference.card import ModelCard

PAGE_FILENAME = "index.html"

_GENERATOR = '<meta name="generator" content="paleoml">'
_FORMAT_1_STYLE = ".finding { border-left: 4px solid #9aa5b1; padding-left: .8rem; }"
_CARD_SHA256 = re.compile(r'<meta name="paleoml-card-sha256" content="(\w+)">')


def is_generated_page(path: Path) -> bool:
    page = _read_page(path)
    return _GENERATOR in page or _FORMAT_1_STYLE in page


def is_report_of(path: Path, card: ModelCard, card_sha256: str) -> bool:
    """Whether the page at `path` is the report of this card. False if there is no page."""
    page = _read_page(path)
    if match := _CARD_SHA256.search(page):
        return match[1] == card_sha256
    # A format-1 report has no card hash, but quotes these values of its card.
    expected_texts = [
        f"<title>{card.name}",
        f"SHA-256 of the data: {card.data.sha256}.",
        f"with seed {card.training.seed}.",
        f"Calibration error: {card.scores.calibration_error:.3f}.",
        *(scores.describe(card.metric) for scores in (card.scores, *card.comparisons.values())),
        *(
            f"<td>{member.weight:.2f}</td><td>{member.trial}</td><td>{member.recipe.candidate}</td>"
            for member in card.members
        ),
        *(f"<code>{finding.code}</code>" for finding in card.findings),
    ]
    return all(text in page for text in expected_texts)


def _read_page(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""
