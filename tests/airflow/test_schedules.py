import pendulum
from airflow.serialization.decoders import decode_timetable
from airflow.serialization.encoders import encode_timetable
from airflow.timetables.base import TimeRestriction
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.simulated import parse_utc_seconds

from swarmcast.pipeline.project import LiveJob
from swarmcast.spans import DAY, Span
from swarmcast.timeseries.calendar import build_origin_grid
from swarmcast_dags.schedules import build_timetable


def list_trigger_times(job, start, end):
    """Return the times at which the scheduler would start a run, from the serialized timetable."""
    timetable = decode_timetable(encode_timetable(build_timetable(job)))
    bounds = TimeRestriction(pendulum.from_timestamp(start), pendulum.from_timestamp(end), catchup=True)
    timestamps, last = [], None
    while run := timetable.next_dagrun_info(last_automated_data_interval=last, restriction=bounds):
        timestamps.append(run.run_after.int_timestamp)
        last = run.data_interval
    return timestamps


@settings(max_examples=60)
@given(
    zone=st.sampled_from([None, "+10:00", "-03:30", "Europe/Berlin", "America/New_York", "Asia/Kathmandu"]),
    day=st.sampled_from(["2025-03-08", "2025-03-29", "2025-10-25", "2025-11-01"]),
    every=st.sampled_from([None, "15min", "1h", "90min", "6h", "24h", "1d", "2d"]),
    issue_at=st.sampled_from(["00:00", "02:30", "11:00", "23:45"]),
    wait=st.sampled_from(["0", "10min", "3h"]),
)
@example(zone="Europe/Berlin", day="2025-03-29", every="1d", issue_at="02:30", wait="0")
@example(zone="Europe/Berlin", day="2025-10-25", every="1d", issue_at="02:30", wait="0")
@example(zone="Europe/Berlin", day="2025-10-25", every="15min", issue_at="00:00", wait="0")
def test_build_timetable_triggers_at_every_origin_and_deadline_across_clock_changes(
    zone, day, every, issue_at, wait
):
    job = LiveJob.parse({"timezone": zone, "every": every, "issue_at": issue_at, "wait": wait})
    start = parse_utc_seconds(day)
    origins = build_origin_grid(job.resolve_defaults("load", Span(900)), start).get_times_between(
        start, start + 2 * DAY
    )
    expected = {*origins, *(origins + job.wait.seconds)}
    assert expected
    assert expected <= set(list_trigger_times(job, start, max(expected)))


def test_build_timetable_triggers_daily_job_once_per_day():
    job = LiveJob.parse({"timezone": "Europe/Berlin", "issue_at": "11:00"})
    days = [parse_utc_seconds(f"2025-03-{day} 11:00", "Europe/Berlin") for day in (29, 30, 31)]
    assert list_trigger_times(job, days[0], days[-1]) == days
