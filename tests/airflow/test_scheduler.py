"""A real scheduler, API server and DAG processor, on SQLite with LocalExecutor."""

import pandas as pd
import psutil
from support.live import create_waiting_project, run_airflow

from swarmcast.pipeline.project import CONFIG_FILE_NAME
from swarmcast.pipeline.views import query_frame
from swarmcast.spans import DAY

EXTRA_CONFIG = """
[jobs.new]
issue_at = "{:%H:%M}"
[deliveries.desk]
path = "outgoing"
"""


def test_scheduler_publishes_forecast_for_new_file_while_search_hangs(tmp_path):
    live = create_waiting_project(tmp_path / "grid")
    with (tmp_path / "grid" / CONFIG_FILE_NAME).open("a") as config:
        config.write(EXTRA_CONFIG.format(pd.Timestamp(live.origin - DAY // 2, unit="s")))

    with run_airflow(tmp_path / "airflow", live.project) as airflow:
        search = psutil.Process(airflow.wait_for_task("optimize", "new.search", "running")[0].pid)
        search.suspend()
        airflow.wait_until_idle()
        assert live.query_forecasts().empty

        live.write_pending_file()
        [finish] = airflow.wait_for_task("forecast.load", "finish", "success")
        assert finish.run_id.startswith("asset_triggered")
        assert airflow.query_tasks("optimize", "new.search", "running")

        search.resume()
        airflow.wait_for_task("optimize", "new.finish", "success")
        airflow.wait_for_task("forecast.new", "finish", "success")
        airflow.wait_for_task("maintain", "maintain", "success")
        airflow.wait_for_task("redeliver", "redeliver", "success")
        assert airflow.list_listen_addresses() == {"127.0.0.1"}

    published = live.query_forecasts()
    assert list(published["time"]) == list(pd.date_range(published["origin"][0], periods=24, freq="h"))
    assert published["fallback"].isna().all()
    assert (published["q10"] < published["q90"]).all()
    delivered = pd.concat(map(pd.read_csv, (tmp_path / "grid/outgoing").rglob("*.csv")))
    assert set(published["model"]) <= set(delivered["model"])

    # The new job's first forecast waited for its search.
    new = query_frame(live.project, "select fallback_kind, epoch(origin) as at from health where job = 'new'")
    searched = query_frame(live.project, "select epoch(origin) as at from models where job = 'new'")
    assert list(new["fallback_kind"].isna()) == [True]
    assert list(searched["at"]) == [new["at"][0]]
