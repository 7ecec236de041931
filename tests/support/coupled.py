"""A simulated market whose zones' prices depend on the residual load of the zone `hub`."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from swarmcast.job import Job
from swarmcast.timeseries.panel import build_panel, resolve_job
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import read_observations

START_TIME = pd.Timestamp("2024-01-01", tz="UTC")
MARKET_OPTIONS = {"target": "price", "future": "load,wind"}


def get_day_time(day_index):
    return START_TIME + pd.Timedelta(days=day_index)


def get_day_timestamp(day_index):
    return int(get_day_time(day_index).timestamp())


def simulate_autoregression(rng, step_count, coefficient=0.95):
    """Return an AR(1) process with unit variance."""
    return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.normal(size=step_count))


def simulate_market(day_count=90, zones=("east", "hub"), coupling=1.0, seed=0):
    """Each price is the zone's load less wind, plus `coupling` times twice the hub's, plus noise."""
    rng, times = np.random.default_rng(seed), pd.date_range(START_TIME, periods=24 * day_count, freq="h")
    frames = {
        zone: pd.DataFrame(
            {
                "series": zone,
                "time": times,
                "load": 100 + 10 * simulate_autoregression(rng, len(times)),
                "wind": 50 + 10 * simulate_autoregression(rng, len(times)),
            }
        )
        for zone in zones
    }
    hub_residual_load = frames["hub"]["load"] - frames["hub"]["wind"]
    for frame in frames.values():
        noise = 2 * rng.normal(size=len(times))
        frame["price"] = 200 + frame["load"] - frame["wind"] + 2 * coupling * hub_residual_load + noise
    return pd.concat(frames.values(), ignore_index=True)


def resolve_panel(frame, categorical=(), **options):
    """Return the resolved job and the panel of `frame`."""
    read_options = ReadOptions(series="series", categorical=categorical)
    panel = build_panel(read_observations(frame, read_options).table)
    return resolve_job(Job.parse(options), panel), panel
