"""The keys of `[deliveries.NAME]`."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from swarmcast_storage.environment import PasswordFreeUrl
from swarmcast_storage.errors import SettingsError
from swarmcast_storage.options import Names, Options


class Delivery(Options):
    jobs: Names = Field((), description="The jobs whose forecasts are delivered. Default: all.")


class DirectoryDelivery(Delivery):
    path: str = Field(min_length=1, description="The output directory.")
    format: Literal["csv", "parquet", "xlsx"] = "csv"


class SqlDelivery(Delivery):
    url: PasswordFreeUrl
    table: str = Field("forecasts", min_length=1, description="A table, or schema.table.")
    timeout: float = Field(60, gt=0, description="The timeout of one statement, in seconds.")


def parse_delivery(settings: Mapping[str, Any]) -> DirectoryDelivery | SqlDelivery:
    """Validate `settings` as a directory delivery if they have `path`, and otherwise as a SQL delivery."""
    values = {key.lower(): value for key, value in settings.items()}
    if not values.keys() & {"path", "url"} or "://" in str(values.get("path")):
        raise SettingsError("a delivery needs the path of a local directory, or the url of a database")
    return (DirectoryDelivery if "path" in values else SqlDelivery).parse(settings)
