"""Small projects on simulated load, driven through the command line."""

import io

import pandas as pd
from click.testing import CliRunner
from support.simulated import simulate_load

from swarmcast.cli.main import swarmcast
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.views import query_frame

HISTORY_DAYS = 40
NAIVE_MODEL_FLAGS = ("--model", "seasonal-naive")
SHORT_SEARCH_FLAGS = ("--population", "4", "--iterations", "1")  # the default model, with a short search


def get_day_start(day_index, hours=0.0):
    """Day 0 starts where a project's history ends."""
    return pd.Timestamp("2024-01-01", tz="UTC") + pd.Timedelta(days=HISTORY_DAYS + day_index, hours=hours)


def simulate_panel(*names, days=20):
    """Each series' load and temperature, up to this many days after the history."""
    frames = (
        simulate_load(HISTORY_DAYS + days, seed=seed).assign(series=name) for seed, name in enumerate(names)
    )
    return pd.concat(frames, ignore_index=True)


def invoke_cli(*arguments, fails=False):
    result = CliRunner().invoke(swarmcast, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result


class SimulatedProject:
    """A project whose files bring load up to a day's midnight, and temperature for the day that follows."""

    def __init__(self, directory, *flags, data=None, history_until=0):
        self.directory, self.data = directory, simulate_panel("a") if data is None else data
        history = directory.with_suffix(".csv")
        self.select_known_rows(history_until).to_csv(history, index=False)
        invoke_cli(
            "init",
            directory,
            history,
            "--target",
            "load",
            "--future",
            "temperature",
            "--series",
            "series",
            *flags,
        )

    @property
    def project(self):
        return Project.open(self.directory)

    def select_known_rows(self, day_index, since=None):
        rows = self.data[self.data["time"] < get_day_start(day_index + 1)]
        rows = rows if since is None else rows[rows["time"] >= get_day_start(since)]
        return rows.assign(load=rows["load"].where(rows["time"] < get_day_start(day_index)))

    def write_input_file(self, rows, name):
        rows.to_csv(self.directory / "incoming" / f"{name}.csv", index=False)

    def write_daily_file(self, day_index):
        self.write_input_file(self.select_known_rows(day_index, since=day_index - 1), f"day-{day_index}")

    def run_command(self, *arguments, fails=False):
        return invoke_cli(*arguments, "--project", self.directory, fails=fails).output

    def run_step(self, day_index, hours=0.0, step="run", fails=False):
        return self.run_command(
            step, "--at", get_day_start(day_index, hours).isoformat(), "--workers", 1, fails=fails
        )

    def run_daily_ticks(self, *day_indices):
        for day_index in day_indices:
            if day_index:
                self.write_daily_file(day_index)
            self.run_step(day_index)
        return self

    def replay_days(self, start, end, workers=1):
        self.run_command(
            "replay", "--start", get_day_start(start), "--end", get_day_start(end), "--workers", workers
        )
        return self

    def edit_config(self, old, new):
        path = self.directory / "swarmcast.toml"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    def query_frame(self, query):
        return query_frame(self.project, query)

    def query_column(self, query):
        return self.query_frame(query).iloc[:, 0].tolist()

    def query_csv(self, query):
        return pd.read_csv(io.StringIO(self.run_command("sql", "--csv", query)))

    def query_forecasts(self, columns="*"):
        return self.query_frame(f"select {columns} from forecasts order by job, series, origin, time")

    def query_models(self):
        return self.query_frame("select * from models order by job, series, origin, start")
