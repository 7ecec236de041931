"""Synthetic series for data augmentation: the weekly profiles of a panel's series, plus simulated noise."""

from collections.abc import Iterator, Sequence

import numpy as np

from swarmcast.arrays import Floats

DAY_COUNT = 70
PROFILE_WEEK_COUNT = 4
SINGULAR_VALUE_SHRINKAGE = (1, 0.5, 0.3, 0.2, 0.2, 0.2, 0.2)  # of weekday differences, which are mostly noise
# For each autoregressive component: the ranges of its time constants in hours and in days at the same hour,
# the degrees of freedom of its shocks, and the range of its variance's dependence on the profile's level.
NOISE_COMPONENTS = (
    ((0.1, 0.5), (0.1, 0.1), 5, (-0.4, 0.4)),
    ((1, 8), (0.1, 0.1), 5, (-0.3, 0.6)),
    ((10, 100), (0.1, 0.1), 4, (0, 0.9)),
    ((100, 1000), (0.1, 0.1), 2.5, (0, 0.8)),
    ((2, 12), (0.3, 12), 4, (0, 0.6)),
)
COMPONENT_CONCENTRATIONS = (0.6, 0.9, 1, 0.5, 0.8)  # of the Dirichlet distribution of their variance shares
SURROGATE_FRACTION = 0.5  # of series whose noise is a surrogate of the source's residuals
EVENT_COUNT = 3  # disturbances of some hours in each series, such as storms
HOLIDAY_PROBABILITY, HOLIDAY_SERIES_FRACTION = 0.06, 0.4
BATCH_SIZE = 200  # series, so that they fit in the CPU cache


def generate_synthetic_series(
    sources: Sequence[Floats], points_per_day: int, count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Yield `count` series of `DAY_COUNT` days. Sources with larger residuals are sampled more often."""
    profiles, residuals = zip(*(_decompose_series(source, points_per_day) for source in sources), strict=True)
    scales = np.array([np.abs(values).mean() + 1e-6 for values in residuals])
    lower_bounds = np.array([0 if source.min() >= 0 else -np.inf for source in sources])
    weights = np.sqrt(np.minimum(scales, 0.25))
    source_indices = rng.choice(len(sources), count, p=weights / weights.sum())
    for batch in np.array_split(source_indices, -(-count // BATCH_SIZE)):
        seasonal = _simulate_seasonality(np.array([profiles[index] for index in batch]), rng)
        levels = seasonal - seasonal.min(axis=1, keepdims=True)
        levels = 2 * levels / (levels.max(axis=1, keepdims=True) + 1e-9) - 1  # from -1 to 1
        surrogates = [
            _simulate_surrogate(residuals[index], points_per_day, rng)
            for index in batch[: int(SURROGATE_FRACTION * len(batch))]
        ]
        noise = np.vstack([*surrogates, _simulate_noise(levels[len(surrogates) :], points_per_day, rng)])
        noise += _simulate_events(levels, points_per_day, rng)
        noise *= scales[batch, None] * _sample_log_uniform((0.85, 2.1), len(batch), rng)
        yield from np.maximum(seasonal + noise, lower_bounds[batch, None]).astype(np.float32)


def _decompose_series(points: Floats, points_per_day: int) -> tuple[Floats, Floats]:
    """Return the weekly profile (7, points_per_day), and the latest weeks' residuals from it."""
    week_count = min(PROFILE_WEEK_COUNT, len(points) // (7 * points_per_day))
    weeks = points[-week_count * 7 * points_per_day :].reshape(week_count, 7, points_per_day)
    median_week = np.median(weeks, axis=0)
    left, singular_values, right = np.linalg.svd(median_week - median_week.mean(axis=0), full_matrices=False)
    weekday_effects = _smooth_days(left * singular_values * SINGULAR_VALUE_SHRINKAGE @ right)
    profile = median_week.mean(axis=0) + weekday_effects
    return profile, (weeks - profile).ravel()


def _simulate_seasonality(profiles: Floats, rng: np.random.Generator) -> Floats:
    """Repeat each weekly profile with rescaled weekday effects. Holidays copy its most atypical day."""
    count, mean_day = len(profiles), profiles.mean(axis=1, keepdims=True)
    profiles = mean_day + (profiles - mean_day) * np.maximum(rng.uniform(-0.35, 1.4, (count, 1, 1)), 0)
    atypical_day = np.abs(profiles - np.median(profiles, axis=1, keepdims=True)).mean(axis=2).argmax(axis=1)
    draws = rng.random((count, DAY_COUNT))
    is_holiday = draws < HOLIDAY_PROBABILITY * (rng.random((count, 1)) < HOLIDAY_SERIES_FRACTION)
    weekdays = np.where(is_holiday, atypical_day[:, None], np.arange(DAY_COUNT) % 7)
    return np.asarray(profiles[np.arange(count)[:, None], weekdays].reshape(count, -1))


def _simulate_surrogate(residuals: Floats, points_per_day: int, rng: np.random.Generator) -> Floats:
    """Return noise with the autocorrelation of `residuals` and their relative scale at each time of day."""
    days = residuals.reshape(-1, points_per_day)
    scales = _smooth_days(np.abs(days).mean(axis=0)) + 1e-6
    shocks = rng.standard_t(3, DAY_COUNT * points_per_day + len(residuals) - 1)
    surrogate = np.convolve(shocks, (days / scales).ravel(), "valid") * np.tile(scales, DAY_COUNT)
    return np.asarray(0.8 * surrogate / (surrogate.std() + 1e-12))


def _simulate_noise(levels: Floats, points_per_day: int, rng: np.random.Generator) -> Floats:
    """Return a random mixture of `NOISE_COMPONENTS` with about unit variance, in the shape of `levels`."""
    count, length = levels.shape
    lag_operator, total = np.exp(-2j * np.pi * np.fft.rfftfreq(length)), np.zeros(levels.shape)
    shares = rng.dirichlet(COMPONENT_CONCENTRATIONS, count).T[..., None]
    for share, (hours, days, degrees_of_freedom, level_effect) in zip(shares, NOISE_COMPONENTS, strict=True):
        polynomial = 1 - np.exp(-24 / points_per_day / _sample_log_uniform(hours, count, rng)) * lag_operator
        polynomial *= 1 - np.exp(-1 / _sample_log_uniform(days, count, rng)) * lag_operator**points_per_day
        shocks = rng.standard_t(degrees_of_freedom, levels.shape)
        noise = np.fft.irfft(np.fft.rfft(shocks) / polynomial, length)
        noise /= noise.std(axis=1, keepdims=True)
        total += noise * np.sqrt(share) * (1 + rng.uniform(*level_effect, (count, 1)) * levels)
    return total


def _simulate_events(levels: Floats, points_per_day: int, rng: np.random.Generator) -> Floats:
    count, length = levels.shape
    hours, total = np.arange(length) * 24 / points_per_day, np.zeros(levels.shape)
    for _ in range(EVENT_COUNT):
        distances = (hours - rng.uniform(0, hours[-1], (count, 1))) / _sample_log_uniform(
            (1.5, 14), count, rng
        )
        amplitudes = _sample_log_uniform((1.5, 7), count, rng)
        total += amplitudes * np.exp(-np.minimum(np.square(np.square(distances)), 20))
    total *= rng.choice([-1, -1, 1], (count, 1)) * (1 + rng.uniform(0.2, 1, (count, 1)) * levels)
    return total


def _smooth_days(days: Floats) -> Floats:
    return np.asarray((2 * days + np.roll(days, 1, axis=-1) + np.roll(days, -1, axis=-1)) / 4)


def _sample_log_uniform(bounds: tuple[float, float], count: int, rng: np.random.Generator) -> Floats:
    """Return samples of shape (count, 1)."""
    low, high = bounds
    return np.asarray(low * (high / low) ** rng.random((count, 1)))
