"""Backtest swarmcast, seasonal naive and LightGBM on public data, and print errors and CPU times as Markdown.

    python benchmarks/accuracy.py DATA_DIRECTORY [TASK ...] [--days N] [--flags="--optimizer none --seed 1"]

Each runs as one process with one thread, and its CPU time includes starting up and reading the file.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from tasks import TASKS

SWARMCAST = Path(sys.executable).with_name("swarmcast")
COLUMNS = (
    *(
        "task",
        "MAE",
        "pinball",
        "coverage",
        "seasonal naive",
        "LightGBM",
        "best recorded",
        "MAE / best baseline",
    ),
    *("CPU s", "LightGBM CPU s", "CPU ratio", "peak MB"),
)


def measure_command(command: list[object]) -> tuple[pd.DataFrame, dict[str, float]]:
    """Run `command` with an output path appended, and return its forecasts and resource usage."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        out = Path(temporary_directory, "forecasts.parquet")
        process = subprocess.Popen([*map(str, command), out], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"failed: {shlex.join(map(str, command))}")
        return pd.read_parquet(out), {"cpu": usage.ru_utime + usage.ru_stime, "peak": usage.ru_maxrss / 1024}


def run_task(name: str, directory: Path, days: int | None, flags: list[str]) -> list[dict[str, float]]:
    """Return the scores and resource usage of swarmcast, seasonal naive and LightGBM."""
    task = TASKS[name]
    data = task.read_data(directory)
    last = pd.Timestamp(task.start) + pd.Timedelta(days=days - 1) if days else data["time"].max()
    end = f"{last + pd.DateOffset(days=1):%Y-%m-%d}"
    backtest = [
        SWARMCAST,
        "backtest",
        directory / task.file,
        *task.build_flags(),
        "--end",
        end,
        "--workers",
        1,
    ]
    results = []
    for command in (
        [*backtest, *flags, "--out"],
        [*backtest, "--model", "seasonal-naive", "--out"],
        [sys.executable, Path(__file__).with_name(f"{task.baseline}_baseline.py"), directory, name, end],
    ):
        forecasts, cost = measure_command(command)
        if "origin" in forecasts:  # with --every=1h among the flags, midnight's forecasts are the ones scored
            forecasts = forecasts[forecasts["origin"] == forecasts["origin"].dt.normalize()]
        results.append(task.compute_scores(data, forecasts, end) | cost)
    return results


def print_row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path, help="contains the files that tasks.toml names")
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}; all by default")
    parser.add_argument(
        "--days", type=int, help="test on only this many days, without the recorded baselines"
    )
    parser.add_argument("--flags", type=shlex.split, default=[], help="further flags of swarmcast backtest")
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(TASKS):
        parser.error(f"there is no task {', '.join(unknown)}")
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    dnn_ratios = []
    for name in options.tasks or TASKS:
        swarmcast_result, naive, baseline = run_task(name, options.directory, options.days, options.flags)
        recorded = {} if options.days else TASKS[name].recorded
        best = min(recorded, key=recorded.__getitem__, default=None)
        print_row(
            *(
                name,
                swarmcast_result["mae"],
                swarmcast_result["pinball"],
                f"{swarmcast_result['coverage']:.1%}",
                naive["mae"],
                baseline["mae"],
            ),
            f"{recorded[best]} ({best})" if best else "",
            f"{swarmcast_result['mae'] / min(naive['mae'], baseline['mae'], *recorded.values()):.3f}",
            *(
                f"{swarmcast_result['cpu']:.1f}",
                f"{baseline['cpu']:.1f}",
                f"{swarmcast_result['cpu'] / baseline['cpu']:.2f}",
                round(swarmcast_result["peak"]),
            ),
        )
        dnn_ratios += (
            [swarmcast_result["mae"] / recorded["dnn-ensemble"]] if "dnn-ensemble" in recorded else []
        )
    if dnn_ratios:
        print(f"\nMAE against the DNN ensemble, geometric mean of {len(dnn_ratios)}: ", end="")
        print(f"{geometric_mean(dnn_ratios):.3f}")


if __name__ == "__main__":
    main()
