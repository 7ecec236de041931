"""A forecaster whose faults a test can script, and a runner that keeps one series' state between ticks."""

import numpy as np
from support.simulated import build_history, parse_utc_seconds

from swarmcast.lifecycle.context import TickContext
from swarmcast.lifecycle.job_schedule import JobSchedule
from swarmcast.lifecycle.state import DataVersion, SeriesState
from swarmcast.lifecycle.tick import TickStep, run_tick
from swarmcast.models.contract import Forecaster, Model, Prediction
from swarmcast.spans import DAY


class ProfileForecaster(Forecaster):
    """Forecasts the mean of the last two weeks before its search, plus `offset`. Fine-tuning adds `step`."""

    offset = step = 0.0

    def __init__(self, job):
        super().__init__(job)
        self.search_origins, self.finetune_origins, self.warm_starts = [], [], []

    def optimize(self, view, rng, previous=None, pooled=None):
        self.search_origins.append(view.origin)
        self.warm_starts.append(previous)
        week = view.window_spec.seasonal_period
        profile = np.roll(view.target[-2 * week :].reshape(2, week).mean(axis=0), view.history_length)
        return Model({"profile": profile + self.offset})

    def finetune(self, model, view, rng):
        self.finetune_origins.append(view.origin)
        return Model({"profile": model.arrays["profile"] + self.step})

    def predict(self, model, view):
        point = model.arrays["profile"][
            (view.history_length + np.arange(view.window_spec.length)) % view.window_spec.seasonal_period
        ]
        return Prediction(point, point[:, None] + np.array(self.job.quantiles) - 0.5)


class SeriesRunner:
    def __init__(self, history, schedule):
        self.history, self.schedule, self.job = history, schedule, history.job
        self.forecaster, self.state, self.origin = ProfileForecaster(self.job), SeriesState(), None

    def run_tick(self, origin, steps=tuple(TickStep)):
        view = self.history.build_view(origin)
        context = TickContext(self.history, self.schedule, view, DataVersion(origin), lambda: self.forecaster)
        result = run_tick(context, self.state, steps)
        self.state, self.origin = result.state, origin
        return result.versions, result.forecast

    def forecast(self):
        """Repeat the last origin's forecast without training."""
        return self.run_tick(self.origin, [TickStep.PUBLISH])[1]


def create_runner(frame, first_origin="2024-02-01", **options):
    history = build_history(frame, **{"target": "load", "model": "naive"} | options)
    return SeriesRunner(history, JobSchedule(history.job, parse_utc_seconds(first_origin)))


def run_daily_tick(runner, day, steps=tuple(TickStep)):
    return runner.run_tick(runner.schedule.first_origin + day * DAY, steps)


def run_daily_ticks(runner, days):
    """Return the versions and the forecasts of the ticks on `days`."""
    results = [run_daily_tick(runner, day) for day in days]
    return [version for versions, _ in results for version in versions], [forecast for _, forecast in results]


def index_searches_by_day(runner, versions):
    first_origin = runner.schedule.first_origin
    return {
        (version.origin - first_origin) // DAY: version for version in versions if version.start == "cold"
    }
