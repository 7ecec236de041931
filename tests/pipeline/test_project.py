"""swarmcast.toml, init, sql and demo."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.projects import NAIVE_MODEL_FLAGS, SimulatedProject, invoke_cli, simulate_panel

from swarmcast.errors import SettingsError
from swarmcast.pipeline import demo
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.views import query_frame

CONFIG_TEXT = """[jobs.load]
target = "Last Süd"
future = ["temperature", "wind"]
timezone = "Europe/Berlin"
issue_at = "11:00"
optimize_every = "30d"

[sources.meters]
path = "incoming"
"""
CONFIG_VARIANTS = {
    "utf-8 with a mark": CONFIG_TEXT.encode("utf-8-sig"),
    "utf-16": CONFIG_TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CONFIG_TEXT).encode("utf-16-be"),
    "windows-1252": CONFIG_TEXT.replace("\n", "\r\n").encode("cp1252"),
    "pasted from a page": CONFIG_TEXT.replace(" = ", "\xa0=\xa0").replace("\n", "\r").encode(),
    "indented": CONFIG_TEXT.replace("\n", " \n\t").encode(),
    "capitals": CONFIG_TEXT.replace("[jobs", "[Jobs").replace("optimize_e", "Optimize-E").encode(),
    "commas": CONFIG_TEXT.replace('["temperature", "wind"]', "'temperature, wind'").encode(),
    "bare time": CONFIG_TEXT.replace('"11:00"', "11:00:00").encode(),
}


def open_project(directory, content):
    (directory / "swarmcast.toml").write_bytes(content)
    return Project.open(directory)


@pytest.mark.parametrize("variant", CONFIG_VARIANTS)
def test_open_parses_each_encoding_and_style_identically(tmp_path, variant):
    project = open_project(tmp_path, CONFIG_VARIANTS[variant])
    assert project.jobs["load"].target == "Last Süd"
    assert project == open_project(tmp_path, CONFIG_TEXT.encode())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("target", "tagret", r"\[jobs.load\] unknown setting 'tagret' \(did you mean 'target'\?\)"),
        ("[jobs.", "[job.", "did you mean 'jobs'"),
        ("[jobs.load]", "[jobs]", r"as in \[jobs.load\]"),
        ("[jobs.load]", '[jobs."../x"]', "only letters"),
        ('"30d"', "30", "no length of time"),
        ('"30d"', "“30d”", "line 6.*straight quotes"),
        ('"incoming"', r'"C:\Users\me"', "Windows path in single"),
        ('"incoming"', r'"C:\new\temp"', "Windows path in single"),
        ("[jobs.load]", r'STORE = "D:\backup"' "\n[jobs.load]", "store .*contains an escape"),
        ("[sources", '[deliveries.out]\npath = "C:\\files"\n[sources', "deliveries.out.*contains an escape"),
        ("[sources", '[deliveries.out]\npath = "out"\njobs = "price"\n[sources', "no job is called 'price'"),
        (CONFIG_TEXT, "", "there is no job"),
    ],
)
def test_open_names_invalid_setting(tmp_path, old, new, message):
    with pytest.raises(SettingsError, match=f"swarmcast.toml: .*{message}"):
        open_project(tmp_path, CONFIG_TEXT.replace(old, new).encode())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("target", ["é", "Température (°C)", "€/MWh"])
def test_open_preserves_accents_in_short_file(tmp_path, target, encoding):
    assert (
        open_project(tmp_path, f'[jobs.a]\ntarget = "{target}"'.encode(encoding)).jobs["a"].target == target
    )


def test_open_applies_job_timezone_to_sources(tmp_path):
    assert open_project(tmp_path, CONFIG_TEXT.encode()).sources["meters"].timezone == "Europe/Berlin"


def test_open_imports_no_numerical_library(tmp_path):
    open_project(tmp_path, CONFIG_TEXT.encode())
    code = "import sys, swarmcast.pipeline.project as p; p.Project.open(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"numpy", "pandas", "pyarrow", "deltalake"} & set(modules)


def test_open_accepts_documented_example(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    (example,) = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert list(open_project(tmp_path, example.encode()).jobs) == ["price", "intraday"]


@pytest.mark.parametrize("flags", [("--target", "x"), ("--holidays", "Narnia"), ("--model", "x")])
def test_init_writes_nothing_for_invalid_flags(tmp_path, flags):
    simulate_panel("a").drop(columns="temperature").to_csv(tmp_path / "history.csv", index=False)
    assert (
        flags[1]
        in invoke_cli("init", tmp_path / "project", tmp_path / "history.csv", *flags, fails=True).output
    )
    assert not (tmp_path / "project").exists()


def test_init_persists_inferred_date_format(tmp_path):
    def write_csv(path, start, days):
        time = pd.date_range(start, periods=24 * days, freq="h")
        pd.DataFrame({"time": time.strftime("%d/%m/%Y %H:%M"), "load": range(len(time))}).to_csv(
            path, index=False
        )

    write_csv(tmp_path / "history.csv", "2024-01-01", 31)
    invoke_cli("init", project := tmp_path / "project", tmp_path / "history.csv", *NAIVE_MODEL_FLAGS)
    assert "exists already" in invoke_cli("init", project, fails=True).output
    write_csv(project / "incoming" / "next.csv", "2024-02-01", 1)
    invoke_cli("run", "--project", project, "--at", "2024-02-02")
    latest = invoke_cli("sql", "--project", project, "--csv", "select max(time) as latest from observations")
    assert latest.output.split() == ["latest", "2024-02-01T23:00:00"]


def test_sql_uses_job_timezone_and_escapes_formulas(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, "--timezone", "Asia/Tokyo", data=simulate_panel("=1+1'; --")
    ).run_daily_ticks(0)
    rows = simulation.query_csv(
        "select series, origin, hour(time) as hour from forecasts order by time limit 1"
    )
    assert rows.iloc[0].tolist() == ["'=1+1'; --", "2024-02-10T00:00:00+09:00", 0]
    assert "The views are" in simulation.run_command("sql", "select * from nothing", fails=True)
    simulation.run_command("sql", "delete from forecasts", fails=True)


def test_demo_beats_seasonal_naive_and_prints_output_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "REPLAYED_DAYS", 7)
    monkeypatch.setattr(demo, "TOWNS", {"harbour": demo.TOWNS["harbour"]})
    monkeypatch.setattr("time.time", lambda: 1_750_000_000)
    lines = invoke_cli("demo", tmp_path).output.splitlines()
    forecasts, report = re.fullmatch("The forecasts are in (.*), and the report is (.*)", lines[-1]).groups()
    assert len(pd.read_csv(forecasts)) == 7 * 24
    assert "harbour" in Path(report).read_text()
    mae, naive = map(float, next(line for line in lines if line.startswith("harbour")).split()[1:])
    assert mae < naive
    assert "Nothing is due" in invoke_cli("demo", tmp_path).output


@pytest.fixture(scope="module")
def queried_simulation(tmp_path_factory):
    return SimulatedProject(tmp_path_factory.mktemp("sql") / "project", *NAIVE_MODEL_FLAGS)


@pytest.mark.parametrize(
    "statement",
    [
        "copy (select 1) to '{path}'",
        "explain analyze copy (select 1) to '{path}'",
        "set enable_external_access = true; copy (select 1) to '{path}'",
        "export database '{path}.export'",
        "attach '{path}.duckdb' as other; create table other.numbers as select 1",
        "pragma enable_profiling = 'json'; set profiling_output = '{path}'; select 1",
        "call enable_logging(storage_path = '{path}.logs'); select 1",
    ],
)
def test_sql_writes_no_file(queried_simulation, tmp_path, statement):
    path = tmp_path / "existing.json"
    path.write_text("original")
    queried_simulation.run_command("sql", statement.format(path=path), fails=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "original")


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        ("+05:30", "05:30:00+05:30"),
        ("-03:30", "20:30:00-03:30"),
        ("UTC+10", "10:00:00+10"),
        ("UTC", "00:00:00+00"),
    ],
)
def test_sql_applies_fixed_offset(tmp_path, zone, expected):
    open_project(tmp_path, f'[jobs.load]\ntimezone = "{zone}"'.encode()).store.create()
    query = "select (timestamptz '2024-01-01 00:00Z')::text as time"
    assert invoke_cli("sql", "--project", tmp_path, "--csv", query).stdout.split()[-1] == expected
    query = "select t, [t], {'time': t}, map {1: t} from (select timestamptz '2024-01-01 00:00Z' as t)"
    time, times, struct, mapping = query_frame(Project.open(tmp_path), query).iloc[0]
    assert time.isoformat()[11:].startswith(expected)
    assert {pd.to_datetime(value, utc=True) for value in (times[0], struct["time"], mapping[0][1])} == {time}


@pytest.mark.parametrize(("flags", "expected"), [([], rb"Z\xfcrich"), (["--csv"], "Zürich".encode())])
def test_main_prints_non_ascii_text_in_ascii_locale(queried_simulation, flags, expected):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    program = [sys.executable, "-c", "from swarmcast.cli.main import main; main()"]
    arguments = [
        "sql",
        "--project",
        queried_simulation.directory,
        *flags,
        "select 'Z' || chr(252) || 'rich' as city",
    ]
    assert expected in subprocess.check_output([*program, *arguments], env=os.environ | locale)
