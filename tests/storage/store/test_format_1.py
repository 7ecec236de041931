"""A project that the first release wrote from simulated data. It must never be written again.

It had 40 days of history and ticked on days 0 to 2. Its `tables.json` summarizes each table, and
`day-3.csv` is the release's next forecast, from `incoming/day-3.csv`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.projects import get_day_start, invoke_cli

from swarmcast.pipeline.project import Project
from swarmcast.pipeline.views import query_frame


@pytest.fixture
def project_directory(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path / "grid"


def test_format_1_store_opens_with_all_rows(project_directory):
    project = Project.open(project_directory)
    for table, expected in json.loads((project_directory / "tables.json").read_text()).items():
        rows = query_frame(project, f"select * from {table}")
        assert len(rows) == expected["rows"], table
        assert set(expected["columns"]) <= set(rows), table
        assert rows[list(expected["sums"])].sum().to_dict() == pytest.approx(expected["sums"]), table


def test_format_1_job_continues_from_stored_model(project_directory):
    project = Project.open(project_directory)
    stored = query_frame(project, "select id from models order by origin")["id"].tolist()
    invoke_cli("run", "--project", project_directory, "--at", get_day_start(3).isoformat())
    models = query_frame(project, "select start, parent, promoted from models order by origin")
    assert models[len(stored) :].to_numpy().tolist() == [["warm", stored[-1], True]]
    forecast = query_frame(project, "select forecast, fallback from forecasts order by time")[-24:]
    assert forecast["fallback"].isna().all()
    np.testing.assert_allclose(
        forecast["forecast"], pd.read_csv(project_directory / "day-3.csv")["forecast"], rtol=1e-3
    )
