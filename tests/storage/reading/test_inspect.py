import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from swarmcast.cli.main import swarmcast


def run_inspect(*arguments):
    return CliRunner().invoke(swarmcast, ["inspect", *map(str, arguments)])


@pytest.fixture
def export_path(tmp_path):
    """Write 40 days of hourly load with a 3-hour gap, a constant day, a duplicate row and an invalid cell."""
    ends = pd.date_range("2024-01-01 01:00", periods=960, freq="h")
    load = np.random.default_rng(0).uniform(40, 60, 960).round(1).astype(object)
    load[720:744], load[900] = 55.55, "broken"
    frame = pd.DataFrame(
        {"Hour Ending": ends.strftime("%d/%m/%Y %H:%M"), "Zone": "north", "Load": load, "Note": "ok"}
    )
    pd.concat([frame.drop([100, 101, 102]), frame[:1]]).to_csv(tmp_path / "load.csv", index=False)
    return tmp_path / "load.csv"


def test_inspect_prints_roles_series_and_issues(export_path):
    lines = [
        " ".join(line.split())
        for line in run_inspect(export_path, "--timezone", "Europe/Berlin").output.splitlines()
    ]
    assert {
        "Hour Ending time",
        "Zone series",
        "Load value",
        "Note ignored",
        "Zone: Europe/Berlin",
        "Duplicates: 1 repeated values dropped",
        "north Load 1h 2024-01-01 00:00+01:00 2024-02-09 23:00+01:00 956 2 1",
        "north Load gap 2024-01-05 04:00+01:00 3",
        "north Load suspect run 2024-01-31 01:00+01:00 23",
        "line 899, column 'Load': 'broken' is not a number",
    } <= set(lines)


def test_inspect_prints_flags_that_reproduce_output(export_path):
    output = run_inspect(export_path, "--timezone=-05:00").output
    assert "--stamps end --interval 60 --dates dmy" in output
    assert run_inspect(export_path, *shlex.split(output.splitlines()[-1])).output == output


@pytest.mark.parametrize(("flags", "offset"), [([], ""), (["--timezone", "+10:00"], "+10:00")])
def test_inspect_writes_interval_starts(export_path, flags, offset):
    run_inspect(export_path, *flags, "--out", out := export_path.with_name("observations.csv"))
    assert out.read_text().splitlines()[:2] == [
        "series,variable,time,value",
        f"north,Load,2024-01-01T00:00:00{offset},52.7",
    ]


def test_inspect_rejects_invalid_file_without_output(tmp_path):
    (path := tmp_path / "load.csv").write_text("time,load\n01/02/2024,1\n")
    result = run_inspect(path, "--out", tmp_path / "observations.csv")
    assert (result.exit_code, len(result.output.splitlines())) == (1, 1)
    assert "--dates" in result.output
    assert list(tmp_path.iterdir()) == [path]
