"""The holdout on which a challenger is compared with the incumbent, and the decision to promote it."""

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.lifecycle.context import TickContext
from swarmcast.lifecycle.corrections import detect_data_change
from swarmcast.lifecycle.drift import detect_drift
from swarmcast.lifecycle.job_schedule import HOLDOUT_ORIGIN_COUNT, MIN_HOLDOUT_ORIGIN_COUNT
from swarmcast.lifecycle.significance import compute_diebold_mariano
from swarmcast.lifecycle.state import SeriesState

SIGNIFICANCE_LEVEL = 0.05
MAX_MAE_RATIO = 2.0  # relative to the incumbent: one extreme day inflates the variance, and passes the test


def select_holdout_origins(context: TickContext, state: SeriesState) -> list[int]:
    """Return the origins of the published forecasts that a challenger is compared with, oldest first.

    The challenger is fine-tuned on the data that the incumbent had at each of them, so the holdout starts
    after the last one whose data has since been materially corrected.
    """
    # After drift the search needs the latest days, so the holdout is shorter.
    max_count = MIN_HOLDOUT_ORIGIN_COUNT if detect_drift(context, state) else HOLDOUT_ORIGIN_COUNT
    origins: list[int] = []
    for origin in reversed(context.schedule.list_evaluation_origins(context.origin, max_count)):
        if forecast := state.published.get(origin):
            if detect_data_change(context.history, context.cutoff, origin, forecast.cutoff):
                break
            origins.insert(0, origin)
    return origins


def evaluate_challenger(
    challenger_maes: Floats, incumbent_maes: Floats, overlap: int
) -> tuple[bool, dict[str, float]]:
    """Return whether to promote the challenger, and the evidence, from both MAEs at the same origins."""
    _, p_value = compute_diebold_mariano(challenger_maes - incumbent_maes, overlap)
    challenger_mae, incumbent_mae = float(challenger_maes.mean()), float(incumbent_maes.mean())
    evidence = {
        "origins": len(challenger_maes),
        "challenger_mae": challenger_mae,
        "incumbent_mae": incumbent_mae,
        "p_value": 1.0 if np.isnan(p_value) else p_value,
    }
    return not (p_value < SIGNIFICANCE_LEVEL or challenger_mae > MAX_MAE_RATIO * incumbent_mae), evidence


def describe_comparison(is_promoted: bool, evidence: dict[str, float]) -> str:
    figures = "MAE {challenger_mae:.4g} against {incumbent_mae:.4g} over {origins} holdout origins"
    outcome = "not clearly worse" if is_promoted else "worse"
    return f"{outcome} than the model in service: {figures.format(**evidence)}"
