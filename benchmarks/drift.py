"""The benefit of drift-triggered searches after a level shift, and their false alarm rate.

python benchmarks/drift.py [--model auto] [--seeds 5]
"""

import argparse
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd

import swarmcast
from swarmcast.evaluation.result import Result
from swarmcast.lifecycle import drift

HISTORY_DAYS, SHIFT_DAY, TEST_DAYS = 240, 40, 180  # no search is scheduled in the test period
RECOVERY_DAYS = range(SHIFT_DAY + 10, SHIFT_DAY + 50)  # scored days; detection takes 10 days


def simulate_load(seed: int, factor: float) -> pd.DataFrame:
    """Return hourly load with calendar and temperature effects, multiplied by `factor` after `SHIFT_DAY`."""
    rng, days = np.random.default_rng(seed), HISTORY_DAYS + TEST_DAYS
    time = pd.date_range("2023-01-01", periods=24 * days, freq="h")
    day = np.arange(len(time)) / 24
    weather, daily_noise = (np.interp(day, np.arange(days), rng.normal(0, size, days)) for size in (4, 1.5))
    load = 100 + 20 * np.sin(2 * np.pi * day) - 12 * (time.day_of_week > 4) + 2 * np.maximum(0, 4 - weather)
    load = (load + daily_noise + rng.normal(0, 1, len(time))) * np.where(
        day < HISTORY_DAYS + SHIFT_DAY, 1, factor
    )
    return pd.DataFrame({"time": time, "load": load, "temperature": 10 + weather})


def run_backtest(frame: pd.DataFrame, days: int, **options: str) -> Result:
    start = frame["time"][24 * HISTORY_DAYS]
    return swarmcast.evaluate(frame, start, start + pd.Timedelta(days=days), future="temperature", **options)


def compute_recovery_mae(frames: list[pd.DataFrame], **options: str) -> float:
    rows = pd.concat(
        run_backtest(frame, RECOVERY_DAYS.stop, **options).forecasts[24 * RECOVERY_DAYS.start :]
        for frame in frames
    )
    return (rows["forecast"] - rows["actual"]).abs().mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    seeds = range(100, 100 + options.seeds)
    print("| Load times | Fine-tuned every | MAE with the drift rule | MAE without |\n|---|---|---|---|")
    for factor, every in product((1.5, 3), ("1d", "28d")):
        frames, job = (
            [simulate_load(seed, factor) for seed in seeds],
            {"model": options.model, "finetune_every": every},
        )
        with patch.object(drift, "compute_drift_ratio", return_value=None):
            mae_without_drift = compute_recovery_mae(frames, **job)
        print(
            f"| {factor} | {every} | {compute_recovery_mae(frames, **job):.2f} | {mae_without_drift:.2f} |",
            flush=True,
        )
    false_alarm_count = sum(
        len(run_backtest(simulate_load(seed, 1), TEST_DAYS, model=options.model).versions) - 1
        for seed in seeds
    )
    print(f"\nWith no shift: {false_alarm_count} early searches in {TEST_DAYS * options.seeds} days")


if __name__ == "__main__":
    main()
