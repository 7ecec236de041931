"""A titled chart, rendered at any width to SVG, PNG or PDF in the project's style."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from threading import Lock
from typing import Any

from cycler import cycler
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#1b2733", "#66737f", "#e6eaee"
BLUE, ORANGE, GREEN, PURPLE, RED = "#1769c4", "#e07b1a", "#1a936f", "#8458b3", "#c8372d"

# Widths in points, which the page shows as about one and a half pixels each.
FULL_WIDTH, HALF_WIDTH, PHONE_WIDTH = 750, 360, 270

_CJK_FONTS = ("Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC", "WenQuanYi Micro Hei")
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#c5ccd3",
    "axes.formatter.limits": (-4, 8),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": MUTED_COLOR,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PURPLE, RED, "#2aa5b8", "#8c6d4f"]),
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": ["sans-serif", *(name for name in _CJK_FONTS if name in get_font_names())],
    "font.sans-serif": ["DejaVu Sans", "Segoe UI", "Helvetica Neue", "Arial"],
    "font.size": 8.5,
    "grid.color": GRID_COLOR,
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
    "legend.handlelength": 1.5,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # The browser renders the text, so every script that it supports is legible.
    "svg.hashsalt": "swarmcast",
    "text.color": TEXT_COLOR,
    "text.parse_math": False,  # A column called "$/MWh in $" is not a formula.
    "xtick.color": MUTED_COLOR,
    "ytick.color": MUTED_COLOR,
    "ytick.left": False,
}
_render_lock = Lock()  # matplotlib's settings are global, and the web server has threads.


@dataclass(frozen=True)
class Chart:
    """`draw` fills one pair of axes. A `wide` chart takes a whole row of a page, and others take half."""

    title: str
    draw: Callable[[Axes], object]
    wide: bool = False
    height: int = 200

    def render_image(self, image_format: str, width: int, show_title: bool = False) -> bytes:
        with _render_lock, rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure((width / 72, self.height / 72), layout="constrained")
            axes = figure.add_subplot()
            self.draw(axes)
            if axes.get_legend_handles_labels()[1]:
                column_count = width // (88 if self.wide else 118)
                figure.legend(
                    loc="outside lower center" if show_title else "outside upper left", ncols=column_count
                )
            if show_title:
                axes.set_title(self.title, loc="left", fontweight="bold")
            stream = BytesIO()
            figure.savefig(stream, format=image_format, dpi=150 if image_format == "svg" else 300)
        return stream.getvalue()

    def render_data_url(self, width: int) -> str:
        return "data:image/svg+xml;base64," + b64encode(self.render_image("svg", width)).decode()
