"""Time every command, Python call and HTTP route on simulated inputs of three sizes. Needs Linux.

    python benchmarks/timing.py [--sizes small usual ten-times]

A command or call is a new process, so its time includes imports. Memory is the peak of its largest process.
A route's time is that of its first request, and its memory is the server's peak so far.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from monitoring import ROUTES, SWARMCAST, run_server

# name: series, days of hourly history, rows of the table
SIZES = {"small": (1, 60, 100), "usual": (1, 1095, 1000), "ten-times": (10, 1095, 10_000)}
JOB = "--target load --future temperature --timezone UTC --holidays DE"
KEYWORDS = "target='load', future='temperature', timezone='UTC', holidays='DE'"
# A child's peak memory starts at its parent's, so a minimal interpreter launches each command.
LAUNCHER = """import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - began, usage.ru_maxrss / 1024)
sys.exit(status != 0)"""
TODAY = pd.Timestamp.now("UTC").normalize().tz_localize(None)

Timing = tuple[str, float, float]  # what ran, seconds, megabytes


def format_day(offset: int) -> str:
    return f"{TODAY + pd.Timedelta(days=offset):%Y-%m-%d}"


def write_simulated_inputs(directory: Path, series: int, days: int, rows: int) -> None:
    """Write a history ending two days ago, a file for each later day, and a table with blank cells."""
    rng, times = (
        np.random.default_rng(0),
        pd.date_range(format_day(-days), format_day(1), freq="h", inclusive="left"),
    )
    cycle = np.sin((times.hour - 8) * np.pi / 12)
    parts = []
    for number in range(series):
        weather = np.interp(np.arange(len(times)) / 24, np.arange(days + 2), rng.normal(0, 4, days + 2))
        temperature = 10 - 9 * np.cos(times.day_of_year * np.pi / 183) + 3 * cycle + weather
        load = 100 + 20 * cycle - 12 * (times.day_of_week >= 5) + 2 * np.maximum(0, 14 - temperature)
        columns = {"time": times, "load": rng.normal(load, 2), "temperature": temperature}
        parts.append(pd.DataFrame({"series": f"s{number}", **columns}))
    frame = pd.concat(parts).round({"load": 2, "temperature": 2})
    for name, first, now in (("history", -days, -2), ("first", -2, -1), ("second", -1, 0)):
        part = frame[frame["time"].between(format_day(first), format_day(now + 1), inclusive="left")]
        part.assign(load=part["load"].where(part["time"] < format_day(now))).to_csv(
            directory / f"{name}.csv", index=False
        )
    table = pd.DataFrame(rng.random((rows, 5)), columns=list("abcde"))
    table["y"] = table.eval("10 * sin(3 * a * b) + 20 * (c - 0.5) ** 2 + 10 * d") + rng.normal(0, 1, rows)
    table.loc[::50, "y"] = np.nan
    table.to_excel(directory / "table.xlsx", index=False)


def time_process(label: str, arguments: list[str], directory: Path) -> Timing:
    launcher_arguments = [sys.executable, "-S", "-c", LAUNCHER, *arguments]
    process = subprocess.run(launcher_arguments, cwd=directory, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(f"{label} failed:\n{process.stderr}")
    seconds, peak = map(float, process.stdout.split()[-2:])
    return label, seconds, peak


def time_command(directory: Path, subcommand: str, arguments: str = "", label_suffix: str = "") -> Timing:
    return time_process(
        f"`{subcommand}`{label_suffix}", [*SWARMCAST, *shlex.split(f"{subcommand} {arguments}")], directory
    )


def time_file_commands(directory: Path) -> Iterator[Timing]:
    yield time_command(directory, "inspect", "history.csv")
    yield time_command(directory, "forecast", f"history.csv {JOB} --out forecast.csv")
    yield time_command(
        directory, "backtest --report", f"r.html history.csv {JOB} --start {format_day(-9)}", ", 7 origins"
    )
    yield time_command(directory, "fit", "table.xlsx --save model.npz")
    yield time_command(directory, "predict", "model.npz table.xlsx --out predicted.csv")
    yield time_command(directory, "impute", "table.xlsx --out filled.csv")
    yield time_command(directory, "compare --seeds 4", "table.xlsx")


def time_project_commands(directory: Path) -> Iterator[Timing]:
    project = directory / "project"
    yield time_command(directory, "init", f"project history.csv {JOB}")
    yield time_command(project, "optimize", f"--at {format_day(-8)}")
    yield time_command(project, "replay", f"--start {format_day(-8)} --end {format_day(-1)}", ", 7 origins")
    (directory / "first.csv").rename(project / "incoming/first.csv")
    for step in ("ingest", "finetune", "publish", "score"):
        yield time_command(project, step, f"--at {format_day(-1)}")
    (directory / "second.csv").rename(project / "incoming/second.csv")
    yield time_command(project, "run", label_suffix=", an ordinary tick")
    yield time_command(project, "run", label_suffix=", nothing due")
    yield time_command(project, "sql", "'select series, avg(forecast) from forecasts group by 1'")
    for subcommand in ("models", "models rollback", "models release", "metrics", "report", "maintain"):
        yield time_command(project, subcommand)
    yield time_command(project, "withdraw", f"--start {format_day(-20)} --end {format_day(-19)}")
    yield time_command(project, "backup", "../copy")
    (project / "store").rename(directory / "old")
    yield time_command(project, "restore", "../copy")


def time_python_calls(directory: Path, rows: int) -> Iterator[Timing]:
    frame, linear = "pd.read_csv('history.csv')", f"'{format_day(-9)}', model='linear', {KEYWORDS}"
    calls = {
        "`forecast()`": f"swarmcast.forecast({frame}, {KEYWORDS})",
        "`backtest()`, `linear`, 7 origins": f"swarmcast.backtest({frame}, {linear})",
        "`evaluate().scores()`, likewise": f"swarmcast.evaluate({frame}, {linear}).scores()",
        "`append()` of the whole history": f"swarmcast.append('project', {frame})",
        "`minimize()`, a dimension a row": f"swarmcast.minimize(lambda x: x @ x, [(-5, 5)] * {rows})",
        "`PSOBPRegressor().fit()`": "from swarmcast.estimators import PSOBPRegressor; "
        "t = pd.read_csv('predicted.csv').dropna(); PSOBPRegressor().fit(t[list('abcde')], t['y'])",
    }
    for label, call in calls.items():
        yield time_process(
            label, [sys.executable, "-c", f"import pandas as pd, swarmcast; {call}"], directory
        )


def time_routes(project: Path) -> Iterator[Timing]:
    with run_server(project) as (url, server), httpx.Client(base_url=url, timeout=60) as client:
        for route in dict.fromkeys([*ROUTES, "/api/v1/jobs", "/openapi.json"]):
            start_time = time.perf_counter()
            client.get(route).raise_for_status()
            seconds, status = time.perf_counter() - start_time, Path(f"/proc/{server.pid}/status").read_text()
            yield f"`GET {route}`", seconds, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def measure_size(size: str, include_fixed_size: bool) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_simulated_inputs(directory := Path(temporary_directory), *SIZES[size])
        if include_fixed_size:
            yield from (
                time_command(directory, "--help"),
                time_command(directory, "export", "out"),
                time_command(directory, "demo"),
            )
        yield from time_file_commands(directory)
        yield from time_project_commands(directory)
        yield from time_python_calls(directory, SIZES[size][2])
        yield from time_routes(directory / "project")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    sizes = parser.parse_args().sizes
    cells: dict[str, dict[str, str]] = {}
    for size in sizes:
        for label, seconds, peak in measure_size(size, include_fixed_size=size == sizes[0]):
            cells.setdefault(label, {})[size] = f"{seconds:.2f} s, {peak:.0f} MB"
            print(size, label, cells[label][size], file=sys.stderr)
    headings = ["{:,} series of {:,} days; {:,} table rows".format(*SIZES[size]) for size in sizes]
    print("| |", " | ".join(headings), "|\n|---" + "|---" * len(sizes) + "|")
    for label, row in cells.items():
        print("|", label, "|", " | ".join(row.get(size, "") for size in sizes), "|")


if __name__ == "__main__":
    main()
