"""A panel's pooled response to its `future` covariates, which a series with too little history borrows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.models.contract import Model
from swarmcast.models.serialization import deserialize_state, serialize_state
from swarmcast.preprocessing.smoothing import compute_exponential_means
from swarmcast.timeseries.view import View

RESPONSE_KEY = "covariate_response"  # in a model's metadata
KNOT_LEVELS = (0, 0.15, 0.4, 0.6, 0.85, 1)  # quantiles of a covariate over the panel
MAX_HISTORY_SEASONS, MAX_ROWS_PER_SERIES = 53, 2000
MIN_ROW_COUNT = 4
RIDGE_PENALTY = 0.01  # relative to the mean diagonal of the Gram matrix
MIN_GAIN_DEVIATION = 0.25
REST_DAY_DEVIATION = 0.15  # the prior standard deviation of a rest day's effect, over the mean magnitude
MAX_RESIDUAL_CORRELATION = 0.95
MIN_RELATIVE_LEVEL = 0.3  # of a series under its recent covariates, to its level under average ones


@dataclass(frozen=True)
class CovariateResponse:
    """Linear splines of each covariate and of its moving average, in units of a series' mean magnitude.

    The fields are flat tuples, so that a model without arrays can store them as JSON.
    """

    knots: tuple[float, ...]  # (covariates, knots)
    coefficients: tuple[float, ...] = ()
    mean: float = 0  # of the splines' sum over the panel
    gain_deviation: float = MIN_GAIN_DEVIATION  # between the series' multiples of the response

    @classmethod
    def fit_panel(cls, views: Sequence[View]) -> Self | None:
        """Regress the seasonal differences of `views` on the splines'. Return None if those are zero."""
        period = views[0].window_spec.seasonal_period
        samples = [(view, rows) for view in views if len(rows := _select_rows(view, period)) >= MIN_ROW_COUNT]
        samples = [(view, rows) for view, rows in samples if view.target[rows].any()]
        if not samples or not views[0].future.size:
            return None
        covariates = np.vstack([view.future[rows] for view, rows in samples])
        response = cls(tuple(np.quantile(covariates, KNOT_LEVELS, axis=0).T.ravel().tolist()))
        statistics = []
        for view, rows in samples:
            splines = response._build_splines(view)
            inputs = splines[rows] - splines[rows - period]
            targets = (view.target[rows] - view.target[rows - period]) / np.abs(view.target[rows]).mean()
            statistics.append(
                (inputs.T @ inputs, targets @ inputs, targets.var(), splines[rows].mean(axis=0))
            )
        grams, moments, variances, means = map(np.array, zip(*statistics, strict=True))
        weights = 1 / (np.maximum(variances, np.median(variances)) + 1e-12)  # erratic series count for less
        gram = np.tensordot(weights, grams, axes=1)
        if not gram.any():
            return None
        ridge = RIDGE_PENALTY * gram.diagonal().mean() * np.eye(len(gram))
        coefficients = np.linalg.solve(gram + ridge, weights @ moments)
        gains = moments @ coefficients / (grams @ coefficients @ coefficients + 1e-12)
        return replace(
            response,
            coefficients=tuple(coefficients.tolist()),
            mean=float(means.mean(axis=0) @ coefficients),
            gain_deviation=max(
                MIN_GAIN_DEVIATION, float(np.sqrt(np.average((gains - 1) ** 2, weights=weights)))
            ),
        )

    @classmethod
    def from_model(cls, model: Model | None) -> Self | None:
        """Return the response that `attach_response` stored in `model`, if there is one."""
        stored = model.metadata.get(RESPONSE_KEY) if model else None
        return deserialize_state(cls, {}, stored) if stored else None

    def predict_effects(self, view: View) -> Floats:
        """Return the effect of the covariates and of rest days on `view`, over its history and horizon."""
        relative = self._build_splines(view) @ np.array(self.coefficients) - self.mean
        rows = (
            np.flatnonzero(view.is_observed)
            if view.is_observed.any()
            else np.array([view.history_length - 1])
        )
        relative_level = max(MIN_RELATIVE_LEVEL, 1 + relative[rows].mean())
        effects = relative * np.abs(view.target[rows]).mean() / relative_level
        is_rest_day = np.asarray(
            np.maximum(*view.calendar.get_rest_day_flags(np.arange(len(effects)))), dtype=float
        )
        gain, rest_day_effect = self._estimate_gains(view, effects, is_rest_day)
        return np.asarray(gain * effects + rest_day_effect * is_rest_day)

    def _estimate_gains(self, view: View, effects: Floats, is_rest_day: Floats) -> Floats:
        """Return the series' multiples of `effects` and `is_rest_day`, whose prior means are 1 and 0."""
        prior_means = np.array([1.0, 0.0])
        lag = view.window_spec.short_period if view.window_spec.steps_per_day > 1 else 1
        if len(rows := _select_rows(view, lag)) < MIN_ROW_COUNT:
            return prior_means
        features = np.column_stack([effects, is_rest_day])
        inputs, targets = (values[rows] - values[rows - lag] for values in (features, view.target))
        residuals = targets - inputs @ np.linalg.lstsq(inputs, targets)[0]
        correlation = residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-300)
        correlation = np.clip(correlation, 0, MAX_RESIDUAL_CORRELATION)
        long_run_variance = np.square(residuals).mean() * (1 + correlation) / (1 - correlation)
        rest_day_deviation = REST_DAY_DEVIATION * np.abs(view.target[rows]).mean() + 1e-100
        deviations = np.array([self.gain_deviation, rest_day_deviation])
        inputs, targets = inputs * deviations, targets - inputs @ prior_means
        gram = inputs.T @ inputs + long_run_variance * np.eye(2)
        return np.asarray(prior_means + deviations * np.linalg.lstsq(gram, targets @ inputs)[0])

    def _build_splines(self, view: View) -> Floats:
        """Return features (history + length, splines), which are constant outside the outer knots."""
        knots = np.reshape(self.knots, (-1, len(KNOT_LEVELS)))
        averages = compute_exponential_means(view.future, view.window_spec.steps_per_day)  # thermal inertia
        values = np.stack([view.future, averages], axis=1)[..., None]
        segments = np.clip(values, knots[:, :-1], knots[:, 1:]) - knots[:, :-1]
        return np.asarray(segments / (np.ptp(knots, axis=1, keepdims=True) + 1e-300)).reshape(len(values), -1)


def attach_response(model: Model, response: CovariateResponse | None) -> Model:
    """Return `model` with `response`, if there is one, in its metadata."""
    if response is None:
        return model
    return replace(model, metadata={**model.metadata, RESPONSE_KEY: serialize_state(response)[1]})


def _select_rows(view: View, lag: int) -> Ints:
    """Return a sample of the recent indices at which the target is observed, as it is `lag` steps earlier."""
    start = max(lag, view.history_length - MAX_HISTORY_SEASONS * view.window_spec.seasonal_period)
    rows = np.arange(start, view.history_length)
    rows = rows[view.is_observed[rows] & view.is_observed[rows - lag]]
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_ROWS_PER_SERIES)).astype(int)]
