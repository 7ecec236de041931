"""The forecast DAG after an edit of its job, run by `dag.test()` with no scheduler and no optimize DAG."""

from local_airflow import LocalAirflow
from support.live import create_waiting_project

from swarmcast.pipeline.project import CONFIG_FILE_NAME
from swarmcast.pipeline.views import query_frame


def test_forecast_dag_publishes_from_new_model_after_job_edit(tmp_path):
    live = create_waiting_project(tmp_path / "grid")
    config_path = live.project.directory / CONFIG_FILE_NAME
    config_path.write_text(config_path.read_text().replace('horizon = "24h"', 'horizon = "12h"'))
    live.write_pending_file()

    airflow = LocalAirflow(tmp_path / "airflow", live.project.directory)
    airflow.migrate_database()
    try:
        exit_status = airflow.spawn("test", "dags", "test", "swarmcast.grid.forecast.load").wait()
    finally:
        airflow.stop()
    assert exit_status == 0, (airflow.home / "test.log").read_text()

    published = live.query_forecasts()
    searches = query_frame(live.project, "select id, cause from models where start = 'cold' order by origin")
    assert searches["cause"].tolist() == ["first_model", "job_edited"]
    assert published["model"].tolist() == [searches["id"].iloc[-1]] * 12
    assert published["fallback"].isna().all()
