"""The ensemble's out-of-sample errors, which set its member weights and calibrate its quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logit

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.postprocessing.calibration import compute_quantile_offsets
from swarmcast.timeseries.view import View

TARGET_ERROR_COUNT = 2900
MIN_ORIGIN_COUNT, MAX_ORIGIN_COUNT = 20, 120  # retained, whatever the horizon
MOMENT_TIME_CONSTANT = 200  # origins
PRIOR_STRENGTH = 3.0
IDLE_PERIOD_COUNT = 14
VOLATILITY_TIME_CONSTANT, VOLATILITY_EXPONENT = 6, 0.5  # intervals partly follow the latest origins' errors


@dataclass(frozen=True)
class ErrorHistory:
    """Encoded forecasts that are pending until their horizon ends, and the statistics of scored ones."""

    start_indices: Ints  # (pending,)
    scaling: Floats  # (pending, 2): locations and scales
    forecasts: Floats  # (pending, members + 2, length): each member's, then the lower and upper half-width
    prior_weights: Floats  # (members,)
    moments: Floats  # (members, members): exponentially weighted sums of the products of members' errors
    errors: Floats  # (origins, length): the ensemble's latest errors over their half-width; NaN if unobserved

    @classmethod
    def from_prior(cls, prior_weights: Floats, errors: Floats) -> Self:
        member_count, length = len(prior_weights), errors.shape[1]
        pending = np.empty(0, np.int64), np.empty((0, 2)), np.empty((0, member_count + 2, length), np.float32)
        return cls(*pending, prior_weights, np.zeros((member_count, member_count)), _truncate_errors(errors))

    def inherit_statistics(self, previous: Self, previous_names: Sequence[str], names: Sequence[str]) -> Self:
        """Take the errors of `previous` unless they are too few, and its moments if the members are the same.

        `previous_names` and `names` label the member axes of the two histories, in any order.
        """
        has_enough_errors = len(previous.errors) >= min(len(self.errors), MIN_ORIGIN_COUNT)
        history = replace(self, errors=previous.errors) if has_enough_errors else self
        if set(previous_names) != set(names):
            return history
        order = [previous_names.index(name) for name in names]
        return replace(history, moments=previous.moments[np.ix_(order, order)])

    @cached_property
    def weights(self) -> Floats:
        """The minimum-error weights, shrunk toward the prior. They are non-negative and sum to 1."""
        identity = np.eye(len(self.prior_weights))
        centering = identity - 1 / len(identity)
        system = centering @ self.moments @ centering + PRIOR_STRENGTH * identity
        weights = np.maximum(
            self.prior_weights - np.linalg.solve(system, centering @ self.moments @ self.prior_weights), 0
        )
        return np.asarray(weights / weights.sum())

    def append_forecast(self, start_index: int, scaling: Floats, forecasts: Floats) -> Self:
        return replace(
            self,
            start_indices=np.append(self.start_indices, start_index),
            scaling=np.vstack([self.scaling, scaling]),
            forecasts=np.concatenate([self.forecasts, forecasts[None]]),
        )

    def score_completed_forecasts(self, view: View, scaler: WindowScaler) -> Self:
        """Score and remove every pending forecast whose horizon has ended at `view`."""
        history, length = self, view.window_spec.length
        while len(history.start_indices) and history.start_indices[0] + length <= view.forecast_start_index:
            actuals, is_observed = history._get_actuals(0, view, scaler)
            if is_observed.any():
                history = history._score_oldest_forecast(actuals, is_observed)
            pending = history.start_indices[1:], history.scaling[1:], history.forecasts[1:]
            history = type(self)(*pending, history.prior_weights, history.moments, history.errors)
        return history

    def get_recent_errors(
        self, view: View, scaler: WindowScaler, origin_count: int, step_count: int
    ) -> Floats:
        """Return standardized errors at the last `step_count` known leads of scored and pending forecasts."""
        rows = [self.errors[-origin_count:, -step_count:]]
        for index in np.flatnonzero(self.start_indices + step_count <= view.forecast_start_index)[
            -origin_count:
        ].tolist():
            actuals, is_observed = self._get_actuals(index, view, scaler)
            forecasts = self.forecasts[index, :, : len(is_observed)]
            errors = np.where(is_observed, actuals - self.weights @ forecasts[:-2], np.nan)
            rows.append((errors / select_half_width(errors, forecasts[-2:]))[-step_count:])
        return np.vstack(rows, dtype=np.float64)

    def _get_actuals(self, index: int, view: View, scaler: WindowScaler) -> tuple[Floats, Bools]:
        """Return the encoded actuals of the pending forecast `index` so far, and where they are observed."""
        leads = np.arange(min(view.window_spec.length, view.forecast_start_index - self.start_indices[index]))
        indices = np.maximum(self.start_indices[index] - view.calendar.start + leads, 0)
        return scaler.encode(view.target[indices], self.scaling[index]), find_scorable_steps(view, indices)

    def _score_oldest_forecast(self, actuals: Floats, is_observed: Bools) -> Self:
        members, half_widths = self.forecasts[0, :-2], self.forecasts[0, -2:]
        errors, widths = actuals - self.weights @ members, half_widths.sum(axis=0)
        # Iteratively reweighted least squares: dividing by the root makes the squares absolute errors.
        member_errors = ((actuals - members) / np.sqrt(np.abs(errors) + widths / 8))[:, is_observed]
        products = member_errors @ member_errors.T / (widths[is_observed].sum() / 3)
        moments = self.moments * (1 - 1 / MOMENT_TIME_CONSTANT) + products
        standardized = np.where(is_observed, errors / select_half_width(errors, half_widths), np.nan)
        return replace(self, moments=moments, errors=_truncate_errors(np.vstack([self.errors, standardized])))

    def compute_quantile_multipliers(self, levels: Sequence[float], prior_origin_count: float = 0) -> Floats:
        """Return each quantile's distance from the forecast in half-widths, of shape (levels, length).

        The uncalibrated half-widths, which span the 80% interval, count as `prior_origin_count` origins.
        """
        errors = self.errors.astype(np.float32)
        is_observed = ~np.isnan(errors)
        sums = np.where(is_observed, np.minimum(np.abs(errors), 5), 0).sum(axis=1)
        counts, decay = (
            is_observed.sum(axis=1),
            np.exp(-np.arange(len(errors))[::-1] / VOLATILITY_TIME_CONSTANT),
        )
        recent_mae, overall_mae = (
            (weights @ sums + 1e-6) / (weights @ counts + 1e-6) for weights in (decay, np.ones_like(decay))
        )
        conformal = (recent_mae / overall_mae) ** VOLATILITY_EXPONENT * compute_quantile_offsets(
            errors, levels
        ).T
        nominal = logit(np.array(levels))[:, None] / logit(0.9)
        total_count = prior_origin_count + len(errors) + 1e-9
        return np.asarray(conformal + (nominal - conformal) * prior_origin_count / total_count)


def find_scorable_steps(view: View, indices: Ints) -> Bools:
    """Return which of `indices` are observed, and not zero for `IDLE_PERIOD_COUNT` cycles in a row.

    The errors of solar nights have another shape than those of days, whose intervals they would narrow.
    """
    lags = view.window_spec.short_period * np.arange(IDLE_PERIOD_COUNT)
    is_active = view.target[np.maximum(indices[..., None] - lags, 0)].any(axis=-1)
    return np.asarray(view.is_observed[indices] & is_active)


def select_half_width(signs: Floats, half_widths: Floats) -> Floats:
    """Return the lower of `half_widths` where `signs` is negative, and the upper elsewhere."""
    return np.asarray(np.where(signs < 0, half_widths[0], half_widths[1]))


def _truncate_errors(errors: Floats) -> Floats:
    origin_count = min(max(TARGET_ERROR_COUNT // errors.shape[1], MIN_ORIGIN_COUNT), MAX_ORIGIN_COUNT)
    return np.clip(errors[-origin_count:], -100, 100).astype(np.float16)
