"""`fit`, `predict`, `impute` and `compare`, as users call them."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from openpyxl import Workbook
from scipy.stats import wilcoxon
from sklearn import metrics
from statsmodels.stats.multitest import multipletests

from swarmcast.cli.main import swarmcast
from swarmcast.learner_options import OPTIONS_BY_MODEL
from swarmcast.tabular.comparison import apply_holm_correction

SMALL_BUDGET = "--population 5 --iterations 3"


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_table(100)[0].to_csv("table.csv", index=False)


def simulate_table(row_count):
    """Return a table with five inputs on very different scales, and its noise-free target."""
    rng = np.random.default_rng(0)
    u = rng.random((row_count, 5))
    noise_free = (
        10 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 20 * (u[:, 2] - 0.5) ** 2 + 10 * u[:, 3] + 5 * u[:, 4]
    )
    frame = pd.DataFrame(u * [1e-3, 1, 50, 1e3, 1e6], columns=list("abcde"))
    return frame.assign(y=5 + noise_free + rng.normal(size=row_count)), 5 + noise_free


def run_cli(command_line, expected_exit_code=0):
    result = CliRunner().invoke(swarmcast, command_line.split(), catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.output


def read_sheets(path):
    return pd.read_excel(path, sheet_name=None, engine="openpyxl")


@pytest.mark.parametrize("model", ["pso-bp", "degwo-bp", "pso-lssvm"])
def test_fit_with_hybrid_model_approaches_noise_floor(model):
    frame, noise_free = simulate_table(2000)
    frame.to_csv("table.csv", index=False)
    assert "before and after" in run_cli(f"fit table.csv --model {model} --out out.csv")
    rows = pd.read_csv("out.csv")
    assert rows["split"].tolist() == ["train"] * 1400 + ["validation"] * 400 + ["test"] * 200
    assert rows["actual"].to_numpy() == pytest.approx(frame["y"])
    actual, predicted = rows[["actual", "predicted"]][1800:].to_numpy().T
    assert metrics.r2_score(actual, predicted) > metrics.r2_score(actual, noise_free[1800:]) - 0.02


@pytest.mark.parametrize("model", [name for name in OPTIONS_BY_MODEL if name != "auto"])
def test_predict_matches_fit_for_every_saved_model(model):
    budget = SMALL_BUDGET if "iterations" in OPTIONS_BY_MODEL[model] else ""
    run_cli(f"fit table.csv --model {model} --out out.csv --save m.npz {budget}")
    pd.read_csv("table.csv").iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", index=False)
    run_cli("predict m.npz new.csv --out again.csv")
    assert pd.read_csv("again.csv")["predicted"][1:100].tolist() == pytest.approx(
        pd.read_csv("out.csv")["predicted"][1:].tolist()
    )


def test_fit_writes_all_results_to_workbook():
    run_cli(f"fit table.csv {SMALL_BUDGET} --workbook all.xlsx")
    run_cli("fit table.csv --model bp --out bp.csv")
    workbook = read_sheets("all.xlsx")
    actual, predicted = (workbook["test rows"][name] for name in ("actual", "predicted"))
    expected = {
        "mse": metrics.mean_squared_error(actual, predicted),
        "rmse": metrics.root_mean_squared_error(actual, predicted),
        "mae": metrics.mean_absolute_error(actual, predicted),
        "mape": 100 * metrics.mean_absolute_percentage_error(actual, predicted),
        "smape": 200 * np.mean(abs(actual - predicted) / (abs(actual) + abs(predicted))),
        "r2": metrics.r2_score(actual, predicted),
    }
    assert workbook["scores"].iloc[-1][list(expected)].to_dict() == pytest.approx(expected)
    assert workbook["test rows"]["relative_error"].tolist() == pytest.approx(
        (predicted / actual - 1).tolist()
    )
    assert workbook["test rows"]["line"].tolist() == list(range(92, 102))
    assert workbook["predictions"]["predicted_before"].tolist() == pytest.approx(
        pd.read_csv("bp.csv")["predicted"].tolist()
    )
    assert list(workbook["convergence"]) == ["iteration", "best", "mean"]
    assert dict(workbook["settings"].to_numpy())["population"] == 5


def test_fit_writes_plots_to_report_and_image_files(tmp_path):
    run_cli(f"fit table.csv {SMALL_BUDGET} --report r.html --figures plots --figure-format svg")
    names = " ".join(path.name for path in (tmp_path / "plots").glob("*.svg"))
    for plot in ("training-fit", "test-fit", "against-actual", "errors-before-and-after", "convergence"):
        assert plot in names
    assert "Test errors before and after optimisation" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_fit_reads_title_row_chinese_names_and_invalid_cells():
    rows = simulate_table(40)[0].to_numpy().tolist()
    rows[3][1], rows[9][5] = None, "故障"
    workbook = Workbook()
    for row in [["负荷数据"], ["温度", "湿度", "风速", "气压", "日照", "负荷"], *rows]:
        workbook.active.append(row)
    workbook.save("负荷.xlsx")
    output = run_cli("fit 负荷.xlsx --model linear --workbook all.xlsx")
    for fragment in ("'负荷' from 5 columns", "湿度", "故障", "missing cell: 2"):
        assert fragment in output
    assert read_sheets("all.xlsx")["cells"][["line", "column"]].to_numpy().tolist() == [
        [6, "湿度"],
        [12, "负荷"],
    ]
    assert "missing cell: 1" in run_cli("fit 负荷.xlsx --model linear --gaps linear")


def test_fit_treats_single_column_as_series(tmp_path):
    wave = np.sin(np.arange(101) / 3)
    (tmp_path / "bare.csv").write_text("\n".join(map(str, wave[:100])))
    run_cli("fit bare.csv --model linear --out out.csv --save m.npz")
    assert pd.read_csv("out.csv")["predicted"].to_numpy() == pytest.approx(wave[12:100], abs=1e-6)
    run_cli("predict m.npz bare.csv --out next.csv")
    assert pd.read_csv("next.csv")["predicted"].iloc[-1] == pytest.approx(wave[100], abs=1e-6)
    assert "leak" in run_cli("fit bare.csv --shuffle", 1)


@pytest.mark.parametrize(("flags", "lag"), [("naive", 1), ("seasonal-naive --season 4", 4)])
def test_fit_with_naive_model_repeats_lag(flags, lag):
    run_cli(f"fit table.csv --out out.csv --model {flags}")
    rows = pd.read_csv("out.csv")
    assert rows["predicted"][lag:].tolist() == rows["actual"][:-lag].tolist()


def test_fit_with_shuffled_split_preserves_row_order():
    run_cli("fit table.csv --model linear --target B --columns a,y --shuffle --split 8:0:2 --out out.csv")
    rows = pd.read_csv("out.csv")
    assert rows["actual"].tolist() == pytest.approx(pd.read_csv("table.csv")["b"].tolist())
    assert rows["split"].value_counts().to_dict() == {"train": 80, "test": 20}
    assert "test" in rows["split"][:50].tolist()


def test_fit_is_determined_by_seed():
    first, again, other = (run_cli(f"fit table.csv {SMALL_BUDGET} --seed {seed}") for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("fit table.csv --model auto", "cannot fit a table"),
        ("fit table.csv --target z", "'z'"),
        ("fit table.csv --columns a,y", "is the target"),
        ("fit table.csv --split 7:3", "7:2:1"),
        ("fit table.csv --split 9:0:1 --hidden search", "needs validation rows"),
        ("fit table.csv --model linear --hidden 5", "cannot use hidden"),
        ("fit table.csv --model naive --shuffle", "earlier rows"),
        ("fit table.csv --model naive --columns a", "cannot use columns"),
        ("fit table.csv --season 12", "cannot use season"),
        ("fit table.csv --trainer lm --hidden 400", "--trainer adam"),
        ("fit table.csv --workbook all.csv", ".xlsx"),
        ("fit table.csv --figures no/where", "no directory"),
        ("predict table.csv table.csv", "damaged"),
        ("impute table.csv --gaps linear --hidden 3", "cannot use hidden"),
        ("impute table.csv --model arima", "rest of a row"),
        ("compare table.csv --split 8:2:0", "needs test rows"),
        ("compare table.csv --model bp:gwo", "cannot use optimizer"),
    ],
)
def test_commands_reject_invalid_input_without_writing_files(command_line, message, tmp_path):
    assert message in run_cli(f"{command_line} --out out.csv", 1)
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_predict_needs_no_target_and_skips_incomplete_rows():
    run_cli("fit table.csv --model linear --save m.npz")
    new = pd.read_csv("table.csv").drop(columns="y")[:3]
    new.loc[1, "c"] = None
    new.to_csv("new.csv", index=False)
    assert "no prediction" in run_cli("predict m.npz new.csv --out out.csv")
    assert pd.read_csv("out.csv")["predicted"].isna().tolist() == [False, True, False]
    new.drop(columns="a").to_csv("new.csv", index=False)
    assert "'a'" in run_cli("predict m.npz new.csv", 1)


def test_impute_fills_and_marks_28_monthly_rows():
    rng = np.random.default_rng(0)
    values = (
        10 + rng.normal(size=(28, 2)) @ rng.normal(size=(2, 9)) + 0.05 * rng.normal(size=(28, 9))
    ) * 10.0 ** np.arange(9)
    complete = pd.DataFrame(values, columns=list("abcdefghi"))
    incomplete = complete.astype(object)
    incomplete.loc[3, "b"], incomplete.loc[3, "g"], incomplete.loc[20, "i"] = None, "n/a", None
    incomplete.insert(0, "month", pd.date_range("2021-01-01", periods=28, freq="MS").strftime("%Y-%m"))
    incomplete.to_csv("months.csv", index=False)
    assert "Cells filled: 3" in run_cli("impute months.csv --out out.csv --workers 1")
    out = pd.read_csv("out.csv")
    assert out["filled"].dropna().to_dict() == {3: "b; g", 20: "i"}
    assert out["month"].tolist() == incomplete["month"].tolist()
    errors = ((out[complete.columns] - complete).abs() / complete.std()).to_numpy()
    assert np.count_nonzero(errors > 1e-9) == 3
    assert errors.sum() / 3 < 0.3  # mean imputation would give 0.8


@pytest.mark.parametrize(
    ("flags", "value"), [("", 3), ("--gaps forward", 4), ("--gaps seasonal --season 2", 2)]
)
def test_impute_fills_single_series_from_adjacent_rows(flags, value, tmp_path):
    (tmp_path / "gap.csv").write_text(
        "day,load\n" + "".join(f"2024-01-0{d},{v}\n" for d, v in enumerate([1, 9, 3, 4, "", 2], 1))
    )
    run_cli(f"impute gap.csv --out out.csv {flags}")
    assert pd.read_csv("out.csv")["load"].tolist() == [1, 9, 3, 4, value, 2]


def test_compare_reports_variation_at_equal_budget(tmp_path):
    models = "bp,pso-bp,degwo-bp:gwo,degwo-bp,linear"
    budget = "--seeds 6 --population 4 --evaluations 50 --epochs 5"
    output = run_cli(
        f"compare table.csv --model {models} {budget} --workers 1 --workbook all.xlsx --report r.html"
    )
    workbook = read_sheets("all.xlsx")
    rmse, summary = (
        workbook["runs"].pivot(index="seed", columns="model", values="rmse"),
        workbook["summary"].set_index("model"),
    )
    assert summary["evaluations"].tolist() == [0, 50, 50, 50, 0]
    assert summary["rmse"].to_dict() == pytest.approx(rmse.mean().to_dict())
    assert summary["rmse_sd"].to_dict() == pytest.approx(rmse.std().to_dict())
    assert f"{rmse.mean().idxmin()} has the lowest" in output
    p_values = [
        wilcoxon(rmse[better], rmse[worse]).pvalue
        for better, worse in workbook["tests"][["better", "worse"]].to_numpy()
    ]
    assert workbook["tests"]["p_value"].tolist() == pytest.approx(
        multipletests(p_values, method="holm")[1].tolist()
    )
    assert "Test RMSE by seed" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_compare_is_independent_of_worker_count():
    for workers in (1, 2):
        run_cli(
            f"compare table.csv --model bp,pso-bp --seeds 2 {SMALL_BUDGET} "
            f"--workers {workers} --out {workers}.csv"
        )
    one, two = (pd.read_csv(f"{workers}.csv").drop(columns="cpu_seconds") for workers in (1, 2))
    assert one.equals(two)
    assert one["evaluations"].tolist() == [0, 20, 0, 20]


def test_compare_gives_no_p_value_for_deterministic_models():
    run_cli("compare table.csv --model linear,naive --seeds 8 --workers 1 --workbook all.xlsx")
    assert read_sheets("all.xlsx")["tests"]["p_value"].isna().all()
    assert apply_holm_correction(np.array([0.04, np.nan, 0.01])).tolist() == pytest.approx(
        [0.04, np.nan, 0.02], nan_ok=True
    )


def test_forecast_help_omits_classic_flags():
    assert "--inertia" in run_cli("fit --help")
    assert "--inertia" not in run_cli("forecast --help")
