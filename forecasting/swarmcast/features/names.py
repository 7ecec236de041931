"""The names of the window features. Their order here is the order of the columns."""

# fmt: off
BASELINES = (
    "cycle_lag_1", "season_lag_1", "seasonal_median", "mean_cycle", "analog_forecast", "mean_regression",
)

# Feature groups that describe a whole horizon: the target's, then each future and each past covariate's.
HORIZON_TARGET = (
    "last values", "last cycle", "2 cycles back", "3 cycles back", "last season", "mean cycle",
    "weekday", "holidays", "time of year", "time of cycle", "level",
    "short fit", "short fit's errors", "long fit", "long fit's errors",
)
HORIZON_FUTURE = ("values", "change", "against usual")
HORIZON_PAST = ("last values", "last cycle")

# Features of one lead: the target's, then each future and each past covariate's, then the calendar's.
STEP_TARGET = (
    "cycle_lag_1", "season_lag_1", "seasonal_median", "mean_cycle", "analog_forecast", "analog_distance",
    "cycle_lag_2", "cycle_lag_3", "season_lag_2", "previous_phase", "next_phase",
    "last_value", "last_difference", "last_value_cycle_lag", "last_value_season_lag",
    "decayed_cycle_difference", "last_quarter_cycle_mean", "last_cycle_mean", "previous_cycle_mean",
    "cycle_difference_mae", "last_cycle_max", "last_cycle_min", "phase_min", "phase_median", "phase_max",
    "short_fit", "short_fit_mean", "short_fit_residual", "short_fit_mean_residual",
    "short_fit_last_residual", "short_fit_decayed_residual",
    "long_fit", "long_fit_mean", "long_fit_residual", "long_fit_mean_residual",
    "long_fit_last_residual", "long_fit_decayed_residual",
    "level", "log_scale", "zero_distance",
)
STEP_LONG_TARGET = (  # follow `STEP_TARGET` in `LongWindowFeatures`
    "phase_quantile_1", "phase_quantile_2", "phase_quantile_3", "phase_quantile_4", "phase_quantile_5",
    "season_rank_1", "season_rank_2", "season_rank_3", "season_rank_4",
    "median_season_previous_phase", "median_season_next_phase", "median_cycle_mean",
    "similar_cycles", "recent_similar_cycles",
)
STEP_FUTURE = (
    "value", "cycle_difference", "season_difference", "minus_season_mean", "minus_last_value",
    "minus_horizon_mean", "minus_horizon_max", "next_difference", "minus_short_mean", "minus_cycle_mean",
    "mean_difference",
)
STEP_PAST = ("last_value", "decayed_last_value", "cycle_lag_1", "last_cycle_mean")
STEP_CALENDAR = ("cycle_harmonics", "time_of_year", "weekday", "holidays", "lead_decay", "lead_fraction")
# fmt: on
