"""Small simulated series for tests."""

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcast.job import Job
from swarmcast.timeseries.history import History
from swarmcast.timeseries.panel import build_panel, resolve_job


def simulate_load(days=90, step="1h", zone="UTC", start="2024-01-01", seed=0, noise=1.0):
    """Simulate time, load and temperature: daily and weekly seasonality, heating demand and noise."""
    rng = np.random.default_rng(seed)
    first = pd.Timestamp(start, tz=zone)
    time = pd.date_range(first, first + pd.DateOffset(days=days), freq=step, inclusive="left")
    hour = np.asarray(time.hour + time.minute / 60)
    weather = np.interp(np.linspace(0, days, len(time)), np.arange(days + 1), rng.normal(0, 4, days + 1))
    temperature = 10 + weather - 3 * np.cos(2 * np.pi * (hour - 3) / 24)
    seasonality = 20 * np.sin(2 * np.pi * (hour - 8) / 24) - 12 * (time.day_of_week >= 5)
    load = 100 + seasonality + 2 * np.maximum(0, 14 - temperature) + rng.normal(0, noise, len(time))
    return pd.DataFrame({"time": time, "load": load, "temperature": temperature})


def build_history(frame, **options):
    """Build the History of a frame with `time`, a column for each variable, and optionally `available_at`."""
    if "available_at" not in frame:
        frame = frame.assign(available_at=pd.Series(pd.NaT, frame.index, "datetime64[us, UTC]"))
    rows = frame.melt(["time", "available_at"]).dropna(subset="value").assign(series="default")
    panel = build_panel(pa.Table.from_pandas(rows))
    return History("default", resolve_job(Job.parse(options), panel), panel["default"])


def parse_utc_seconds(text, zone="UTC"):
    return int(pd.Timestamp(text, tz=zone).timestamp())
