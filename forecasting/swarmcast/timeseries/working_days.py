"""Public holidays and weekends of a region, from the `holidays` library."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from swarmcast.arrays import Bools
from swarmcast.errors import SettingsError

if TYPE_CHECKING:
    from holidays import HolidayBase

MIN_SUBDIVISION_SHARE = 2 / 3  # a holiday that this share of the subdivisions observe is the country's too
REFERENCE_YEAR = 2025  # in which to check whether a country has such holidays


@dataclass(frozen=True)
class DayTypes:
    """Flags for consecutive days."""

    is_holiday: Bools
    is_weekend: Bools  # a day of the region's weekend, whether or not it is worked
    is_working_weekend: Bools  # a weekend day that is worked in exchange for a day off


def classify_days(region: str | None, start_day: int, stop_day: int) -> DayTypes:
    """Classify the days [start_day, stop_day) since 1970. The default weekend is Saturday and Sunday."""
    days = np.arange(start_day, stop_day).astype("datetime64[D]")
    if not region:
        no_days = np.zeros(len(days), dtype=bool)
        return DayTypes(no_days, ~np.is_busday(days), no_days)
    years = range(days[0].item().year, days[-1].item().year + 1)
    offset = int((days[0] - days[0].astype("datetime64[Y]")).astype(int))
    flags = np.concatenate([_classify_year(region, year) for year in years], axis=1)
    return DayTypes(*flags[:, offset : offset + len(days)])


@cache
def list_holidays(region: str, year: int) -> tuple[date, ...]:
    """Return the public holidays of `region`, such as `DE` or `DE-Augsburg`, in `year`."""
    calendar = _load_calendar(region, year)
    return (*calendar, *(_list_subdivision_holidays(region, year) if _lacks_single_calendar(region) else ()))


def describe_ambiguous_region(region: str | None) -> str | None:
    """Return a note that names the subdivisions of `region`, if it is a country with no single calendar."""
    if not region or not _lacks_single_calendar(region):
        return None
    return (
        f"holidays: '{region}' has no single calendar, so the holidays of most of its subdivisions are used. "
        f"Choose one of {_format_subdivisions(_load_calendar(region))}."
    )


@cache
def _classify_year(region: str, year: int) -> Bools:
    """Return the fields of `DayTypes` for `year`, with shape (3, days)."""
    # A day off in January may be exchanged for a weekend day in December.
    calendar, holiday_dates = _load_calendar(region, year, year + 1), set(list_holidays(region, year))
    days = [date(year, 1, 1) + timedelta(index) for index in range(date(year, 12, 31).timetuple().tm_yday)]
    is_weekend = [calendar.is_weekend(day) for day in days]
    is_working = [
        weekend and calendar.is_working_day(day) for day, weekend in zip(days, is_weekend, strict=True)
    ]
    return np.array([[day in holiday_dates for day in days], is_weekend, is_working])


@cache
def _lacks_single_calendar(region: str) -> bool:
    return "-" not in region and bool(_list_subdivision_holidays(region, REFERENCE_YEAR))


def _list_subdivision_holidays(country: str, year: int) -> list[date]:
    """Return the holidays of `MIN_SUBDIVISION_SHARE` of the subdivisions that are not national ones."""
    national_calendar = _load_calendar(country, year)
    subdivisions = national_calendar.subdivisions
    min_count = MIN_SUBDIVISION_SHARE * len(subdivisions)
    counts: Counter[date] = Counter()
    for index, subdivision in enumerate(subdivisions):
        if max(counts.values(), default=0) + len(subdivisions) - index < min_count:
            break
        counts.update(set(_load_calendar(f"{country}-{subdivision}", year)) - set(national_calendar))
    return [day for day, count in counts.items() if count >= min_count]


def _load_calendar(region: str, *years: int) -> HolidayBase:
    import holidays  # slow to import, and many jobs have no holidays

    country, _, subdivision = region.partition("-")
    try:
        calendar = holidays.country_holidays(country.upper(), years=() if subdivision else years)
    except NotImplementedError:
        raise SettingsError(f"holidays: unknown region '{region}'; use a code such as DE or AU-VIC") from None
    if not subdivision:
        return calendar
    names = {name.casefold(): name for name in (*calendar.subdivisions, *calendar.subdivisions_aliases)}
    try:
        name = names.get(subdivision.casefold(), subdivision.upper())
        return holidays.country_holidays(country.upper(), subdiv=name, years=years)
    except NotImplementedError:
        choices = _format_subdivisions(calendar) or country.upper()
        raise SettingsError(f"holidays: unknown region '{region}'; use one of {choices}") from None


def _format_subdivisions(calendar: HolidayBase) -> str:
    return ", ".join(f"{calendar.country}-{subdivision}" for subdivision in calendar.subdivisions)
