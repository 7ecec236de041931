from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from swarmcast.reporting import plots
from swarmcast.reporting.chart import HALF_WIDTH
from swarmcast.reporting.report import KeyValueBlock, Report, Section, TableBlock, format_cell


def get_svg_texts(chart):
    root = ElementTree.fromstring(chart.render_image("svg", HALF_WIDTH))
    return [element.text for element in root.iter("{http://www.w3.org/2000/svg}text")]


def parse_tags(html):
    start_tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: start_tags.append((tag, attributes))
    parser.feed(html)
    return start_tags


def render_report_with_text(text):
    blocks = [text, KeyValueBlock({text: text}), TableBlock(pd.DataFrame({text: [text]}), text)]
    return Report(text, text, [Section(text, blocks)]).render_html()


@settings(max_examples=40)
@given(
    st.lists(
        st.sampled_from(["<b>", "</p>", '"', "'", "&lt;", "{{ 1 }}", "<!--", "é"]), min_size=1, max_size=5
    )
)
def test_report_escapes_text(pieces):
    assert parse_tags(render_report_with_text("".join(pieces))) == parse_tags(
        render_report_with_text("plain")
    )


@given(st.floats(-1e15, 1e15, allow_subnormal=False))
def test_format_cell_keeps_four_significant_digits(number):
    assert float(format_cell(number).replace(",", "")) == pytest.approx(number, rel=5.1e-4, abs=0)


def test_format_cell_shows_missing_value_as_dash():
    assert {format_cell(value) for value in (None, np.nan, pd.NaT)} == {"–"}


def test_chart_does_not_parse_label_as_math():
    label = r"负荷 <$\oops$>"
    assert label in get_svg_texts(plots.plot_fit("Fit", [1, 2], {"bp": [1, 3]}, label))


def test_plot_lines_uses_local_time():
    times = pd.date_range("2024-06-01 07:00", periods=4, freq="h", tz="Asia/Kolkata")
    assert {"07:00", "10:00"} <= set(
        get_svg_texts(plots.plot_lines("Errors", pd.DataFrame({"a": 1.0}, times)))
    )


def test_plot_forecast_pairs_symmetric_quantiles():
    times = pd.date_range("2024-06-01", periods=3, freq="h")
    rows = pd.DataFrame({"time": times, "forecast": 5, "q5": 1, "q25": 4, "q50": 5, "q75": 7, "q95": 9})
    axes = Figure().add_subplot()
    plots.plot_forecast("Forecast", rows, pd.Series(5.0, times)).draw(axes)
    assert [set(interval.get_paths()[0].vertices[:, 1]) for interval in axes.collections] == [{1, 9}, {4, 7}]


@pytest.mark.parametrize(
    ("image_format", "signature"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_write_figures_stays_inside_output_directory(tmp_path, image_format, signature):
    curves = {"best": [None, 100.0, 0.1], "mean": [np.inf, 200.0, 1.0]}
    charts = [
        plots.plot_convergence("../Search: pso", curves),
        plots.plot_distributions("MAE", {"bp": [1, 2, np.nan]}),
    ]
    paths = Report("Fit", "", [Section("", charts)]).write_figures(tmp_path / "figures", image_format)
    assert paths == [tmp_path / "figures" / f"{name}.{image_format}" for name in ("01-search-pso", "02-mae")]
    assert all(path.read_bytes().startswith(signature) for path in paths)


def test_plot_bars_does_not_truncate_long_names():
    names = [f"temperature at the airport, mean of the last {days} days" for days in (2, 7)]
    rendered_text = " ".join(get_svg_texts(plots.plot_bars("Input relevances", dict.fromkeys(names, 1.0))))
    assert all(name in rendered_text for name in names)
