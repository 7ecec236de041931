"""The base class of option groups. A field is declared once, for the CLI, TOML and the Python API."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from swarmcast_storage.errors import SettingsError


def split_commas(value: Any) -> Any:
    """Convert comma-separated text or a single number to a list, and return any other `value` unchanged."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


Names = Annotated[tuple[str, ...], BeforeValidator(split_commas)]


class Options(BaseModel):
    """Immutable settings that reject unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, str_strip_whitespace=True)

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> Self:
        """Validate `settings`. None selects the default, and keys ignore case and accept `-` for `_`."""
        values = {
            key.lower().replace("-", "_"): value for key, value in settings.items() if value is not None
        }
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingsError("; ".join(map(cls._format_validation_error, error.errors()))) from None

    @classmethod
    def _format_validation_error(cls, details: Mapping[str, Any]) -> str:
        key = ".".join(part for part in details["loc"] if isinstance(part, str))
        if details["type"] == "extra_forbidden":
            suggestions = get_close_matches(key, cls.model_fields, n=1)
            return f"unknown setting '{key}'" + (
                f" (did you mean '{suggestions[0]}'?)" if suggestions else ""
            )
        message: str = details["msg"].removeprefix("Value error, ")
        return f"{key}: {message}" if key else message
