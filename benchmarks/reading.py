"""Time the reader beside `pandas.read_csv` with date parsing, at a tenth of the rows and at all of them.

python benchmarks/reading.py [ROWS]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from swarmcast_storage.reading import read_observations
from swarmcast_storage.writing import write_frame

RUN_COUNT = 3  # the median is shown


def write_sample(path: Path, row_count: int, series_count: int) -> None:
    rows_per_series = row_count // series_count
    frame = pd.DataFrame(
        {
            "meter": pd.Categorical.from_codes(
                np.arange(series_count).repeat(rows_per_series), [f"m{n}" for n in range(series_count)]
            ),
            "time": np.tile(pd.date_range("2005-01-01", periods=rows_per_series, freq="min"), series_count),
            "load": np.random.default_rng(0).uniform(0, 5000, series_count * rows_per_series).round(2),
        }
    )
    write_frame(frame if series_count > 1 else frame.drop(columns="meter"), path)


def read_with_pandas(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, parse_dates=["time"])


def measure_read(read: Callable[[Path], Any], path: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and the process's peak memory in MB."""
    wall, cpu = time.perf_counter(), time.process_time()
    read(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.perf_counter() - wall, time.process_time() - cpu, peak


def main(max_row_count: int = 10_000_000) -> None:
    print("series       rows  reader     wall s  CPU s  peak MB  wall ratio  CPU ratio")
    # A fresh process for each task gives each its own peak.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "load.csv")
        for series_count in (1, 100):
            for row_count in (max_row_count // 10, max_row_count):
                pool.submit(write_sample, path, row_count, series_count).result()
                baseline, swarmcast_result = (
                    np.median(
                        [pool.submit(measure_read, read, path).result() for _ in range(RUN_COUNT)], axis=0
                    )
                    for read in (read_with_pandas, read_observations)
                )
                for name, (wall, cpu, peak) in (("pandas", baseline), ("swarmcast", swarmcast_result)):
                    usage = f"{wall:7.2f} {cpu:6.2f} {peak:8.0f}"
                    ratios = f"{wall / baseline[0]:11.2f} {cpu / baseline[1]:10.2f}"
                    print(f"{series_count:6} {row_count:10,}  {name:9} {usage} {ratios}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
