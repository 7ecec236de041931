"""The swarm's effect on MAE over three seeds, and the 10-90% interval's coverage, as Markdown.

python benchmarks/ablation.py DATA_DIRECTORY [TASK ...]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import SWARMCAST, measure_command, print_row
from tasks import TASKS

OPTIMIZERS, SEEDS = ("pso", "random", "none"), (0, 1, 2)
COLUMNS = ("task", "MAE", "against random", "against none", "coverage by lead", "in the volatile quarter")


def format_coverage(forecasts: pd.DataFrame) -> tuple[str, str]:
    """Return the range of coverage over lead times, and the coverage on the most volatile days."""
    rows = forecasts.dropna(subset="actual")
    is_covered, days = rows["actual"].between(rows["q10"], rows["q90"]), rows.groupby("origin")["actual"]
    leads = is_covered.groupby(days.cumcount()).agg(["mean", "size"])
    lead_coverage = leads.loc[leads["size"] > leads["size"].max() / 2, "mean"]  # omit the extra DST hour
    volatility = days.transform("std")
    volatile = is_covered[volatility >= volatility.quantile(0.75)]
    return f"{lead_coverage.min():.0%} to {lead_coverage.max():.0%}", f"{volatile.mean():.0%}"


def main(directory: Path, names: list[str]) -> None:
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    ratios = []
    for name in names or [name for name, task in TASKS.items() if not task.series]:
        backtest = [SWARMCAST, "backtest", directory / TASKS[name].file, *TASKS[name].build_flags()]
        runs = [
            [
                measure_command([*backtest, "--optimizer", optimizer, "--seed", seed, "--out"])[0]
                for seed in SEEDS
            ]
            for optimizer in OPTIMIZERS
        ]
        errors = np.mean([[(run["forecast"] - run["actual"]).abs().mean() for run in row] for row in runs], 1)
        ratios.append(errors[0] / errors[1:])
        print_row(name, errors[0], *(f"{ratio:.3f}" for ratio in ratios[-1]), *format_coverage(runs[0][0]))
    print_row("geometric mean", "", *(f"{ratio:.3f}" for ratio in np.exp(np.log(ratios).mean(0))), "", "")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
