"""The charts of pages, reports and image files, built from arrays and data frames."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from swarmcast.evaluation.series_backtest import BASELINE_MODEL
from swarmcast.reporting.chart import BLUE, MUTED_COLOR, ORANGE, RED, TEXT_COLOR, Chart

_MAX_VECTOR_POINTS = 3000  # Larger plots are rasterized to keep files small.
_MAX_MARKED_POINTS = 20
_MAX_BARS = 15
# For ticks of years, months, days, hours, minutes and seconds; and for those that start a larger unit.
_TICK_FORMATS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S"]
_ZERO_TICK_FORMATS = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]


def plot_forecast(title: str, rows: pd.DataFrame, actual: pd.Series, unit: str = "") -> Chart:
    """Plot `rows` (time, forecast and quantiles in ascending order) and `actual` (indexed by time)."""
    quantile_columns = list(rows.filter(regex=r"^q\d"))
    interval_pairs = list(
        zip(quantile_columns[: len(quantile_columns) // 2], reversed(quantile_columns), strict=False)
    )

    def draw(axes: Axes) -> None:
        if actual.notna().any():
            axes.plot(
                actual,
                color=TEXT_COLOR,
                linewidth=1.1,
                label="actual",
                zorder=3,
                marker=_select_marker(actual),
            )
        axes.plot(
            rows["time"], rows["forecast"], label="forecast", linewidth=1.8, marker=_select_marker(rows)
        )
        for index, (low, high) in enumerate(interval_pairs):
            label = None if index else f"{low} to {high}"
            fill_style = {"color": BLUE, "alpha": 0.1 + 0.12 / len(interval_pairs), "linewidth": 0}
            axes.fill_between(rows["time"], rows[low], rows[high], label=label, **fill_style)  # type: ignore[arg-type]
        _format_time_axis(axes, rows["time"])
        axes.set_ylabel(unit)

    return Chart(title, draw, wide=True, height=220)


def plot_forecast_history(title: str, rows: pd.DataFrame, actual: pd.Series, unit: str = "") -> Chart:
    """Plot one line for each origin in `rows`, with the actuals."""

    def draw(axes: Axes) -> None:
        axes.plot(actual, color=TEXT_COLOR, linewidth=1.1, label="actual", zorder=3)
        for index, (_, origin_rows) in enumerate(rows.groupby("origin")):
            label = None if index else "forecasts, each from its dot"
            axes.plot(
                origin_rows["time"],
                origin_rows["forecast"],
                ".-",
                color=BLUE,
                alpha=0.8,
                markevery=[0],
                label=label,
            )
        _format_time_axis(axes, rows["time"])
        axes.set_ylabel(unit)

    return Chart(title, draw, wide=True)


def plot_lines(title: str, frame: pd.DataFrame, unit: str = "") -> Chart:
    """Plot one line per column, over a time or numeric index whose name labels the axis."""

    def draw(axes: Axes) -> None:
        for name, values in frame.items():
            style = (
                {"color": MUTED_COLOR, "linestyle": "--", "linewidth": 1.1} if name == BASELINE_MODEL else {}
            )
            axes.plot(values, label=name, marker=_select_marker(frame), **style)  # type: ignore[arg-type]
        if isinstance(frame.index, pd.DatetimeIndex):
            _format_time_axis(axes, frame.index)
        else:
            axes.set_xlabel(frame.index.name)
        axes.set_ylim(bottom=min(0, axes.dataLim.ymin), top=1.08 * axes.dataLim.ymax or None)
        axes.set_ylabel(unit)

    return Chart(title, draw)


def plot_missing_data(title: str, missing: pd.Series, days: float) -> Chart:
    """Plot the percentage of `missing` observations per period of `days`, indexed by period start."""

    def draw(axes: Axes) -> None:
        axes.bar(missing.index, missing, 0.9 * days, align="edge", color=RED, alpha=0.8)
        _format_time_axis(axes, missing.index)
        axes.set(ylim=(0, 100), ylabel="% missing")

    return Chart(title, draw, wide=True, height=110)


def plot_convergence(title: str, curves: Mapping[str, Sequence[float | None]]) -> Chart:
    """Plot fitness by iteration, such as the `best` and `mean` curves of a search."""
    values = {name: np.asarray(curve, dtype=float) for name, curve in curves.items()}
    finite = np.concatenate([curve[np.isfinite(curve)] for curve in values.values()])

    def draw(axes: Axes) -> None:
        for name, curve in values.items():
            axes.plot(curve, label=name, marker=_select_marker(curve))
        if finite.size and 0 < 30 * finite.min() < finite.max():
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(NullFormatter())
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.set(xlabel="iteration", ylabel="fitness (lower is better)")

    return Chart(title, draw)


def plot_bars(title: str, by_name: Mapping[str, float], unit: str = "") -> Chart:
    """Plot a bar for each of the largest values, such as the relevance of input groups."""
    largest = sorted(by_name.items(), key=lambda item: item[1])[-_MAX_BARS:]
    labels = [_wrap_label(name) for name, _ in largest]
    label_lines = max((label.count("\n") + 1 for label in labels), default=1)

    def draw(axes: Axes) -> None:
        axes.barh(range(len(largest)), [value for _, value in largest], height=0.65)
        axes.set_yticks(range(len(largest)), labels)
        axes.grid(axis="y", visible=False)
        axes.set(xlabel=unit, ymargin=0.02)

    return Chart(title, draw, height=max(200, 40 + 10 * label_lines * len(labels)))


def plot_fit(title: str, actual: ArrayLike, predicted: Mapping[str, ArrayLike], unit: str = "") -> Chart:
    """Plot the actual values and each model's predictions in row order."""

    def draw(axes: Axes) -> None:
        _plot_by_row(axes, "actual", actual, color=TEXT_COLOR)
        for name, values in predicted.items():
            _plot_by_row(axes, name, values)
        axes.set_ylabel(unit)

    return Chart(title, draw)


def plot_errors(title: str, by_model: Mapping[str, ArrayLike], unit: str = "predicted - actual") -> Chart:
    """Plot each model's errors in row order."""

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=MUTED_COLOR, linewidth=0.8)
        for name, values in by_model.items():
            _plot_by_row(axes, name, values)
        axes.set_ylabel(unit)

    return Chart(title, draw, wide=True)


def plot_parity(title: str, actual: ArrayLike, predicted: ArrayLike) -> Chart:
    """Plot predicted against actual values, with the identity line."""

    def draw(axes: Axes) -> None:
        is_rasterized = np.size(actual) > _MAX_VECTOR_POINTS
        axes.plot(
            actual,
            predicted,
            "o",
            markersize=1.5 if is_rasterized else 3.5,
            alpha=0.6,
            mew=0,
            rasterized=is_rasterized,
        )
        mean = float(np.nanmean(np.asarray(actual)))
        axes.axline((mean, mean), slope=1, color=ORANGE, linewidth=1, label="perfect fit")
        axes.set(xlabel="actual", ylabel="predicted")

    return Chart(title, draw)


def plot_distributions(title: str, by_model: Mapping[str, ArrayLike], unit: str = "") -> Chart:
    """Draw a box plot of each model's scores over repeated runs, with a marker for every run."""
    runs = [np.asarray(values, dtype=float) for values in by_model.values()]
    runs = [values[np.isfinite(values)] for values in runs]

    def draw(axes: Axes) -> None:
        names = [_wrap_label(name) for name in by_model]
        axes.boxplot(runs, orientation="horizontal", tick_labels=names, showfliers=False, widths=0.5)
        for position, values in enumerate(runs, start=1):
            axes.plot(values, np.full(len(values), position), "o", color=BLUE, alpha=0.5, markersize=4, mew=0)
        axes.invert_yaxis()
        axes.set_xlabel(unit)

    return Chart(title, draw, height=max(200, 40 + 24 * len(runs)))


def _plot_by_row(axes: Axes, label: str, values: ArrayLike, color: str | None = None) -> None:
    row_count = np.size(values)
    rows, is_rasterized = np.arange(1, row_count + 1), row_count > _MAX_VECTOR_POINTS
    axes.plot(
        rows,
        values,
        label=label,
        color=color,
        linewidth=1,
        marker=_select_marker(rows),
        rasterized=is_rasterized,
    )
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.set_xlabel("row")


def _format_time_axis(axes: Axes, times: ArrayLike) -> None:
    zone, days = pd.DatetimeIndex(times).tz, axes.dataLim.width
    max_ticks = max(6, int(axes.bbox.width / axes.figure.dpi * 1.5))
    # Round days of the month would put the 31st beside the 1st.
    locator = AutoDateLocator(zone, 3, max_ticks, interval_multiples=not 4 < days < 90)  # type: ignore[no-untyped-call]
    labels = ConciseDateFormatter(locator, zone, _TICK_FORMATS, None, _ZERO_TICK_FORMATS, show_offset=False)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=labels)
    axes.set_xmargin(0.01)


def _select_marker(values: ArrayLike) -> str:
    return "." if np.shape(values)[0] <= _MAX_MARKED_POINTS else ""


def _wrap_label(name: str) -> str:
    return textwrap.fill(name, 28, max_lines=3, placeholder="…")
