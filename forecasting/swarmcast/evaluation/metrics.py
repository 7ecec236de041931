"""Forecast metrics: additive error terms for each point, and the scores computed from their sums."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from swarmcast.arrays import Floats

ERROR_TERM_NAMES = (
    "points",
    "absolute",
    "squared",
    "signed",
    "ape",
    "zeros",
    "sape",
    "pinball",
    "banded",
    "covered",
    "naive",
)


def get_interval_levels(levels: Sequence[float]) -> tuple[float, float] | None:
    """Return the prediction interval's quantile levels: 0.1 and 0.9, or else the outermost of `levels`."""
    if {0.1, 0.9} <= set(levels):
        return 0.1, 0.9
    return (levels[0], levels[-1]) if len(levels) > 1 else None


def compute_error_terms(
    actual: Floats, forecast: Floats, quantiles: Floats, levels: Sequence[float], naive: Floats
) -> dict[str, Floats]:
    """Compute the `TERMS` of each point, as zero where `actual` is NaN. `quantiles` is (points, levels)."""
    signed = forecast - actual
    absolute, magnitudes = np.abs(signed), np.abs(actual) + np.abs(forecast)
    # With no quantiles, the point forecast is scored as the median.
    quantile_errors = quantiles - actual[:, None] if levels else signed[:, None]
    interval = get_interval_levels(levels)
    lower_errors, upper_errors = (
        (quantile_errors[:, levels.index(level)] for level in interval) if interval else (signed, signed)
    )
    terms = {
        "points": 1.0,
        "absolute": absolute,
        "squared": signed**2,
        "signed": signed,
        "ape": absolute / np.where(actual == 0, np.inf, np.abs(actual)),
        "zeros": actual == 0,
        "sape": 2 * absolute / np.where(magnitudes == 0, 1, magnitudes),
        "pinball": (quantile_errors * ((quantile_errors > 0) - np.array(levels or [0.5]))).mean(axis=1),
        "banded": bool(interval),
        "covered": (lower_errors <= 0) & (upper_errors >= 0) & bool(interval),
        "naive": np.abs(naive - actual),
    }
    return {name: np.where(np.isnan(actual), 0.0, term) for name, term in terms.items()}


def compute_scores(sums: pd.DataFrame) -> pd.DataFrame:
    """Compute the scores for each row of summed `TERMS`; NaN where one is undefined.

    MAPE and sMAPE are percentages, and MAPE is undefined if any actual is zero. Bias is forecast - actual.
    """
    points = _mask_nonpositive(sums["points"])
    return pd.DataFrame(
        {
            "points": sums["points"].astype(int),
            "mae": sums["absolute"] / points,
            "rmse": np.sqrt(sums["squared"] / points),
            "mape": (100 * sums["ape"] / points).where(sums["zeros"] == 0),
            "smape": 100 * sums["sape"] / points,
            "relative_mae": sums["absolute"] / _mask_nonpositive(sums["naive"]),
            "bias": sums["signed"] / points,
            "pinball": sums["pinball"] / points,
            "coverage": sums["covered"] / _mask_nonpositive(sums["banded"]),
        }
    )


def compute_r_squared(residual_squares: pd.Series, total_squares: pd.Series) -> pd.Series:
    """Compute R2 from the residual and the total sum of squares."""
    return 1 - residual_squares / _mask_nonpositive(total_squares)


def _mask_nonpositive(values: pd.Series) -> pd.Series:
    return values.where(values > 0)
