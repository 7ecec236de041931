"""`auto`'s MAE over seasonal naive's after a lasting change in a series, as Markdown.

python benchmarks/shifts.py DATA_DIRECTORY [HORIZON ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import print_row
from tasks import TASKS

import swarmcast

HISTORY_DAYS, WARMUP_DAYS, SCORED_DAYS, MAX_HORIZON_DAYS = 400, 7, 41, 14
FACTORS = {  # on the target, by days since the change
    "none": lambda days: 1,
    "up 30%": lambda days: np.where(days < 0, 1, 1.3),
    "down 30%": lambda days: np.where(days < 0, 1, 0.7),
    "tripled": lambda days: np.where(days < 0, 1, 3),
    "up 1.5% a day": lambda days: 1 + 0.015 * days.clip(0),
    "switched on": lambda days: days >= 0,
}


def compute_mae_ratio(
    data_directory: Path, change: str, horizon: str, name: str, use_covariates: bool
) -> float:
    """Backtest the task `name` with `change` applied, on data before its test period."""
    task, day = TASKS[name], pd.Timedelta(days=1)
    frame = task.read_data(data_directory).drop(columns="series")
    change_time = pd.Timestamp(task.start, tz=task.timezone or "UTC") - (SCORED_DAYS + MAX_HORIZON_DAYS) * day
    frame = frame[
        frame["time"].between(change_time - HISTORY_DAYS * day, task.start, inclusive="left")
    ].copy()
    frame[task.target] *= FACTORS[change]((frame["time"] - change_time) / day)
    options = {"target": task.target, "future": task.future if use_covariates else [], "horizon": horizon}
    options |= {"every": "1d", "timezone": task.timezone, "holidays": task.holidays}
    result = swarmcast.evaluate(
        frame, change_time - WARMUP_DAYS * day, change_time + SCORED_DAYS * day, workers=1, **options
    )
    rows = result.rows.query("model == 'auto' and origin > @change_time")
    return (rows["forecast"] - rows["actual"]).abs().mean() / (rows["naive"] - rows["actual"]).abs().mean()


def main(data_directory: Path, horizons: list[str]) -> None:
    cases = list(product([name for name, task in TASKS.items() if not task.series], (True, False)))
    print_row("change", *(f"{horizon}: mean, worst" for horizon in horizons))
    print_row(*["---"] * (1 + len(horizons)))
    with ProcessPoolExecutor() as pool:
        for change in FACTORS:
            futures = [
                [pool.submit(compute_mae_ratio, data_directory, change, horizon, *case) for case in cases]
                for horizon in horizons
            ]
            ratios = np.array([[future.result() for future in row] for row in futures])
            print_row(change, *(f"{row.mean():.2f}, {row.max():.2f}" for row in ratios))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["1d", "4d", "14d"])
