"""The version, names and constants of the window features, which a stored model records."""

from swarmcast.features import analogs, names, rolling_regression, window_scaler, windows

FEATURE_VERSION = 1
"""Increment it whenever the same weights would get other inputs, or their outputs another meaning.

A stored model of another version is retrained before it next serves.
"""

HORIZON_FEATURE_NAMES: dict[str, tuple[str, ...]] = {
    "baselines": names.BASELINES,
    "horizon_target": names.HORIZON_TARGET,
    "horizon_future": names.HORIZON_FUTURE,
    "horizon_past": names.HORIZON_PAST,
}
STEP_FEATURE_NAMES: dict[str, tuple[str, ...]] = {
    "step_target": names.STEP_TARGET,
    "step_long_target": names.STEP_LONG_TARGET,
    "step_future": names.STEP_FUTURE,
    "step_past": names.STEP_PAST,
    "step_calendar": names.STEP_CALENDAR,
}
WINDOW_CONSTANTS: dict[str, float | tuple[float, ...]] = {
    "bin_counts": (windows.FINE_BIN_COUNT, windows.COARSE_BIN_COUNT),
    "removed_mean_fraction": windows.REMOVED_MEAN_FRACTION,
    "max_regression_samples": windows.MAX_REGRESSION_SAMPLES,
    "regression_knots": tuple(round(knot, 5) for knot in rolling_regression.KNOTS.ravel().tolist()),
    "regression_tanh_slope": rolling_regression.TANH_SLOPE,
    "regression_ridge_penalty": rolling_regression.RIDGE_PENALTY,
    "analog_count": analogs.ANALOG_COUNT,
    "analog_points_per_cycle": analogs.TARGET_POINTS_PER_CYCLE,
    "analog_ignored_offset": analogs.IGNORED_OFFSET_FRACTION,
    "mad_to_deviation": window_scaler.MAD_TO_DEVIATION,
    "local_scale_weight": window_scaler.LOCAL_SCALE_WEIGHT,
    "max_covariate_z_score": window_scaler.MAX_COVARIATE_Z_SCORE,
}
