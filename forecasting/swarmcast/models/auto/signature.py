"""The feature names and constants that give the stored weights of `auto` their meaning.

Constants that affect only training or post-processing are omitted: changing one needs no retraining.
"""

from swarmcast.features import (
    asinh_transform,
    downsampling,
    long_windows,
    past_days,
    pointwise,
    response,
    weekly_windows,
)
from swarmcast.features.schema import (
    FEATURE_VERSION,
    HORIZON_FEATURE_NAMES,
    STEP_FEATURE_NAMES,
    WINDOW_CONSTANTS,
)
from swarmcast.models.auto import hyperparameters, recent_window, similar_days, state
from swarmcast.models.contract import ModelSignature

SIGNATURE = ModelSignature(
    FEATURE_VERSION,
    {
        **HORIZON_FEATURE_NAMES,
        **STEP_FEATURE_NAMES,
        "recent_kernel": recent_window.RecentKernelParameters._fields,
        "response": response.FEATURE_NAMES,
    },
    {
        **WINDOW_CONSTANTS,
        "baseline_weight_unit": hyperparameters.BASELINE_WEIGHT_UNIT,
        "scale_exponent_unit": hyperparameters.SCALE_EXPONENT_UNIT,
        "segment_bandwidth": hyperparameters.SEGMENT_BANDWIDTH,
        "max_categorical_width": hyperparameters.MAX_CATEGORICAL_WIDTH,
        "min_difficulty": hyperparameters.MIN_DIFFICULTY,
        "max_member_deviation": state.MAX_MEMBER_DEVIATION,
        "downsampled_points_per_day": downsampling.TARGET_POINTS_PER_DAY,
        "recent_asinh_scale": recent_window.ASINH_SCALE,
        "recent_same_day_hours": recent_window.SAME_DAY_HOURS,
        "recent_mean_hours": (pointwise.SLOW_MEAN_HOURS, pointwise.FAST_MEAN_HOURS),
        "recent_anomaly_threshold": pointwise.ANOMALY_THRESHOLD,
        "panel_asinh_scale": asinh_transform.ASINH_SCALE,
        "long_season_count": long_windows.SEASON_COUNT,
        "long_quantile_levels": long_windows.QUANTILE_LEVELS,
        "long_ignored_mean": long_windows.IGNORED_MEAN_FRACTION,
        "long_recency_cycles": long_windows.RECENCY_TIME_CONSTANT,
        "week_count": weekly_windows.WEEK_COUNT,
        "max_weekly_value": weekly_windows.MAX_ENCODED_VALUE,
        "past_day_counts": (past_days.RECENT_DAY_COUNT, past_days.ANALOG_DAY_COUNT),
        "min_noise_scale": past_days.MIN_NOISE_SCALE,
        "response_neighbor_hours": sum(response.NEIGHBOR_HOURS, ()),
        "response_persistence_hours": response.PERSISTENCE_HOURS,
        "response_profile_day_count": response.PROFILE_DAY_COUNT,
        "attention_bias": similar_days.ATTENTION_BIAS,
    },
)
