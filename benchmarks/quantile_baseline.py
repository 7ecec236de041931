"""A gradient-boosted quantile baseline: one model for each series and level, refitted every 56 days.

It adds the covariates' leads and lags, residual load and the other series' main covariate to the features of
`lightgbm_baseline.py`. Its settings were not searched.

python benchmarks/quantile_baseline.py DATA_DIRECTORY TASK END OUT.parquet
"""

import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from lightgbm_baseline import build_features
from tasks import DECILES, TASKS, Task

SETTINGS = {
    "objective": "quantile",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "feature_fraction": 0.7,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "num_threads": 1,
    "verbosity": -1,
}
TREE_COUNTS = {0.1: 200, 0.3: 200, 0.5: 600, 0.7: 200, 0.9: 200}  # by quantile level
REFIT_DAYS, HALF_LIFE_DAYS = 56, 365
NEIGHBOR_HOURS = (-2, -1, 1, 2)
LEVEL_FEATURES = ["lag1", "lag2", "lag3", "week", "last", "min", "max"]


def compute_main_covariate(task: Task, rows: pd.DataFrame) -> pd.Series:
    """Return residual load if the task has its parts, and otherwise the first covariate."""
    renewables = [name for name in task.future if name.startswith(("solar", "wind")) and "forecast" in name]
    return rows["load_forecast"] - rows[renewables].sum(axis=1) if renewables else rows[task.future[0]]


def backtest_series(task: Task, rows: pd.DataFrame, main_covariates: pd.DataFrame) -> pd.DataFrame:
    step = rows["time"].diff().min()
    rows, steps_per_hour = rows.set_index("time").asfreq(step), pd.Timedelta(hours=1) // step
    day = np.asarray((rows.index.tz_localize(None) - pd.Timestamp(task.start)).days)
    table = build_features(task, rows, day // task.days, 24 * steps_per_hour)
    last_known = day.searchsorted(day, side="right") - 1  # a covariate is known to the end of its day
    shifted = {
        f"{name}{hours:+}h": rows[name].to_numpy()[
            np.clip(np.arange(len(rows)) + hours * steps_per_hour, 0, last_known)
        ]
        for name in task.future
        for hours in NEIGHBOR_HOURS
    }
    if task.is_generation:
        level = np.zeros(len(rows))
    else:
        level = (rows["day_ahead_price"] if "day_ahead_price" in rows else table["mean"]).to_numpy()
    table = table.assign(**shifted, **{name: table[name] - level for name in LEVEL_FEATURES})
    inputs = np.hstack([table.to_numpy(float), main_covariates.reindex(rows.index).to_numpy(float)])
    target, quantiles = rows[task.target].to_numpy() - level, np.full((len(rows), len(TREE_COUNTS)), np.nan)
    for first in range(0, day[-1] + 1, REFIT_DAYS):
        is_training, is_test = (day < first) & ~np.isnan(target), (day >= first) & (day < first + REFIT_DAYS)
        weights = 0.5 ** ((first - day[is_training]) / HALF_LIFE_DAYS)
        dataset = lightgbm.Dataset(inputs[is_training], target[is_training], weight=weights)
        for column, (alpha, tree_count) in enumerate(TREE_COUNTS.items()):
            model = lightgbm.train(SETTINGS | {"alpha": alpha}, dataset, tree_count)
            quantiles[is_test, column] = level[is_test] + model.predict(inputs[is_test], num_threads=1)
    known = pd.DataFrame(np.sort(quantiles), columns=list(TREE_COUNTS))
    deciles = known.reindex(columns=DECILES).interpolate(axis=1).rename(columns=lambda q: f"q{100 * q:.0f}")
    return deciles.assign(time=rows.index, forecast=deciles["q50"])[day >= 0]


if __name__ == "__main__":
    directory, name, end, out = sys.argv[1:]
    task = TASKS[name]
    data = task.read_data(Path(directory)).sort_values("time")
    data = data[data["time"] < end]
    main = data.assign(main=compute_main_covariate(task, data)).pivot(
        index="time", columns="series", values="main"
    )
    forecasts = (
        backtest_series(task, rows, main).assign(series=series) for series, rows in data.groupby("series")
    )
    pd.concat(forecasts).to_parquet(out)
