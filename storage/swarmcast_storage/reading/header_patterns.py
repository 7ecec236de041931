"""Patterns that infer a column's role from its header, after `normalize_words`."""

import re
from collections.abc import Iterable

from swarmcast_storage.reading.cells import normalize_words


class HeaderPattern:
    """Matches `words` anywhere in a header or, with `full_match`, as the entire header."""

    def __init__(self, words: str, full_match: bool = False) -> None:
        self._pattern = re.compile(f"^(?:{words})$" if full_match else rf"(?<![a-z])(?:{words})(?![a-z])")

    def __call__(self, name: str) -> bool:
        return bool(self._pattern.search(normalize_words(name)))

    def select_matching(self, names: Iterable[str]) -> list[str]:
        return list(filter(self, names))


_HOUR = "hour|^hours|hr|he|hour ?ending|hora|heures?|stunde|ora|uur|godzina|hodina|saat|小时|時|시간"
_TIME = (
    "[a-z]*(?:date|time|stamp|datum|zeit)|ds|ts|dt|day|month|year|ymd|epoch|unix|utc|fecha|data|tid|"
    "日期|时间|日付|日時|時刻|时刻|年月日?|月份"
)
TIME = HeaderPattern(f"{_TIME}|period")
YEAR = HeaderPattern("year|yr|yyyy|jahr|année|annee|año|ano|anno|jaar|år|rok|年份?", full_match=True)
MONTH = HeaderPattern("month|mon?|mm|monat|mois|mes|mês|mese|maand|月份?", full_match=True)
DAY = HeaderPattern("day|dd?|dy|day of month|tag|jour|d[ií]a|giorno|dag|日", full_match=True)
HOUR = HeaderPattern(f"{_HOUR}|^hh?$")
MINUTE = HeaderPattern("minutes?|min|minuto|分钟?", full_match=True)
PERIOD = HeaderPattern(
    "(?:settlement|trading)?period[oe]?|période|sp|tp|interval|isp|ptu|mtu|slot|block|quarter|half ?hour|"
    "时段|コマ|時刻コード"
)
CLOCK = HeaderPattern("time|hhmm|zeit|uhrzeit|时间|時刻|时刻")
END = HeaderPattern(
    "end|ends|(?:hour|interval|period)?ending|ended|he|to|until|bis|ende|fin|fine|tot|till?|結束|结束|終了"
)
ISSUED = HeaderPattern(
    "available at|issued?|issue ?(?:time|date)|publish(?:ed)?|publication|vintage|as ?of|"
    "(?:run|init|reference|model) ?(?:date ?)?time|forecast (?:made|created|run|origin)"
)
AUDIT_TIME = HeaderPattern("(?:last)?(?:updated?|modified|changed)|created|loaded|inserted|exported|ingested")
EVENT = HeaderPattern(
    "(?<!off )peak|max|maximum|minimum|(?:of|at) min|min (?:time|at|hour)|sunrise|sunset|起時"
)
TIMESTAMP = HeaderPattern(
    f"(?:local |start |end )?(?:{_TIME}|date time|time stamp)(?: utc| local)?", full_match=True
)
QUALITY_FLAG = HeaderPattern("^quality|quality (?:flag|code)|qc|品質情報|均質番号|現象なし情報")
ZONE_OR_DST = HeaderPattern(
    "time ?zone|tz|(?:utc|gmt) offset|dst|dstflag|repeated|daylight savings?|summer ?time"
)
_SUBJECT = (
    "series|zone|region|area|node|pnode|meter|station|site|feeder|substation|location|country|customer|client|"
    "household|building|plant|asset|device|sensor|item|respondent|balancing authority|settlement point|"
    "mpan|nmi|entity"
)
SERIES = HeaderPattern(
    f"unique id|id|name|(?:(?:load|price|bidding) ?)?(?:{_SUBJECT})(?: ?(?:id|name|code|no|number))?",
    full_match=True,
)
IDENTIFIER = HeaderPattern(
    f"id|(?:{_SUBJECT}|pt)id|^(?:{_SUBJECT}) (?:code|no|number)$|^(?:series|mpan|nmi)$|"
    "^(?:ean|gsrn|prm|pdl|mprn|malo|serial|account|zählpunkt|zähler)(?: ?(?:code|no|nr|number|nummer))?$"
)
ROW_NUMBER = HeaderPattern(r"column 1|unnamed 0|index|row|no|nr|序号|", full_match=True)
VARIABLE = HeaderPattern(
    "(?:variable|metric|parameter|measure|measurement|indicator|field)(?: name)?", full_match=True
)
# Headers of period columns, with an optional prefix: h1, HE 01, T0015, kWh_48.
PERIOD_PREFIX = HeaderPattern(
    rf"(?:(?:{_HOUR}|hh?|[ptqv]|sp|period|interval|value|load|[km] ?wh?|ending|start) ?)*\d.*",
    full_match=True,
)

_ZONES = {
    "cet cest": "CET",
    "eet eest": "EET",
    "wet west": "WET",
    "gmt bst": "Europe/London",
    "utc": "UTC",
    "gmt": "UTC",
}


def extract_timezone(name: str) -> str | None:
    """Return the zone in a header such as `Time (CET/CEST)`, `datetime_utc` or `Time (UTC+10)`."""
    if offset := re.search(r"(?:utc|gmt) ?([+-]\d\d?(?::\d\d)?)", name, re.IGNORECASE):
        return offset[1]
    return next(
        (zone for words, zone in _ZONES.items() if f" {words} " in f" {normalize_words(name)} "), None
    )
