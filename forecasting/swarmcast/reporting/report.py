"""The building blocks of pages and reports, and their rendering as self-contained HTML."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from swarmcast import formatting
from swarmcast.reporting.chart import FULL_WIDTH, HALF_WIDTH, PHONE_WIDTH, Chart
from swarmcast_storage.writing import open_atomic_writer

MAX_TABLE_ROWS = 500


@dataclass(frozen=True)
class Link:
    text: str
    url: str


@dataclass(frozen=True)
class Badge:
    """A label on a coloured background. `tone` is good, warn, bad or neutral."""

    text: str
    tone: str = "neutral"


@dataclass(frozen=True)
class KeyValueBlock:
    """A row of headline values, by label."""

    values: Mapping[str, object]


@dataclass(frozen=True)
class TableBlock:
    """A frame's columns, without its index. A `collapsed` table expands when it is clicked."""

    frame: pd.DataFrame
    title: str = ""
    collapsed: bool = False
    footer: Sequence[Link | str] = ()


Block = KeyValueBlock | TableBlock | Chart | str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    sections: Sequence[Section]

    def render_html(self, template: str = "report.html", **context: object) -> str:
        return _templates.get_template(template).render(report=self, **context)

    def write(self, path: Path) -> None:
        with open_atomic_writer(path) as file:
            file.write(self.render_html().encode())

    def write_figures(self, output_directory: Path, image_format: str = "png") -> list[Path]:
        """Save each chart as a numbered png, svg or pdf file."""
        charts = [block for section in self.sections for block in section.blocks if isinstance(block, Chart)]
        names = ("-".join(re.findall(r"\w+", chart.title.lower()))[:60] for chart in charts)
        paths = [
            output_directory / f"{number:02}-{name}.{image_format}"
            for number, name in enumerate(names, start=1)
        ]
        output_directory.mkdir(parents=True, exist_ok=True)
        for chart, path in zip(charts, paths, strict=True):
            with open_atomic_writer(path) as file:
                file.write(
                    chart.render_image(
                        image_format, FULL_WIDTH if chart.wide else HALF_WIDTH, show_title=True
                    )
                )
        return paths


def format_cell(value: object) -> str:
    """Format `value` for display. A missing value is an en dash, never 0."""
    if pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M %Z}".strip()
    return formatting.format_value(value)


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"format_cell": format_cell, "class_name": lambda value: type(value).__name__}
_templates.tests["numeric"] = pd.api.types.is_numeric_dtype
_templates.globals |= {
    "FULL_WIDTH": FULL_WIDTH,
    "HALF_WIDTH": HALF_WIDTH,
    "PHONE_WIDTH": PHONE_WIDTH,
    "MAX_TABLE_ROWS": MAX_TABLE_ROWS,
}
