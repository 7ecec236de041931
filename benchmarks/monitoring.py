"""Time `swarmcast serve`: each route on a large project, and the API under 50 readers while ticks run.

    python benchmarks/monitoring.py [--series 10000] [--ticking 200]

The large project is four weeks of one real replay, copied to every series with its numbers perturbed.
"""

import argparse
import asyncio
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from tenacity import retry, stop_after_delay, wait_fixed

from swarmcast.pipeline.project import Project
from swarmcast_storage.tables import FORECASTS, SCORES

SWARMCAST = [str(Path(sys.executable).with_name("swarmcast"))]
DAYS = pd.date_range("2024-01-01", periods=60)
READERS = 50
ROUTES = [
    "/metrics",
    "/",
    "/?search=77",
    "/series?series=s0",
    "/health",
    "/api/v1/series",
    "/api/v1/origins",
    "/api/v1/forecasts?series=s0",
    "/api/v1/forecasts",
    "/api/v1/forecasts?format=csv",
]


def run_cli(*arguments: object) -> None:
    subprocess.run([*SWARMCAST, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def create_replayed_project(directory: Path, series_count: int, day_count: int) -> Path:
    """Create a project of hourly series, with a forecast on each of `day_count` days before DAYS[50]."""
    times, rng = pd.date_range(DAYS[0], DAYS[-1], freq="h"), np.random.default_rng(0)
    shape = 100 + 20 * np.sin(np.arange(len(times)) * np.pi / 12)
    parts = ({"series": f"s{n}", "time": times, "load": rng.normal(shape, 2)} for n in range(series_count))
    directory.mkdir()
    pd.concat(map(pd.DataFrame, parts)).to_parquet(directory / "history.parquet", index=False)
    run_cli(
        "init",
        directory / "project",
        directory / "history.parquet",
        "--model",
        "seasonal-naive",
        "--timezone",
        "UTC",
    )
    run_cli("replay", "--project", directory / "project", "--start", DAYS[50 - day_count], "--end", DAYS[50])
    return directory / "project"


def replicate_series(project: Path, series_count: int) -> None:
    """Copy the first series' forecasts and scores to the other series, one origin at a time."""
    store, rng = Project.open(project).store, np.random.default_rng(0)
    names = np.array([f"s{n}" for n in range(1, series_count)])
    for table in (FORECASTS, SCORES):
        for _, rows in store.read_rows(table).to_pandas().groupby("origin"):
            copies = rows.iloc[np.tile(np.arange(len(rows)), len(names))].assign(
                series=names.repeat(len(rows))
            )
            for name in copies.select_dtypes(float):
                copies[name] *= rng.lognormal(0, 0.1, len(copies))
            store.append_rows(table, pa.Table.from_pandas(copies, table.schema))


@contextmanager
def run_server(project: Path) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    command, url = (
        [*SWARMCAST, "serve", "--project", str(project), "--port", str(port)],
        f"http://127.0.0.1:{port}",
    )
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            retry(stop=stop_after_delay(60), wait=wait_fixed(0.1))(httpx.get)(f"{url}/openapi.json")
            yield url, psutil.Process(server.pid)
        finally:
            server.terminate()


def time_routes(project: Path) -> None:
    store, start_time = Project.open(project).store, time.perf_counter()
    rows = len(store.read_rows(SCORES))
    read_seconds = time.perf_counter() - start_time
    print(f"Reading all {rows:,} rows of scores takes {read_seconds:.2f} s.")
    print(f"{'route':30} first s  (CPU s) / that read   again s")
    with run_server(project) as (url, server), httpx.Client(base_url=url, timeout=60) as client:
        for route in ROUTES:
            (project / "swarmcast.toml").touch()  # which makes the server clear its cache
            before = sum(server.cpu_times()[:2])
            first_seconds = client.get(route).raise_for_status().elapsed.total_seconds()
            cpu = sum(server.cpu_times()[:2]) - before
            cached_seconds = min(
                client.get(route).raise_for_status().elapsed.total_seconds() for _ in range(3)
            )
            print(
                f"{route:30} {first_seconds:7.2f}  {cpu:7.2f} "
                f"{first_seconds / read_seconds:11.1f} {cached_seconds:9.3f}"
            )
        print(f"The server holds {server.memory_info().rss / 1e6:.0f} MB.")


async def measure_latencies(work: object, url: str, series_count: int) -> list[float]:
    """Return the request latencies of concurrent readers during `work`. Raises on a bad response."""
    task, seconds = asyncio.ensure_future(work), []

    async def run_reader(rng: np.random.Generator) -> None:
        async with httpx.AsyncClient(base_url=url, timeout=60, verify=False) as client:
            while not task.done():
                response = await client.get(f"/api/v1/forecasts?series=s{rng.integers(series_count)}")
                assert len(response.raise_for_status().json()["rows"]) == 24
                seconds.append(response.elapsed.total_seconds())

    await asyncio.gather(task, *(run_reader(np.random.default_rng(seed)) for seed in range(READERS)))
    return seconds


def time_readers(project: Path, series_count: int) -> None:
    def run_ticks() -> None:
        for day in DAYS[50:53]:
            run_cli("run", "--project", project, "--at", day, "--workers", 1)

    with run_server(project) as (url, server):
        for name, work in (("idle", lambda: time.sleep(5)), ("during 3 ticks", run_ticks)):
            start_time, before = time.perf_counter(), sum(server.cpu_times()[:2])
            seconds = asyncio.run(measure_latencies(asyncio.to_thread(work), url, series_count))
            rate, cpu = (
                len(seconds) / (time.perf_counter() - start_time),
                sum(server.cpu_times()[:2]) - before,
            )
            median, p99 = 1000 * np.percentile(seconds, [50, 99])
            print(
                f"{READERS} readers, {name}: {len(seconds):,} requests and no error, {rate:.0f} a second, "
                f"median {median:.0f} ms, p99 {p99:.0f} ms, {1000 * cpu / len(seconds):.1f} CPU ms each"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10_000, help="in the large project")
    parser.add_argument("--ticking", type=int, default=200, help="series in the project that ticks")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        large = create_replayed_project(Path(temporary_directory, "large"), 1, day_count=29)
        replicate_series(large, arguments.series)
        time_routes(large)
        time_readers(
            create_replayed_project(Path(temporary_directory, "ticking"), arguments.ticking, day_count=2),
            arguments.ticking,
        )
