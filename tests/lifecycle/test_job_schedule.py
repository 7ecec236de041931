import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from support.simulated import parse_utc_seconds

from swarmcast.job import Job
from swarmcast.lifecycle.job_schedule import JobSchedule
from swarmcast.spans import Span

BERLIN = "Europe/Berlin"


def build_schedule(**options):
    job = Job.parse({"timezone": BERLIN} | options).resolve_defaults("load", Span(3600))
    return JobSchedule(job, parse_utc_seconds("2025-03-20", BERLIN))


def list_search_days(schedule, origin_count):
    last, days = schedule.first_origin, []
    for origin in schedule.origins.get_times(1, origin_count).tolist():
        if schedule.is_due(schedule.job.optimize_every, last, origin):
            last = origin
            days.append(pd.Timestamp(origin, unit="s", tz=BERLIN).strftime("%m-%d %H"))
        assert schedule.find_last_search_origin(origin) == last
    return days


def test_is_due_follows_local_clock_for_days_but_not_hours():
    assert list_search_days(build_schedule(every="1h", optimize_every="6d"), 300) == ["03-26 00", "04-01 00"]
    assert list_search_days(build_schedule(every="1h", optimize_every="144h"), 300) == [
        "03-26 00",
        "04-01 01",
    ]


def test_is_due_applies_local_cron_at_next_origin():
    assert list_search_days(build_schedule(optimize_every="30 3 * * sun"), 15) == ["03-24 00", "03-31 00"]
    assert list_search_days(build_schedule(optimize_every="0 0 1 * *"), 15) == ["04-01 00"]


@given(st.integers(1, 9), st.integers(0, 40), st.integers(0, 40))
def test_is_due_counts_from_first_origin(period, last, elapsed_count):
    schedule = build_schedule()
    expected = any(day % period == 0 for day in range(last + 1, last + elapsed_count + 1))
    assert (
        schedule.is_due(
            Span(period, "d"),
            schedule.origins.get_time(last),
            schedule.origins.get_time(last + elapsed_count),
        )
        == expected
    )


def test_list_evaluation_origins_returns_one_per_day():
    schedule = build_schedule(every="1h")
    days = [parse_utc_seconds(f"2025-03-{day}", BERLIN) for day in (20, 21, 22)]
    assert schedule.list_evaluation_origins(days[2] + 3600) == days
    assert schedule.list_evaluation_origins(days[2], 1) == [days[1]]
