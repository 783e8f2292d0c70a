"""A self-contained HTML page of sections, with its figures saved beside it."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from paleoml.data.findings import Finding
from paleoml.reporting.recognition import PAGE_FILENAME
from paleoml.utils.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def compute_min_width(self) -> int:
        """Return the width in characters at which only spaces break lines, with the padding."""
        return sum(
            1 + max((len(word) for cell in column for word in str(cell).split()), default=0)
            for column in zip_longest(self.header, *self.rows, fillvalue="")
        )


@dataclass(frozen=True)
class Link:
    """A table cell or a paragraph that links to `path`, relative to the page."""

    text: str
    path: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Plot:
    name: str
    """The stem of its PNG and SVG files."""
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | Link | Table | Plot | Finding]


def write_page(
    output_directory: Path,
    title: str,
    sections: Sequence[Section],
    card_sha256: str | None = None,
    filename: str = PAGE_FILENAME,
) -> None:
    """Write the page, and each plot as PNG and SVG. `card_sha256` identifies the model."""

    def embed_plot(plot: Plot) -> str:
        from paleoml.reporting.figures import save_png_and_svg

        png_path = output_directory / f"{plot.name}.png"
        save_png_and_svg(plot.figure, png_path)
        return base64.b64encode(png_path.read_bytes()).decode()

    page = _load_template().render(
        title=title, sections=sections, embed_plot=embed_plot, card_sha256=card_sha256
    )
    write_text(output_directory / filename, page)


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    return environment.get_template("page.html")
