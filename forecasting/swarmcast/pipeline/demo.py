"""A project on the simulated load of three towns, with its history up to the present."""

from pathlib import Path

import numpy as np
import pandas as pd

from swarmcast.arrays import Floats, Ints
from swarmcast.errors import SettingsError
from swarmcast.pipeline.initialization import create_project
from swarmcast.pipeline.project import CONFIG_FILE_NAME, LiveJob, Project
from swarmcast.pipeline.stages.ingest import append
from swarmcast.spans import DAY
from swarmcast.timeseries.working_days import list_holidays
from swarmcast_storage.read_options import ReadOptions

TIMEZONE, HOLIDAY_REGION = "Europe/Berlin", "DE"
TOWNS = {"harbour": (420.0, 0.7), "hills": (95.0, 0.15), "old-town": (240.0, 0.4)}  # (MW, industrial share)
HISTORY_DAYS, WEATHER_DAYS, REPLAYED_DAYS = 400, 14, 28
JOB_OPTIONS = {
    "target": "load",
    "future": "temperature",
    "timezone": TIMEZONE,
    "holidays": HOLIDAY_REGION,
    "optimize_every": "14d",
}


def prepare_demo_project(directory: Path, now: int) -> Project:
    """Create the demo project, or extend the data of an existing one up to `now`."""
    job = LiveJob.parse(JOB_OPTIONS)
    if not (directory / CONFIG_FILE_NAME).exists():
        create_project(directory, job, ReadOptions())
    project = Project.open(directory)
    if project.jobs != {"load": job}:
        raise SettingsError(f"{directory} contains another project; choose a new directory for the demo")
    frame = pd.concat(simulate_town(town, now) for town in TOWNS)
    append(project, frame, name="simulated", bulk=True, series="series")
    return project


def simulate_town(town: str, now: int) -> pd.DataFrame:
    """Return hourly load until `now`, and temperature beyond it. A day's values depend only on its date."""
    days = np.arange(now // DAY - HISTORY_DAYS, now // DAY + WEATHER_DAYS)
    seconds = np.arange(days[0] * DAY, (days[-1] + 1) * DAY, 3600)
    time = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(TIMEZONE)
    hour, (scale_mw, industrial_share) = time.hour.to_numpy(), TOWNS[town]
    season = -np.cos(2 * np.pi * (time.day_of_year.to_numpy() - 20) / 365)
    temperature = (
        10
        + 9 * season
        - 3.5 * np.cos(2 * np.pi * (hour - 3) / 24)
        + 4 * _generate_smooth_noise(days, "weather", 72)
    )
    holidays = [day for year in set(time.year) for day in list_holidays(HOLIDAY_REGION, year)]
    is_working_day = (time.day_of_week < 5) & ~pd.Index(time.date).isin(holidays)
    residential_load = (
        0.6
        + 0.25 * _compute_gaussian_peak(hour, np.where(is_working_day, 7.5, 10), 2)
        + 0.45 * _compute_gaussian_peak(hour, 19, 2.6)
    )
    industrial_load = 0.6 + is_working_day * 0.55 * _compute_gaussian_peak(hour, 12.5, 4.5)
    weather_load = 0.02 * np.maximum(0, 14 - temperature) + 0.015 * np.maximum(0, temperature - 21)
    load = (
        scale_mw
        * ((1 - industrial_share) * (residential_load + weather_load) + industrial_share * industrial_load)
        * (1 + 0.015 * _generate_smooth_noise(days, town, 5))
    )
    load = np.where(seconds + 3600 <= now, load.round(1), np.nan)
    return pd.DataFrame({"series": town, "time": time, "load": load, "temperature": temperature.round(1)})


def _compute_gaussian_peak(hour: Floats, peak: Floats | float, width: float) -> Floats:
    return np.asarray(np.exp(-0.5 * ((hour - peak) / width) ** 2))


def _generate_smooth_noise(days: Ints, seed_text: str, window_hours: int) -> Floats:
    """Return hourly noise of unit variance, as a moving average over `window_hours`."""
    padded_days = range(int(days[0]) - window_hours // 24 - 1, int(days[-1]) + 1)
    noise = np.concatenate(
        [np.random.default_rng([day, *seed_text.encode()]).normal(size=24) for day in padded_days]
    )
    return np.convolve(noise, np.ones(window_hours) / np.sqrt(window_hours), "valid")[-24 * len(days) :]
