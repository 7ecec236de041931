"""Options that define a tabular dataset: the flags of `fit`, `impute` and `compare`."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from swarmcast_storage.options import Names, Options, split_commas


def _parse_split(value: Any) -> Any:
    parts = split_commas(value.replace(":", ",").replace("/", ",")) if isinstance(value, str) else value
    if len(parts) != 3:
        raise ValueError(f"expected training, validation and test proportions, as in 7:2:1, got {value!r}")
    return parts


def _validate_split(parts: tuple[float, ...]) -> tuple[float, ...]:
    if min(parts) < 0 or not parts[0]:
        raise ValueError(f"proportions must be non-negative and the first must be positive, got {parts}")
    return parts


Split = Annotated[tuple[FiniteFloat, ...], BeforeValidator(_parse_split), AfterValidator(_validate_split)]


class GapOptions(Options):
    gaps: Literal["forward", "linear", "seasonal"] | None = Field(
        None, description="Fill missing cells from adjacent rows by this method."
    )
    season: int = Field(7, ge=1, le=10_000, description="Rows in a season, for seasonal gaps and naive.")


class TableOptions(GapOptions):
    target: str | None = Field(None, description="The column to predict. Default: the last numeric one.")
    columns: Names = Field((), description="The input columns. Default: all other numeric ones.")
    lags: int | None = Field(
        None, ge=1, le=1000, description="Target lags to use as inputs. Default: 12 for a single column."
    )
    split: Split = Field((7, 2, 1), description="Proportions of training, validation and test rows.")
    shuffle: bool = Field(False, description="Split at random, for rows that have no time order.")
