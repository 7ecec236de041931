"""Write the fixtures of a released commit, from simulated data. Existing fixtures are never rewritten.

This script imports the release's code, not this checkout's:

    mkdir RELEASE && git archive COMMIT | tar -x -C RELEASE
    uv run --project RELEASE python tests/migrations/generate_fixtures.py COMMIT
"""

import gc
import io
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from click.testing import CliRunner
from swarmcast.models.versions import from_bytes, to_bytes
from swarmcast.windows.history import History
from swarmcast.windows.panel import panel_of, settle

from swarmcast.cli.main import swarmcast
from swarmcast.job import Job
from swarmcast.models.auto.networks import Recipe
from swarmcast.models.registry import forecaster_for

END_TIME = pd.Timestamp("2024-05-02", tz="UTC")  # the last day, which is forecast, is a holiday in Germany
DAY_SECONDS = 86_400
MAX_LAYER_SIZE, MAX_STEP_COUNT = 8, 400
SEARCH_OPTIONS = {"population": 4, "iterations": 2}
COVARIATE_OPTIONS = {"future": "temperature", "past": "wind", "holidays": "DE"}
# name: series count, day count, job options
MODEL_SCENARIOS = {
    "yearly": (1, 370, SEARCH_OPTIONS | COVARIATE_OPTIONS),
    "price": (1, 90, SEARCH_OPTIONS | {"target": "price", "future": "solar", "past": "wind"}),
    "panel": (12, 60, SEARCH_OPTIONS | COVARIATE_OPTIONS),
    "panel-without-covariates": (12, 60, SEARCH_OPTIONS),
    "pso-bp": (1, 60, SEARCH_OPTIONS | COVARIATE_OPTIONS | {"model": "pso-bp", "hidden": "3"}),
    "pso-lssvm": (1, 40, SEARCH_OPTIONS | {"model": "pso-lssvm", "future": "temperature"}),
    "linear": (1, 30, {"model": "linear", "strategy": "recursive"}),
}
TABLE_SCENARIOS = {"bp": ("--hidden", "3"), "pso-lssvm": ("--lags", "3")}


def shrink_networks():
    """Make the fixtures small. A model stores its own layer sizes, so the format is unaffected."""
    for config in [item for item in gc.get_objects() if type(item) is Recipe]:
        object.__setattr__(config, "hidden", tuple(min(size, MAX_LAYER_SIZE) for size in config.hidden))
        object.__setattr__(config, "steps", min(config.steps, MAX_STEP_COUNT))


def simulate_series(day_count, seed):
    rng = np.random.default_rng(seed)
    times = pd.date_range(end=END_TIME, periods=24 * day_count + 1, freq="h")[:-1]
    days, hours = np.arange(len(times)) / 24, times.hour.to_numpy()
    weather, wind, level = (
        np.interp(days, np.arange(day_count + 1), rng.normal(0, deviation, day_count + 1))
        for deviation in (4, 3, 1)
    )
    annual_cycle = np.cos(2 * np.pi * times.day_of_year.to_numpy() / 365)
    temperature = 10 + weather - 4 * annual_cycle - 3 * np.cos(2 * np.pi * (hours - 3) / 24)
    is_rest_day = (times.day_of_week >= 5) | times.strftime("%m-%d").isin(
        ["01-01", "05-01", "10-03", "12-25"]
    )
    load = 100 + 20 * np.sin(2 * np.pi * (hours - 8) / 24) - 12 * is_rest_day + 5 * annual_cycle + level
    load += 2 * np.maximum(0, 14 - temperature) + np.roll(wind, 12) + rng.normal(0, 1, len(times))
    columns = {"load": load, "temperature": temperature, "wind": wind}
    # The price's sensitivity to solar power drifts, which favours the recent-weeks machine.
    solar = np.maximum(0, np.sin(2 * np.pi * (hours - 6) / 24)) * rng.uniform(0, 10, len(times))
    columns |= {"solar": solar, "price": load - (4 + 3 * np.sin(days / 12)) * solar}
    return pd.DataFrame({"time": times} | {name: values.round(1) for name, values in columns.items()})


def build_history(frame, options):
    rows = frame.melt("time").assign(series="default")
    rows["available_at"] = pd.Series(pd.NaT, rows.index, "datetime64[us, UTC]")
    panel = panel_of(pa.Table.from_pandas(rows))
    return History("default", settle(Job.parse(options), panel), panel["default"])


def invoke_cli(*arguments):
    result = CliRunner().invoke(swarmcast, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_model_fixture(directory, series_count, day_count, options):
    """Search, fine-tune, and forecast the last day from the stored model."""
    options = {"target": "load", **options}
    frames = [simulate_series(day_count, seed) for seed in range(series_count)]
    histories = [build_history(frame, options) for frame in frames]
    history, rng = histories[0], np.random.default_rng(0)
    origins = [history.end - day_index * DAY_SECONDS for day_index in (4, 3, 2, 1)]
    forecaster = forecaster_for(history.job)
    views = [series_history.view(origins[0]) for series_history in histories]
    model = forecaster.optimize(
        views[0], rng, None, forecaster.pool(views, rng) if series_count > 1 else None
    )
    # Without a fine-tune, the members of a panel without covariates keep their positive prior weights.
    for origin in origins[1:-1] if series_count == 1 or history.job.future else ():
        model = forecaster.finetune(model, history.view(origin), rng)
    forecaster, view = forecaster_for(history.job), history.view(origins[-1])
    prediction = forecaster.predict(model, view)
    expected = {"point": prediction.point.tolist(), "quantiles": prediction.quantiles.tolist()}
    if history.job.model == "auto":
        weights = model.facts["members"]
        forecasts = forecaster._forecasts(forecaster._learned(model), view)[1]
        expected["members"] = dict(zip(weights, forecasts[:-2].tolist(), strict=True))
    frames[0][["time", *history.job.variables]].to_csv(directory / "data.csv", index=False)
    (directory / "model.npz").write_bytes(to_bytes(model))
    (directory / "expected.json").write_text(
        json.dumps({"options": options, "origin": origins[-1]} | expected)
    )


def write_table_fixture(directory, model_name, flags):
    data_path, model_path = directory / "data.csv", directory / "model.npz"
    simulate_series(5, 0)[["temperature", "wind", "load"]].to_csv(data_path, index=False)
    invoke_cli("fit", data_path, "--model", model_name, *flags, "--save", model_path)
    invoke_cli("predict", model_path, data_path, "--out", directory / "expected.csv")


def write_project_fixture(directory):
    """Tick a panel of two series twice, and record the forecast that the release makes at the next origin."""
    project, day = directory / "grid", pd.Timedelta(days=1)
    rows = pd.concat(simulate_series(36, seed).assign(series=name) for seed, name in enumerate("ab"))
    rows = rows[["time", "load", "temperature", "series"]]
    origins = [END_TIME - day_index * day for day_index in (5, 4, 3, 2, 1)]

    def write_known_rows(path, origin, start_time):
        known_rows = rows[rows["time"].between(start_time, origin + day, inclusive="left")]
        known_rows.assign(load=known_rows["load"].where(known_rows["time"] < origin)).to_csv(
            path, index=False
        )

    def run_tick(path, origin):
        shutil.copy(directory / f"{origin:%Y-%m-%d}.csv", path / "incoming")
        invoke_cli("run", "--project", path, "--at", origin.isoformat(), "--workers", 1)

    for origin in origins:
        write_known_rows(directory / f"{origin:%Y-%m-%d}.csv", origin, origin - day)
    with TemporaryDirectory() as temporary_directory:
        history_path, continued = Path(temporary_directory, "history.csv"), Path(temporary_directory, "grid")
        write_known_rows(history_path, origins[0], rows["time"].min())
        flags = "--target load --future temperature --series series --population 4 --iterations 2"
        invoke_cli("init", project, history_path, *flags.split())
        for origin in origins[:2]:
            run_tick(project, origin)
        shutil.copytree(project, continued)
        run_tick(continued, origins[2])
        query = "select * from forecasts order by origin, series, time"
        forecasts = pd.read_csv(io.StringIO(invoke_cli("sql", "--project", continued, "--csv", query)))
        forecasts.to_csv(directory / "expected.csv", index=False)


def write_reevaluation_fixture(directory, earlier_path):
    """Record this release's quantiles for a model that an earlier release stored."""
    with ZipFile(earlier_path) as files:
        expected, model = json.loads(files.read("expected.json")), from_bytes(files.read("model.npz"))
        frame = pd.read_csv(io.BytesIO(files.read("data.csv")), parse_dates=["time"])
    history = build_history(frame, expected["options"])
    prediction = forecaster_for(history.job).predict(model, history.view(expected["origin"]))
    (directory / "quantiles.json").write_text(json.dumps(prediction.quantiles.tolist()))


def write_archive(path, write_fixture, *arguments):
    if path.exists():
        return
    with TemporaryDirectory() as directory:
        write_fixture(Path(directory), *arguments)
        with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=9) as archive:
            for file_path in sorted(Path(directory).rglob("*")):
                archive.write(file_path, file_path.relative_to(directory))


def write_fixtures(commit):
    output_directory = Path(__file__).with_name("fixtures")
    forecaster_for(build_history(simulate_series(3, 0), {"target": "load"}).job)  # imports every network
    shrink_networks()
    for name, scenario in MODEL_SCENARIOS.items():
        write_archive(output_directory / f"{commit}-model-{name}.zip", write_model_fixture, *scenario)
    for name, flags in TABLE_SCENARIOS.items():
        write_archive(output_directory / f"{commit}-table-{name}.zip", write_table_fixture, name, flags)
    write_archive(output_directory / f"{commit}-project.zip", write_project_fixture)
    if commit == "6c7a880":  # which changed how the intervals of a panel's members are combined
        for path in output_directory.glob("4c292a9-model-panel*.zip"):
            write_archive(output_directory / f"{commit}-reads-{path.name}", write_reevaluation_fixture, path)


if __name__ == "__main__":
    write_fixtures(sys.argv[1])
