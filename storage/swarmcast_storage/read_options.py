"""Input parsing options, shared by CLI flags, source keys in swarmcast.toml and Python keywords."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr

from swarmcast_storage.options import Names, Options
from swarmcast_storage.zones import ZoneName


def _normalize_choice(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _coerce_to_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) else value


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, ValueError:
        raise ValueError(
            f"'{name}' is not a text encoding; give one such as utf-8, cp1252 or gb18030"
        ) from None
    return name


class ReadOptions(Options):
    """Options that are omitted are inferred from the file."""

    time: Names = Field((), description="The time column, or several: date,hour or year,month,day.")
    series: Names = Field((), description="The column that names each row's series, or several.")
    variable: str | None = Field(None, description="The column that names each row's variable.")
    wide: bool = Field(False, description="Each column of numbers is a series, and not a variable.")
    issued: str | None = Field(None, description="The column of each row's issue time.")
    timezone: ZoneName | None = Field(None, description="The local zone, such as Europe/Berlin or +10:00.")
    stamps: Annotated[Literal["start", "end"] | None, BeforeValidator(_normalize_choice)] = Field(
        None, description="Whether a time marks the start or the end of its interval."
    )
    interval: int | None = Field(
        None, gt=0, description="Minutes that a row covers, where period numbers or end times do not show it."
    )
    dates: Annotated[Literal["dmy", "mdy", "ymd"] | None, BeforeValidator(_normalize_choice)] = Field(
        None, description="The order of day, month and year in dates like 01/02/2024."
    )
    decimal: Annotated[Literal["point", "comma"] | None, BeforeValidator(_normalize_choice)] = Field(
        None, description="The decimal mark, for numbers like 1.234 or 1,234."
    )
    sheet: Annotated[str | None, BeforeValidator(_coerce_to_text)] = Field(
        None, description="A workbook's sheet or a zip's file, by name or by number from 1."
    )
    encoding: Annotated[str, AfterValidator(_validate_encoding)] | None = Field(
        None, description="The text encoding, such as cp1251."
    )
    categorical: Names = Field((), description="Columns of categories, such as numeric tariff codes.")
    _covariate_names: tuple[str, ...] = PrivateAttr(())

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """The variables that jobs name. A column of text is read only if it is among them."""
        return self._covariate_names

    @property
    def named_columns(self) -> dict[str, tuple[str, ...]]:
        """The columns that each option names."""
        single_names = {"variable": self.variable, "issued": self.issued}
        return {"time": self.time, "series": self.series, "categorical": self.categorical} | {
            option: (name,) for option, name in single_names.items() if name
        }

    def add_covariate_names(self, names: Iterable[str]) -> Self:
        """Return a copy with `names` added to `covariate_names`, which is not serialized."""
        options = self.model_copy()
        options._covariate_names = (*self._covariate_names, *names)
        return options
