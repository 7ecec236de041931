"""A gradient-boosted baseline: one model per series, L1 loss, 400 trees, refitted every 28 days.

python benchmarks/lightgbm_baseline.py DATA_DIRECTORY TASK END OUT.parquet
"""

import sys
from pathlib import Path

import holidays
import lightgbm
import numpy as np
import pandas as pd
from tasks import TASKS, Task

SETTINGS = {"objective": "l1", "learning_rate": 0.05, "num_leaves": 63, "num_threads": 1, "verbosity": -1}
TREE_COUNT, REFIT_DAYS = 400, 28


def build_features(task: Task, rows: pd.DataFrame, period: np.ndarray, cycle: int) -> pd.DataFrame:
    """Return one row per step, using only targets before its origin. `period` numbers the origins."""
    index, target, times = np.arange(len(rows)), rows[task.target].ffill(), rows.index
    origin = period.searchsorted(period)
    lead = index - origin

    def take_values(values: pd.Series, positions: np.ndarray) -> np.ndarray:
        return np.where(positions >= 0, values.to_numpy()[np.maximum(positions, 0)], np.nan)

    columns = {
        f"lag{days}": take_values(target, index - (days + lead // cycle) * cycle) for days in (1, 2, 3)
    }
    columns |= {
        "week": take_values(target, index - 7 * cycle),
        "last": take_values(target, origin - 1),
        "lead": lead,
    }
    for name in ("mean", "min", "max"):
        columns[name] = take_values(target.rolling(cycle).agg(name), origin - 1)
    columns |= {
        "clock": times.hour * 60 + times.minute,
        "weekday": times.day_of_week,
        "day": times.day_of_year,
    }
    if task.holidays:
        country, _, region = task.holidays.partition("-")
        calendar = holidays.country_holidays(country, region or None, years=set(times.year))
        columns["holiday"] = pd.Index(times.date).isin(list(calendar))
    for name in task.future:
        columns[name] = covariate = rows[name].to_numpy()
        columns |= {
            f"{name}{days}": covariate - take_values(rows[name], index - days * cycle) for days in (1, 7)
        }
    return pd.DataFrame(columns)


def backtest_series(task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    step = rows["time"].diff().min()
    rows = rows.set_index("time").asfreq(step)
    day = np.asarray((rows.index.tz_localize(None) - pd.Timestamp(task.start)).days)
    table = build_features(task, rows, day // task.days, pd.Timedelta(days=1) // step)
    # Trees cannot extrapolate, so they learn the distance from the last day's mean.
    level, relative = table["mean"].to_numpy(), ["lag1", "lag2", "lag3", "week", "last", "min", "max"]
    inputs = table.assign(**{name: table[name] - level for name in relative}).to_numpy(float)
    target, forecast = rows[task.target].to_numpy() - level, np.full(len(rows), np.nan)
    for first in range(0, day[-1] + 1, REFIT_DAYS):
        is_training, is_test = (day < first) & ~np.isnan(target), (day >= first) & (day < first + REFIT_DAYS)
        model = lightgbm.train(
            SETTINGS, lightgbm.Dataset(inputs[is_training], target[is_training]), TREE_COUNT
        )
        forecast[is_test] = level[is_test] + model.predict(inputs[is_test], num_threads=1)
    return pd.DataFrame({"time": rows.index, "forecast": forecast})[day >= 0]


if __name__ == "__main__":
    directory, name, end, out = sys.argv[1:]
    data = TASKS[name].read_data(Path(directory)).sort_values("time")
    groups = data[data["time"] < end].groupby("series")
    pd.concat(backtest_series(TASKS[name], rows).assign(series=series) for series, rows in groups).to_parquet(
        out
    )
