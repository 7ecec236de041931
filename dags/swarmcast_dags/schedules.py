"""When Airflow triggers a job. An extra run is harmless, because each step does only what is due."""

from datetime import datetime, timedelta, timezone
from math import gcd

from airflow.sdk import MultipleCronTriggerTimetable
from pendulum import FixedTimezone

from swarmcast.pipeline.project import LiveJob

HOUR = 3600
CLOCK_CHANGE_SCAN_DAYS = 372  # a year and a week include every annual clock change


def build_timetable(job: LiveJob) -> MultipleCronTriggerTimetable:
    """Trigger at each origin of `job`, at each deadline for late inputs, and once when first unpaused."""
    issue_seconds = job.issue_at.hour * HOUR + job.issue_at.minute * 60 + job.issue_at.second
    deadline_seconds = issue_seconds + job.wait.seconds
    # A period in seconds shifts against the local hour at a clock change, so its expression names no hour.
    if job.every and job.every.unit == "s":
        expressions = [_build_hourly_cron(gcd(job.every.seconds, HOUR), issue_seconds, deadline_seconds)]
    elif _is_issued_during_clock_change(job):
        expressions = [_build_hourly_cron(HOUR, issue_seconds, deadline_seconds)]
    else:
        hour, minute = divmod(_ceil_to_minutes(issue_seconds), 60)
        expressions = [f"{minute} {hour % 24} * * *"]
        if job.wait.seconds:
            expressions.append(_build_hourly_cron(HOUR, deadline_seconds))
    return MultipleCronTriggerTimetable(*expressions, timezone=_convert_timezone(job), run_immediately=True)


def _is_issued_during_clock_change(job: LiveJob) -> bool:
    """At an ambiguous local time, the origin is the first occurrence and Airflow picks the second."""
    today = datetime.combine(datetime.now(job.zone), job.issue_at, job.zone)
    origins = (today + timedelta(days) for days in range(CLOCK_CHANGE_SCAN_DAYS))
    return any(origin.utcoffset() != origin.replace(fold=1).utcoffset() for origin in origins)


def _build_hourly_cron(period_seconds: int, *offsets_seconds: int) -> str:
    shifts = range(0, HOUR, period_seconds)
    minutes = {_ceil_to_minutes(offset + shift) % 60 for offset in offsets_seconds for shift in shifts}
    return f"{','.join(map(str, sorted(minutes)))} * * * *"


def _ceil_to_minutes(seconds: int) -> int:
    return -(-seconds // 60)


def _convert_timezone(job: LiveJob) -> str | FixedTimezone:
    if isinstance(job.zone, timezone):
        return FixedTimezone(int(job.zone.utcoffset(None).total_seconds()))
    return str(job.zone)
