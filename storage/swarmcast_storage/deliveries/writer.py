"""The interface that each type of delivery implements."""

from typing import Protocol

import pandas as pd


class ForecastWriter(Protocol):
    def __call__(self, origin: int, rows: pd.DataFrame) -> dict[str, str]:
        """Write `rows`, which are all the forecasts published so far for `origin`. Must be idempotent.

        Returns a description, by series, of values that the destination keeps although `rows` differ.
        """
