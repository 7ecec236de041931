"""The delay from a file's arrival to its forecast under Airflow, for a 15-minute job with a 24-hour horizon.

    PYTHONPATH=tests:scripts python benchmarks/airflow_delay.py [--series N] [--origins N]

The job runs live, so each origin after the first takes a quarter of an hour.
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
from support.live import InspectableAirflow, WaitingProject, create_waiting_project, run_airflow
from support.servers import wait_until

from swarmcast_storage.tables import FORECASTS

INTERVAL_SECONDS = 900


def measure_delay(airflow: InspectableAirflow, live: WaitingProject) -> float:
    def is_published() -> bool:
        rows = live.project.store.read_rows(FORECASTS, None, ["series"], origin=live.origin)
        return len(rows) == live.pending_rows["series"].nunique()

    wait_until(lambda: not airflow.query_tasks("forecast.load", "%", "running"))
    assert not is_published()
    start_time = time.monotonic()
    live.write_pending_file()
    wait_until(is_published, "the forecast", interval=0.25)
    seconds = time.monotonic() - start_time
    assert live.query_forecasts()["fallback"].isna().all()
    return seconds


def main(directory: Path, series: int, origins: int) -> None:
    if (
        remaining_seconds := -time.time() % INTERVAL_SECONDS
    ) < 240:  # Airflow would not be up before this origin's deadline
        time.sleep(remaining_seconds + 1)
    live = create_waiting_project(directory / "live", series, days=365, step="15min", every="15min")
    with run_airflow(directory / "airflow", live.project) as airflow:
        airflow.wait_until_idle()
        for _ in range(origins):
            time.sleep(
                max(0, live.origin + 30 - time.time())
            )  # a meter's file comes a little after the origin
            print(f"{series} series: {measure_delay(airflow, live):.1f} s from file to forecast", flush=True)
            later = live.pending_rows.assign(
                time=live.pending_rows["time"] + pd.Timedelta(seconds=INTERVAL_SECONDS)
            )
            live = WaitingProject(live.project, live.origin + INTERVAL_SECONDS, later)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=1)
    parser.add_argument("--origins", type=int, default=1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), **vars(parser.parse_args()))
