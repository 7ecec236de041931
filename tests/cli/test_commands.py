import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from support.simulated import simulate_load

from swarmcast.cli.main import COMMANDS, swarmcast

NAIVE = "load.csv --target load --timezone Europe/Berlin --model naive --workers 1"


@pytest.fixture(autouse=True)
def _write_load_csv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_load(days=45, zone="Europe/Berlin").to_csv("load.csv", index=False)


def invoke_cli(line):
    return CliRunner().invoke(swarmcast, line, catch_exceptions=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_exists_for_every_command(name):
    assert invoke_cli(f"{name} --help").output.startswith(f"Usage: swarmcast {name} ")


@pytest.mark.parametrize(
    ("extension", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet), ("xlsx", pd.read_excel)]
)
def test_out_selects_format_by_extension(extension, read):
    assert (
        f"Wrote out.{extension}"
        in invoke_cli(f"forecast {NAIVE} --quantiles 0.5 --out out.{extension}").stdout
    )
    rows = read(f"out.{extension}")
    assert list(rows) == ["series", "origin", "time", "forecast", "q50"]
    assert pd.Timestamp(rows["time"][0]).isoformat() == "2024-02-15T00:00:00+01:00"
    assert rows["forecast"].tolist() == pytest.approx([pd.read_csv("load.csv")["load"].iloc[-1]] * 24)


def test_unknown_command_gets_suggestion():
    assert "'forecast'" in invoke_cli("forcast load.csv").stderr


def test_repeated_list_flag_appends_values():
    output = invoke_cli(f"backtest {NAIVE} --model LINEAR --quantiles 0.2 --quantiles 0.8 --start 2024-02-13")
    assert re.search(r"naive +linear +seasonal-naive", output.stdout)
    assert "coverage of 20-80%" in output.stdout
    assert "learned" not in output.stdout


@pytest.mark.parametrize("model", ["ipso-bp", "arima", "naive"])
def test_forecast_rejects_lookback_for_fixed_lag_model(model):
    assert "cannot use lookback" in invoke_cli(f"forecast {NAIVE} --model {model} --lookback 2d").stderr


def test_forecast_prints_steps_and_baseline_without_out():
    output = invoke_cli(f"forecast {NAIVE}").stdout
    assert re.search(r"time +forecast +q10 +q90 +seasonal-naive", output)
    assert output.count("Thu 2024-02-15") == 24


def test_backtest_prints_scores_of_written_rows():
    output = invoke_cli(f"backtest {NAIVE} --start 2024-02-01 --out out.csv --scores scores.csv").stdout
    rows, scores = pd.read_csv("out.csv"), pd.read_csv("scores.csv")
    mae = (rows["forecast"] - rows["actual"]).abs().mean()
    assert re.search(rf"naive +seasonal-naive\n.*\nMAE +{mae:.4g} +\d", output)
    assert re.search(r"naive +seasonal-naive +higher", output)
    assert len(scores) == 2 * (1 + 1 + 24)
    assert scores["mae"][0] == pytest.approx(mae)


def test_backtest_summary_explains_default_model():
    output = invoke_cli("backtest load.csv --target load --future temperature --start 2024-02-13").stdout
    for text in ("Most relevant inputs: ", "Members' weights: ", "best fitness went from"):
        assert text in output


def test_summary_prints_series_names_literally():
    frame = simulate_load(days=21)
    pd.concat([frame.assign(series="[/red]"), frame.assign(series=":smile:")]).to_csv("load.csv", index=False)
    for line in (f"forecast {NAIVE}", f"backtest {NAIVE} --start 2024-01-18"):
        assert {"[/red]", ":smile:"} <= set(invoke_cli(line).stdout.split())


@pytest.mark.parametrize("line", ["forecast", "backtest --start 2024-02-12"])
def test_report_writes_html_page(line):
    invoke_cli(f"{line} {NAIVE} --report report.html")
    assert "<figure" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target demand", "no variable is called 'demand'"),
        ("--horizon soon", "horizon: 'soon' is no length of time"),
        ("--holidays Atlantis", "unknown region 'Atlantis'"),
        ("--report nowhere/report.html", "there is no directory"),
        ("--out out.txt", "must end in"),
        ("--out ./load.csv", "already reads or writes"),
    ],
)
def test_invalid_flag_prints_one_line_and_writes_nothing(flags, message):
    original_bytes = Path("load.csv").read_bytes()
    result = invoke_cli(f"forecast {NAIVE} --out out.csv {flags}")
    assert result.exit_code == 1
    assert re.fullmatch(f"Error: .*{message}.*\n", result.output)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"load.csv": original_bytes}


def test_backtest_is_independent_of_host_zone_and_locale():
    arguments = [Path(sys.executable).with_name("swarmcast"), "backtest", "load.csv", "--target=load"]
    file_contents = set()
    for zone, locale in (
        ("UTC", "C"),
        ("Asia/Kathmandu", "de_DE.UTF-8"),
        ("America/St_Johns", "tr_TR.ISO-8859-9"),
    ):
        flags = ["--timezone=Europe/Berlin", "--holidays=DE", "--start=2024-02-13", "--out=out.csv"]
        subprocess.run(arguments + flags, env=os.environ | {"TZ": zone, "LC_ALL": locale}, check=True)
        file_contents.add(Path("out.csv").read_bytes())
    assert len(file_contents) == 1
