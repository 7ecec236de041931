"""CPU seconds of a daily ingest, as the series count, the history and the number of old files grow.

python benchmarks/ingest.py --series 1000 --days 365 --files 10000
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from swarmcast.pipeline.project import Project
from swarmcast.pipeline.stages.ingest import append, ingest_sources

TODAY = pd.Timestamp("2025-01-01", tz="UTC")


def build_panel(series_count: int, first_day: int, day_count: int) -> pd.DataFrame:
    """Return hourly rows starting `first_day` days after TODAY. Values are deterministic."""
    times = pd.date_range(TODAY + pd.Timedelta(days=first_day), periods=24 * day_count, freq="h")
    rows = pd.MultiIndex.from_product([[f"s{number}" for number in range(series_count)], times])
    frame = rows.to_frame(index=False, name=["series", "time"])
    return frame.assign(load=np.round(100 + np.sin(frame["time"].dt.hour + rows.codes[0]), 3))


def measure_ingest(series_count: int, day_count: int, file_count: int) -> tuple[float, float]:
    """Return the median CPU seconds of five ingests of overlapping files, and of five idle ingests."""
    with TemporaryDirectory() as name:
        directory = Path(name)
        project = Project.parse(directory, {"jobs": {"load": {}}, "sources": {"incoming": {"path": "in"}}})
        (directory / "in").mkdir()
        for first in range(-day_count, 0, 30):
            append(project, build_panel(series_count, first, min(30, -first)), bulk=True)
        for number in range(file_count):
            (directory / f"in/old-{number}.csv").write_text("time,series,load\n2020-01-01T00:00Z,s0,1\n")
        ingest_sources(project, 0)
        cpu_seconds = []
        for day in range(5):
            build_panel(series_count, day - 1, 2).to_csv(directory / f"in/{day}.csv", index=False)
            for added in (24 * series_count, 0):
                start_time = time.process_time()
                assert ingest_sources(project, int(TODAY.timestamp()) + 86_400 * (day + 1)).added == added
                cpu_seconds.append(time.process_time() - start_time)
    return float(np.median(cpu_seconds[::2])), float(np.median(cpu_seconds[1::2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"series": 1000, "days": 365, "files": 10_000}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    arguments = parser.parse_args()
    cases = [
        (arguments.series, 5, 0),
        (arguments.series, arguments.days, 0),
        (arguments.series, 5, arguments.files),
    ]
    results = {case: measure_ingest(*case) for case in [*cases, (10 * arguments.series, 5, 0)]}
    print("series  days  old files  ingest s  ratio  idle s")
    for (series_count, day_count, file_count), (busy, idle) in results.items():
        print(
            f"{series_count:6} {day_count:5} {file_count:10} "
            f"{busy:9.2f} {busy / results[cases[0]][0]:6.2f} {idle:7.3f}"
        )


if __name__ == "__main__":
    main()
