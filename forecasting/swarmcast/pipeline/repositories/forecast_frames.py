"""Stored forecasts in the layout that users see: one row for each series and time."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.lifecycle.forecasts import list_quantile_columns
from swarmcast_storage.zones import parse_timezone

FRAME_SOURCE_COLUMNS = [
    *("job", "series", "origin", "times", "point", "levels", "quantiles"),
    *("model", "fallback", "late"),
]


def build_forecast_frame(forecasts: pa.Table, timezone: str | None) -> pd.DataFrame:
    """Expand the `FRAME_SOURCE_COLUMNS` of stored `forecasts`, with times in `timezone`."""
    forecasts = forecasts.sort_by("series").combine_chunks()
    forecast_indices = pc.list_parent_indices(forecasts["times"])
    # Series differ in their quantile levels if the job was edited between two shards.
    levels = pc.list_flatten(forecasts["levels"].take(forecast_indices)).to_numpy()
    quantiles_by_time = pc.list_flatten(forecasts["quantiles"])
    unique_levels = np.unique(levels)
    quantiles = np.full((len(unique_levels), len(forecast_indices)), np.nan)
    quantiles[unique_levels.searchsorted(levels), pc.list_parent_indices(quantiles_by_time)] = (
        pc.list_flatten(quantiles_by_time)
    )
    columns = {
        **{name: forecasts[name].take(forecast_indices) for name in ("job", "series", "origin")},
        "time": pc.list_flatten(forecasts["times"]),
        "forecast": pc.list_flatten(forecasts["point"]),
        **dict(zip(list_quantile_columns(unique_levels.tolist()), quantiles, strict=True)),
        **{name: forecasts[name].take(forecast_indices) for name in ("model", "fallback", "late")},
    }
    frame = pa.table(columns).to_pandas(use_threads=False)
    for name in ("origin", "time"):
        frame[name] = frame[name].dt.tz_convert(parse_timezone(timezone) if timezone else None)
    return frame
