from support.projects import NAIVE_MODEL_FLAGS, SimulatedProject, get_day_start, simulate_panel

from swarmcast.pipeline.repositories.forecasts import list_forecast_origins, read_forecast_columns
from swarmcast.pipeline.repositories.withdrawals import (
    WithdrawalRecord,
    append_reversal,
    append_withdrawal,
    list_active_withdrawals,
)
from swarmcast_storage.store import Store
from swarmcast_storage.tables import FORECASTS


def test_list_active_withdrawals_omits_undone_ones(tmp_path):
    store = Store(tmp_path / "store")
    store.create()
    append_reversal(store, append_withdrawal(store, WithdrawalRecord(at=10, batch=1, input="incoming/a.csv")))
    append_withdrawal(store, WithdrawalRecord(at=20, batch=1, start=0, end=3600))
    expected = WithdrawalRecord(at=20, batch=1, start=0, end=3600, id=2, number=2)
    assert list_active_withdrawals(store) == [expected]


def test_forecast_queries_filter_by_series_and_origin(tmp_path):
    data = simulate_panel("early", "late")
    data = data[(data["series"] == "early") | (data["time"] >= get_day_start(0))]
    snapshot = (
        SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS, data=data)
        .run_daily_ticks(0, 1)
        .project.store.open_snapshot(FORECASTS)
    )
    origins = [int(get_day_start(day_index).timestamp()) for day_index in (0, 1)]
    assert list_forecast_origins(snapshot, "load") == origins
    assert list_forecast_origins(snapshot, "load", "late") == origins[1:]
    rows = read_forecast_columns(snapshot, "load", ["series"], ["early", "late"], (origins[0], origins[0]))
    assert rows.to_pylist() == [{"series": "early"}]
