"""The recent-window LS-SVM: one row for each hour of the last weeks, refitted at each origin.

Its kernel combines similarity of the `future` covariates with proximity in time and in time of day. It uses
no older data, so it follows a changed market, and its errors are weakly correlated with the other members'.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.errors import ModelError
from swarmcast.features.downsampling import Downsampler, find_downsampling_factor
from swarmcast.features.pointwise import PointwiseFeatures, fit_composite_slopes
from swarmcast.features.window_scaler import WindowScaler, compute_error_weights
from swarmcast.job import ResolvedJob
from swarmcast.learners.online_lssvm import build_matern_system
from swarmcast.learners.prequential import compute_horizon_errors, factorize_system
from swarmcast.models.auto.search import search_position
from swarmcast.timeseries.view import View

EVALUATION_COUNT = 300
BLOCK_COUNT, BLOCK_DAYS, WARMUP_DAYS = 8, 35, 7  # of the validation; warm-up days are not scored
MIN_VALIDATION_ORIGINS = 12
VALIDATION_POINTS_PER_DAY = 8
OLDER_POINT_STRIDE = 5  # before the fully sampled days; coprime with 24, so it visits every hour
MAX_UNTUNED_MAE_RATIO = 1.25  # relative to the main LS-SVM; above it, the search is skipped
DEFAULT_RELEVANCE = 0.3
ASINH_SCALE = 3.0  # the noise model downweights spikes, so they need less compression than in other members
SAME_DAY_HOURS = 8  # time constant
DIAGONAL_JITTER = 5e-5  # relative, so that a float32 Cholesky factor exists in the whole search space


class RecentKernelParameters(NamedTuple):
    """Kernel parameters and their defaults. Amplitudes are in window scales, and time constants in hours."""

    noise: float = 0.12
    anomaly_noise: float = 0.2  # for each unit of the anomaly score
    short_term_amplitude: float = 0.18
    short_term_hours: float = 7.5
    level_amplitude: float = 0.19
    level_hours: float = 85
    same_day_amplitude: float = 0.21  # errors that one day's auction or weather run shares
    profile_amplitude: float = 0.25  # the persistent daily profile
    profile_hours: float = 650
    transient_profile_amplitude: float = 0.13
    transient_profile_hours: float = 40
    profile_length_scale: float = 0.25  # of both profiles
    covariate_amplitude: float = 1.35
    covariate_hours: float = 3300
    linear_weight: float = 0.65
    slow_mean_relevance: float = 0.3  # relative to the covariate's own relevance, as is the next
    fast_mean_relevance: float = 0.65
    time_of_day_relevance: float = 0.32  # from here on, in the order of `PointwiseFeatures.context`
    sunday_relevance: float = 0.26
    saturday_relevance: float = 0.16
    daily_mean_relevance: float = 0.18
    daily_max_relevance: float = 0.18
    daily_min_relevance: float = 0.18
    gradient_relevance: float = 0.55


@dataclass(frozen=True)
class RecentWindowLSSVM:
    # Logarithms of the `RecentKernelParameters`, then of the covariates' and their composite's relevances.
    position: Floats
    slopes: Floats  # of the composite

    @classmethod
    def fit(
        cls,
        job: ResolvedJob,
        view: View,
        scaler: WindowScaler,
        reference_errors: Floats,
        previous: Self | None,
        rng: np.random.Generator,
    ) -> tuple[Self, float] | None:
        """Return the tuned model and its MAE over that of `reference_errors`, or None if it does not apply.

        `reference_errors` is (days, length) in target units, with NaN where unobserved.
        """
        downsampler = Downsampler.from_layout(view.window_spec)
        if downsampler is None or not job.future:
            return None
        slopes = fit_composite_slopes(view, scaler)
        validation = _BlockValidation(view, replace(scaler, asinh_scale=ASINH_SCALE), slopes, downsampler)
        origin_count = validation.origin_count
        absolute_errors = np.abs(downsampler.downsample_values(reference_errors[-origin_count:].T))
        if origin_count < MIN_VALIDATION_ORIGINS or np.isnan(absolute_errors).all():
            return None
        default = np.log([*RecentKernelParameters(), *[DEFAULT_RELEVANCE] * (len(job.future) + 1)])
        reference_mae = float(np.nanmean(absolute_errors))
        with suppress(ModelError, np.linalg.LinAlgError):  # the member is optional
            if validation.compute_mae(default) < MAX_UNTUNED_MAE_RATIO * reference_mae:
                start = previous.position if previous else None
                position, _ = search_position(
                    job, validation.compute_loss, origin_count, EVALUATION_COUNT, default, start, rng
                )
                return cls(position, slopes), validation.compute_mae(position) / reference_mae
        return None

    def predict(
        self, view: View, scaler: WindowScaler, day_counts: tuple[int, int], reference: Floats
    ) -> Floats:
        """Return the encoded forecast from the last `day_counts[0]` days and a sample of `day_counts[1]`.

        The variation within each hour comes from the forecast `reference`.
        """
        downsampler = Downsampler.from_layout(view.window_spec)
        assert downsampler
        dense_count, total_count = (
            min(days * downsampler.points_per_day, view.history_length // downsampler.factor)
            for days in day_counts
        )
        older_lags = np.arange(dense_count + OLDER_POINT_STRIDE, total_count, OLDER_POINT_STRIDE)
        member_scaler, length = replace(scaler, asinh_scale=ASINH_SCALE), downsampler.horizon_length
        offsets = np.concatenate([-older_lags[::-1], np.arange(-dense_count, length)])
        features = PointwiseFeatures.from_view(
            view, member_scaler, self.slopes, downsampler, view.history_length, offsets
        )
        lag_codes = _encode_lags(offsets, features.day_numbers)
        factor, whitened = _factorize_blocks(self.position, [features], lag_codes, downsampler)[0]
        points = member_scaler.decode(factor[-length:, :-length] @ whitened[:-length], features.scaling)
        return downsampler.upsample_forecast(scaler.encode(points, features.scaling), reference)


class _BlockValidation:
    """Rolling-origin validation in blocks of the latest months, each trained on its own earlier points."""

    def __init__(self, view: View, scaler: WindowScaler, slopes: Floats, downsampler: Downsampler) -> None:
        self.scaler, self.downsampler, cycle = scaler, downsampler, view.window_spec.short_period
        stride = find_downsampling_factor(downsampler.points_per_day, VALIDATION_POINTS_PER_DAY)
        day_count = min(BLOCK_DAYS, view.history_length // cycle)
        offsets = np.arange(stride - 1 - day_count * downsampler.points_per_day, 0, stride)
        day_length, length = downsampler.points_per_day // stride, -(-downsampler.horizon_length // stride)
        starts = np.arange(WARMUP_DAYS * day_length, len(offsets) - length + 1, day_length)
        self.scored_indices = starts[:, None] + np.arange(length)
        ends = range(view.history_length, day_count * cycle - 1, -max(1, len(starts)) * cycle)[:BLOCK_COUNT]
        self.blocks = [
            PointwiseFeatures.from_view(view, scaler, slopes, downsampler, end, offsets) for end in ends
        ]
        self.lag_codes = _encode_lags(offsets, self.blocks[0].day_numbers)
        self.origin_count = len(ends) * len(starts)
        self.targets = np.array([block.target[self.scored_indices] for block in self.blocks])
        self.scaling = np.array([block.scaling for block in self.blocks])[:, None]
        self.observed = np.array([block.observed[self.scored_indices] for block in self.blocks]) + 1e-9

    def compute_loss(self, position: Floats) -> float:
        """Return the geometric mean of the forecast MAE and the less noisy MAE implied by the likelihood."""
        (factors, errors), indices = self._evaluate_position(position), self.scored_indices
        weights = self.observed * compute_error_weights(self.targets, self.scaling)
        log_pivot = np.average(
            [np.log(lower.diagonal()[indices]) for lower, _ in factors], weights=self.observed
        )
        whitened_mae = np.average(
            [np.abs(whitened[indices]) for _, whitened in factors], weights=self.observed
        )
        return float(np.sqrt(np.average(np.abs(errors), weights=weights) * np.exp(log_pivot) * whitened_mae))

    def compute_mae(self, position: Floats) -> float:
        """Return the MAE in target units."""
        errors = self.scaler.decode_errors(self.targets, self._evaluate_position(position)[1], self.scaling)
        return float(np.average(np.abs(errors), weights=self.observed))

    def _evaluate_position(self, position: Floats) -> tuple[list[tuple[Floats, Floats]], Floats]:
        """Return each block's factorization, and its forecast errors."""
        factors = _factorize_blocks(position, self.blocks, self.lag_codes, self.downsampler)
        return factors, np.array([compute_horizon_errors(*factor, self.scored_indices) for factor in factors])


def _encode_lags(offsets: Ints, day_numbers: Ints) -> Ints:
    """Return, for each pair of points, twice their distance plus 1 if they are on the same day."""
    return np.asarray(2 * np.abs(offsets[:, None] - offsets) + (day_numbers[:, None] == day_numbers))


def _factorize_blocks(
    position: Floats, blocks: list[PointwiseFeatures], lag_codes: Ints, downsampler: Downsampler
) -> list[tuple[Floats, Floats]]:
    """Return each block's Cholesky factor and whitened targets."""
    values, names = np.exp(position), RecentKernelParameters._fields
    parameters, relevances = RecentKernelParameters(*values[: len(names)].tolist()), values[len(names) :]
    tables = _build_lag_tables(parameters, lag_codes[0, -1] // 2, downsampler)
    temporal_kernel, covariate_weights = (table.take(lag_codes) for table in tables)
    covariate_scales = np.outer(
        [1, parameters.slow_mean_relevance, parameters.fast_mean_relevance], relevances
    )
    context_scales = np.array(
        [parameters.time_of_day_relevance, *parameters[names.index("time_of_day_relevance") :]]
    )
    factors = []
    for block in blocks:
        columns = (
            (block.covariates * covariate_scales).reshape(len(lag_codes), -1),
            block.context * context_scales,
        )
        system = build_matern_system(
            np.hstack(columns, dtype=np.float32), parameters.linear_weight, np.zeros(1, np.float32)
        )
        system *= covariate_weights
        system += temporal_kernel
        variances = parameters.noise**2 + (parameters.anomaly_noise * block.anomaly_scores) ** 2
        system.flat[:: len(lag_codes) + 1] += (
            variances / (block.observed**2 + 1e-4) + DIAGONAL_JITTER * system.diagonal()
        )
        factors.append(factorize_system(system, block.target))
    return factors


def _build_lag_tables(
    parameters: RecentKernelParameters, max_lag: int, downsampler: Downsampler
) -> tuple[Floats, Floats]:
    """Return the temporal kernel and the weight of the covariate kernel, both indexed by lag code."""
    lags, is_same_day = np.divmod(np.arange(2 * max_lag + 2), 2)
    hours = lags * 24 / downsampler.points_per_day

    def compute_covariance(amplitude: float, time_constant: float) -> Floats:
        return np.asarray(amplitude**2 * np.exp(-np.minimum(hours / time_constant, 20)))  # avoids subnormals

    periodic = compute_covariance(parameters.profile_amplitude, parameters.profile_hours)
    periodic += compute_covariance(parameters.transient_profile_amplitude, parameters.transient_profile_hours)
    periodic *= np.exp(-np.minimum(np.abs(np.sin(np.pi * hours / 24)) / parameters.profile_length_scale, 20))
    local = compute_covariance(parameters.short_term_amplitude, parameters.short_term_hours)
    local += compute_covariance(parameters.level_amplitude, parameters.level_hours)
    temporal = (
        periodic + local + is_same_day * compute_covariance(parameters.same_day_amplitude, SAME_DAY_HOURS)
    )
    covariate_weights = compute_covariance(parameters.covariate_amplitude, parameters.covariate_hours)
    return temporal.astype(np.float32), covariate_weights.astype(np.float32)
