"""The accuracy benchmark's tasks, and their scoring, which shares no code with the product's."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

DECILES = np.arange(1, 10) / 10


@dataclass(frozen=True)
class Task:
    file: str
    start: str
    target: str
    recorded: dict[str, float]
    horizon: str = "1d"
    future: list[str] = field(default_factory=list)
    series: str | None = None
    timezone: str | None = None
    holidays: str | None = None
    baseline: str = "lightgbm"  # the script NAME_baseline.py that runs beside swarmcast
    is_generation: bool = False

    @property
    def days(self) -> int:
        return int(self.horizon.removesuffix("d"))

    def build_flags(self) -> list[str]:
        names = ("start", "target", "horizon", "series", "timezone", "holidays")
        options = {name: getattr(self, name) for name in names}
        options |= {"every": self.horizon, "future": ",".join(self.future)}
        return [f"--{name}={value}" for name, value in options.items() if value]

    def read_data(self, directory: Path) -> pd.DataFrame:
        """The task's file with a `series` column and local times."""
        path = directory / self.file
        frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
        series = frame[self.series].astype(str) if self.series else "default"
        return frame.assign(series=series, time=self.parse_local_times(frame["time"]))

    def parse_local_times(self, times: pd.Series) -> pd.Series:
        return pd.to_datetime(times, utc=True).dt.tz_convert(self.timezone or "UTC").dt.as_unit("s")

    def compute_scores(self, data: pd.DataFrame, forecasts: pd.DataFrame, end: str) -> dict[str, float]:
        """In a panel, errors are percentages of each series' mean, so that every series counts alike."""
        truth = data[(data["time"] >= self.start) & (data["time"] < end)].dropna(subset=self.target)
        forecasts = forecasts.assign(time=self.parse_local_times(forecasts["time"]))
        rows = truth.merge(forecasts, how="left", on=["series", "time"], validate="one_to_one")
        if rows["forecast"].isna().any():
            raise SystemExit(f"{self.file}: some test points have no forecast")
        actual = rows[self.target]
        scale = actual.abs().groupby(rows["series"]).transform("mean") / 100 if self.series else 1
        scores = {"mae": ((rows["forecast"] - actual).abs() / scale).mean()}
        if "q10" in rows:
            residuals = -rows[[f"q{100 * level:.0f}" for level in DECILES]].sub(actual, axis=0)
            scores["pinball"] = (((DECILES - (residuals < 0)) * residuals).mean(axis=1) / scale).mean()
            # Hours that are often zero, as solar nights are, say nothing of calibration.
            zero_share = (actual == 0).groupby([rows["series"], rows["time"].dt.hour]).transform("mean")
            scores["coverage"] = actual.between(rows["q10"], rows["q90"])[zero_share < 0.25].mean()
        return scores


TASKS = {
    name: Task(**table)
    for name, table in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items()
}
