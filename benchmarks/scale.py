"""How a project scales, on simulated hourly load with a year of history and a temperature forecast.

    python benchmarks/scale.py tick --series 1000 --series 10000
    python benchmarks/scale.py year
    python benchmarks/scale.py follow

Timed ticks are whole `swarmcast run` commands. A large project is made of copies of ten trained series.
"""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction

from swarmcast.pipeline import steps, ticks
from swarmcast.pipeline.initialization import create_project
from swarmcast.pipeline.project import CONFIG_FILE_NAME, LiveJob, Project
from swarmcast_storage import tables
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.snapshot import Snapshot, convert_to_timestamp

SWARMCAST = [sys.executable, "-c", "from swarmcast.cli.main import main; main()"]
START, DAY = pd.Timestamp("2024-01-01", tz="UTC"), pd.Timedelta(days=1)
TRAINED_SERIES_COUNT = 10
WARMUP_DAYS = 43  # days after which a tick reads as many earlier forecasts as it ever will


class ResourceUsage(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # the peak of all its processes together

    def __str__(self) -> str:
        return f"{self.wall:.1f} s, {self.cpu:.1f} CPU s, {self.megabytes:,.0f} MB"


def simulate_load(series: int, days: int, step: str = "1h") -> pd.DataFrame:
    """Return load from a year before START until `days` after it."""
    timestamps = pd.date_range(START - 365 * DAY, START + days * DAY, freq=step, inclusive="left")
    hour, elapsed = timestamps.hour + timestamps.minute / 60, (timestamps - timestamps[0]) / DAY
    frames = []
    for number in range(series):
        rng = np.random.default_rng(number)
        weather = np.interp(elapsed, np.arange(days + 366), rng.normal(0, 4, days + 366))
        temperature = 10 - 8 * np.cos(2 * np.pi * elapsed / 365) - 3 * np.cos(np.pi * hour / 12) + weather
        shape = 20 * np.sin(np.pi * (hour - 8 + rng.normal()) / 12) - 12 * (timestamps.day_of_week >= 5)
        load = rng.uniform(1, 9) * (
            100 + shape + 2 * np.maximum(0, 14 - temperature) + rng.normal(0, 2, len(hour))
        )
        columns = {"series": f"00000-{number}", "time": timestamps, "load": load, "temperature": temperature}
        frames.append(pd.DataFrame(columns).round({"load": 2, "temperature": 1}))
    return pd.concat(frames)


def select_available_rows(
    data: pd.DataFrame, origin: pd.Timestamp, since: pd.Timestamp | None = None
) -> pd.DataFrame:
    rows = data[data["time"].between(since or data["time"].min(), origin + DAY, "left")]
    return rows.assign(load=rows["load"].where(rows["time"] < origin))


@contextmanager
def create_temporary_project(history: pd.DataFrame, **job: str) -> Iterator[Project]:
    with TemporaryDirectory() as temporary_directory:
        directory, options = (
            Path(temporary_directory, "project"),
            {"target": "load", "future": "temperature"} | job,
        )
        create_project(directory, LiveJob.parse(options), ReadOptions.parse({"series": "series"}), history)
        # Simulated days take seconds, so replaced files get no grace period.
        (directory / CONFIG_FILE_NAME).write_text(
            '[maintain]\ngrace = "0"\n' + (directory / CONFIG_FILE_NAME).read_text()
        )
        yield Project.open(directory)


def _halve_shard_size(project: Project) -> Project:
    """Return `project` with two shards, so that untimed ticks use two cores."""
    return replace(project, shard_size=TRAINED_SERIES_COUNT // 2)


def time_tick(directory: Path, at: pd.Timestamp, workers: int) -> ResourceUsage:
    arguments = ["run", "--project", str(directory), "--at", at.isoformat(), "--workers", str(workers)]
    before, start_time, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    process = psutil.Popen([*SWARMCAST, *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
        time.sleep(0.05)
    wall, after = time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode:
        raise click.ClickException("the tick failed")
    return ResourceUsage(
        wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak / 1e6
    )


def add_copies(project: Project, copies: int, yesterday: pd.Timestamp) -> None:
    """Copy the trained series, into files as earlier ticks would have left them."""
    store, recent = project.store, pc.field("time") >= convert_to_timestamp(int(yesterday.timestamp()))
    observations, weights = (
        store.read_rows(tables.OBSERVATIONS),
        store.read_rows(tables.WEIGHTS, pc.field("series") != ""),
    )
    parts = [
        (tables.OBSERVATIONS, observations.filter(~recent), 10),
        (tables.OBSERVATIONS, observations.filter(recent), copies),
        *((tables.WEIGHTS, weights.filter(pc.field("origin") == at), 5) for at in weights["origin"].unique()),
        (tables.MODELS, store.read_rows(tables.MODELS, pc.field("series") != ""), 100),
        (tables.FORECASTS, store.read_rows(tables.FORECASTS), 100),
        (tables.SCORES, store.read_rows(tables.SCORES), 100),
    ]
    for table, rows, batch_size in parts:
        snapshot = store.open_snapshot(table)
        numbers = [range(first, min(copies, first + batch_size)) for first in range(1, copies, batch_size)]
        with ThreadPoolExecutor(2) as threads:
            staged = threads.map(partial(_stage_copies, snapshot, rows), numbers)
            snapshot.commit([action for actions in staged for action in actions])
    steps.maintain_store(project, 0)


def _stage_copies(snapshot: Snapshot, rows: pa.Table, numbers: range) -> list[AddAction]:
    return snapshot.stage_rows(pa.concat_tables(_rename_series(rows, number) for number in numbers))


def _rename_series(rows: pa.Table, number: int) -> pa.Table:
    for name in {"series", "id", "parent", "model"} & set(rows.column_names):
        renamed = pc.utf8_replace_slice(rows[name], 0, 5, f"{number:05}")
        rows = rows.set_column(rows.column_names.index(name), name, renamed)
    return rows


def replicate_series(rows: pd.DataFrame, copies: int) -> pd.DataFrame:
    return pd.concat(rows.assign(series=f"{number:05}" + rows["series"].str[5:]) for number in range(copies))


def time_mlforecast(rows: pd.DataFrame, workers: int) -> float:
    """Refit one LightGBM model on the whole panel and predict a day."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast

    rows = rows.rename(columns={"series": "unique_id", "time": "ds", "load": "y"}).reset_index(drop=True)
    start_time, model = time.perf_counter(), LGBMRegressor(n_jobs=workers, verbosity=-1)
    baseline = MLForecast(model, "h", lags=[24, 48, 72, 168], date_features=["hour", "dayofweek"])
    baseline.fit(rows.dropna(), static_features=[]).predict(24, X_df=rows[rows["y"].isna()].drop(columns="y"))
    return time.perf_counter() - start_time


@click.group(help=__doc__)
def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


@main.command("tick")
@click.option(
    "--series", "sizes", multiple=True, type=int, default=[1000], help="Repeat it to compare sizes."
)
def benchmark_tick(sizes: list[int]) -> None:
    """A daily tick. The first size is also run on one worker, and by mlforecast."""
    data, today = simulate_load(TRAINED_SERIES_COUNT, WARMUP_DAYS + 1), START + WARMUP_DAYS * DAY
    with create_temporary_project(select_available_rows(data, today - DAY)) as trained:
        search = time_tick(trained.directory, START, 1)
        print(f"First search: {search.cpu / TRAINED_SERIES_COUNT:.2f} CPU s a series")
        list(
            ticks.replay_origins(
                _halve_shard_size(trained), int((START + DAY).timestamp()), int(today.timestamp()), 2
            )
        )
        costs = []
        for size in sizes:
            directory = shutil.copytree(trained.directory, trained.directory.with_name(f"{size}"))
            add_copies(Project.open(directory), size // TRAINED_SERIES_COUNT, today - DAY)
            day = replicate_series(
                select_available_rows(data, today, today - DAY), size // TRAINED_SERIES_COUNT
            )
            day.to_csv(directory / "incoming" / "day.csv", index=False)
            project_copy = None if costs else shutil.copytree(directory, directory.with_name("twin"))
            costs.append(time_tick(directory, today, 2))
            ratio = costs[-1].wall / costs[0].wall
            print(f"{size:,} series on 2 workers: {costs[-1]}; {ratio:.1f} times the first")
            if project_copy:
                single_worker_usage = time_tick(project_copy, today, 1)
                print(
                    f"  on 1 worker: {single_worker_usage}; "
                    f"2 are {single_worker_usage.wall / costs[0].wall:.2f} times as fast"
                )
    baseline = time_mlforecast(
        replicate_series(select_available_rows(data, today), sizes[0] // TRAINED_SERIES_COUNT), 2
    )
    print(f"mlforecast: {baseline:.1f} s; the first size takes {costs[0].wall / baseline:.2f} times that")


@main.command("year")
@click.option("--days", default=365)
@click.option("--model", default="auto", help="seasonal-naive shows the store's share.")
def benchmark_year(days: int, model: str) -> None:
    """Daily ticks of ten series, each with maintain. A new and an old project alternate for five days."""
    data, costs = simulate_load(TRAINED_SERIES_COUNT, days + 6), []
    with (
        create_temporary_project(select_available_rows(data, START), model=model) as new_project,
        create_temporary_project(select_available_rows(data, START), model=model) as old_project,
    ):
        for project, age in ((new_project, 5), (old_project, days)):
            for number in range(age):
                list(
                    ticks.run_project_tick(
                        _halve_shard_size(project), int(_advance_day(project, data, number).timestamp()), 2
                    )
                )
        for number in range(5):
            project_days = (new_project, 5 + number), (old_project, days + number)
            costs.append(
                [time_tick(each.directory, _advance_day(each, data, day), 1) for each, day in project_days]
            )
        before, after = map(_measure_table_bytes, (new_project, old_project))
    early, late = (
        ResourceUsage(*map(median, zip(*ticked, strict=True))) for ticked in zip(*costs, strict=True)
    )
    print(f"Tick 5: {early}\nTick {days}: {late}")
    print(f"That is {late.wall / early.wall:.2f} times the time and {late.cpu / early.cpu:.2f} times the CPU")
    growth = {name: (size - before[name]) / TRAINED_SERIES_COUNT / (days - 5) for name, size in after.items()}
    parts = ", ".join(f"{name} {size:,.0f}" for name, size in sorted(growth.items()) if size)
    print(f"Growth: {sum(growth.values()):,.0f} bytes a series a day ({parts})")
    print(f"Weights: {after['weights'] / TRAINED_SERIES_COUNT / 1000:,.0f} kB a series")


def _advance_day(project: Project, data: pd.DataFrame, number: int) -> pd.Timestamp:
    """Start day `number`: age the transaction logs by a day and write the day's input file."""
    today = START + number * DAY
    for entry in Path(project.store.url).glob("*/_delta_log/*"):
        os.utime(entry, (entry.stat().st_mtime - DAY.total_seconds(),) * 2)
    select_available_rows(data, today, today - DAY).to_csv(
        project.directory / "incoming" / f"{number}.csv", index=False
    )
    return today


def _measure_table_bytes(project: Project) -> dict[str, int]:
    return {
        table.name: sum(path.stat().st_size for path in Path(project.store.url, table.name).rglob("*.*"))
        for table in tables.TABLES
    }


@main.command("follow")
def benchmark_follow() -> None:
    """The delay from a file's arrival to its forecast, for a 15-minute job with a rolling 24-hour horizon."""
    data, quarter, delays = simulate_load(1, 3, "15min"), pd.Timedelta(minutes=15), []
    with create_temporary_project(
        select_available_rows(data, START), every="15min", horizon="24h", wait="10min"
    ) as project:
        list(ticks.run_project_tick(project, int(START.timestamp())))
        for number in range(1, 6):
            origin = START + number * quarter
            arguments = ["run", "--follow", "--project", str(project.directory), "--at", origin.isoformat()]
            with subprocess.Popen([*SWARMCAST, *arguments], stdout=subprocess.PIPE, text=True) as process:
                assert process.stdout
                next(line for line in process.stdout if "waiting" in line)
                rows = select_available_rows(data, origin, origin - quarter)
                rows.to_csv(project.directory / "incoming" / f"{number}.csv", index=False)
                arrival_time = time.perf_counter()
                next(line for line in process.stdout if "published" in line)
                delays.append(time.perf_counter() - arrival_time)
                process.terminate()
    print(f"From a file to its forecast: median {median(delays):.2f} s, longest {max(delays):.2f} s")


if __name__ == "__main__":
    main()
