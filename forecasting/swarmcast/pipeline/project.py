"""A project directory and its swarmcast.toml. Imports no numerical library, for Airflow's DAG parser."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import chardet
from pydantic import Field, field_validator

from swarmcast.errors import SettingsError
from swarmcast.event_files import load_event_file
from swarmcast.job import Job, PositiveSpan, ResolvedJob
from swarmcast.spans import DAY, Span
from swarmcast_storage.deliveries.options import DirectoryDelivery, SqlDelivery, parse_delivery
from swarmcast_storage.environment import expand_variables
from swarmcast_storage.options import Options
from swarmcast_storage.sources.options import FileSource, HttpSource, SqlSource, parse_source

if TYPE_CHECKING:
    from swarmcast_storage.store import Store

CONFIG_FILE_NAME = "swarmcast.toml"
DEFAULT_RETIREMENT_SECONDS, DEFAULT_RETIREMENT_STEPS = 30 * DAY, 4  # the longer applies
_QUOTING_HINT = "Put text in straight quotes, and a Windows path in single ones: 'C:\\data\\new'"


class LiveJob(Job):
    """A job, with the options that apply only in a project."""

    wait: Span = Field(Span(0), description="How long after an origin to wait for late inputs.")
    retire_after: PositiveSpan | None = Field(
        None, description="Stop forecasting a series with no data for this long. Default: 30d or 4 steps."
    )

    def is_retired(self, resolved_job: ResolvedJob, last_observation: int, origin: int) -> bool:
        """Return whether a series whose last observation ended at `last_observation` is retired."""
        gap_seconds = origin - last_observation - resolved_job.get_delay(resolved_job.target).seconds
        default_seconds = max(
            DEFAULT_RETIREMENT_SECONDS, DEFAULT_RETIREMENT_STEPS * resolved_job.step.seconds
        )
        return gap_seconds > (self.retire_after.seconds if self.retire_after else default_seconds)


class MaintenanceOptions(Options):
    every: PositiveSpan = Field(Span(1, "d"), description="Time between runs of maintain.")
    keep_models: int = Field(3, ge=1, description="How many of a series' newest versions keep their weights.")
    grace: Span = Field(
        Span(3600), description="How long a replaced file is retained for readers that have it open."
    )


class _ProjectConfig(Options):
    """The top level of swarmcast.toml."""

    store: str = Field("store", min_length=1)
    shard_size: int = Field(100, ge=1)
    maintain: dict[str, Any] = Field({})
    jobs: dict[str, dict[str, Any]] = Field({})
    sources: dict[str, dict[str, Any]] = Field({})
    deliveries: dict[str, dict[str, Any]] = Field({})

    @field_validator("jobs", "sources", "deliveries", mode="before")
    @classmethod
    def _validate_section_names(cls, sections: Any) -> Any:
        if not isinstance(sections, dict) or not all(
            isinstance(section, dict) for section in sections.values()
        ):
            raise ValueError("give each one a section with its name, as in [jobs.load] or [sources.meters]")
        # Names become parts of paths and of Airflow ids.
        if invalid_names := [name for name in sections if not re.fullmatch(r"\w[\w-]{0,99}", name)]:
            raise ValueError(f"the name '{invalid_names[0]}' may contain only letters, digits, _ and -")
        return sections

    @field_validator("store")
    @classmethod
    def _validate_store_scheme(cls, store: str) -> str:
        if "://" in store and not store.startswith("s3://"):
            raise ValueError(
                f"the scheme {store.partition(':')[0]}:// is unsupported; give a directory, or s3://bucket/prefix"
            )
        return store


@dataclass(frozen=True)
class Project:
    directory: Path
    store_location: str
    shard_size: int
    maintain: MaintenanceOptions
    jobs: Mapping[str, LiveJob]
    sources: Mapping[str, FileSource | HttpSource | SqlSource]
    deliveries: Mapping[str, DirectoryDelivery | SqlDelivery]

    @classmethod
    def open(cls, directory: str | Path = ".") -> Self:
        directory = Path(directory).expanduser().resolve()
        path = directory if directory.name == CONFIG_FILE_NAME else directory / CONFIG_FILE_NAME
        if not path.is_file():
            raise SettingsError(
                f"there is no {path}; give --project DIR, or create a project with `swarmcast init`"
            )
        with _prefix_errors(f"{path}:"):
            return cls.parse(path.parent, _read_toml(path))

    @classmethod
    def parse(cls, directory: Path, settings: Mapping[str, Any]) -> Self:
        config = _ProjectConfig.parse(settings)
        _check_path("store", config.store)
        jobs = _parse_sections(
            "jobs", config.jobs, lambda job: LiveJob.parse(load_event_file(job, directory))
        )
        sources = _parse_sections("sources", config.sources, parse_source)
        deliveries = _parse_sections("deliveries", config.deliveries, parse_delivery)
        if not jobs:
            raise SettingsError("there is no job; add a section such as [jobs.load]")
        for name, delivery in deliveries.items():
            if unknown_jobs := set(delivery.jobs) - set(jobs):
                raise SettingsError(f"[deliveries.{name}] no job is called '{min(unknown_jobs)}'")
        with _prefix_errors("[maintain]"):
            maintain = MaintenanceOptions.parse(config.maintain)
        # Jobs and sources share a time zone that only one side sets, or the other would assume UTC.
        jobs, sources = _inherit_timezone(jobs, sources), _inherit_timezone(sources, jobs)
        covariate_names = list_covariate_names(jobs)
        sources = {name: source.add_covariate_names(covariate_names) for name, source in sources.items()}
        return cls(directory, config.store, config.shard_size, maintain, jobs, sources, deliveries)

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def timezone(self) -> str | None:
        """The time zone in which users' times are parsed and displayed: the first that a job sets."""
        return next((job.timezone for job in self.jobs.values() if job.timezone), None)

    @cached_property
    def store(self) -> Store:
        from swarmcast_storage.store import Store

        location = expand_variables(self.store_location)
        return Store(
            location if location.startswith("s3://") else self.directory / Path(location).expanduser()
        )

    def select_job_names(self, only: str | None = None) -> list[str]:
        """Return all job names, or `[only]` after checking that it exists."""
        if only is not None and only not in self.jobs:
            raise SettingsError(f"no job is called '{only}'; the project has {', '.join(self.jobs)}")
        return list(self.jobs) if only is None else [only]


def list_covariate_names(jobs: Mapping[str, LiveJob]) -> list[str]:
    return [name for job in jobs.values() for name in (*job.future, *job.past)]


def _read_toml(path: Path) -> dict[str, Any]:
    data = path.read_bytes()
    detection = chardet.detect(data, include_encodings=["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    text = data.decode(detection["encoding"] or "utf-8", "replace")
    try:
        return tomllib.loads("\n".join(text.removeprefix("\ufeff").replace("\xa0", " ").splitlines()))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{error}. {_QUOTING_HINT}") from None


def _check_path(key: str, path: str) -> None:
    """Reject control characters, such as the line feed that TOML reads in "C:\\new"."""
    if any(character < " " for character in path):
        raise SettingsError(f"{key} ({path!r}) contains an escape sequence. {_QUOTING_HINT}")


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except SettingsError as error:
        raise SettingsError(f"{prefix} {error}") from None


def _parse_sections[Parsed](
    group: str, sections: Mapping[str, Mapping[str, Any]], parse: Callable[[Mapping[str, Any]], Parsed]
) -> dict[str, Parsed]:
    parsed = {}
    for name, settings in sections.items():
        with _prefix_errors(f"[{group}.{name}]"):
            parsed[name] = parse(settings)
            _check_path("path", getattr(parsed[name], "path", ""))
    return parsed


def _inherit_timezone(sections: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Any]:
    """Give `sections` that lack a time zone the one of `others`, if those set exactly one."""
    zones = {other.timezone for other in others.values()} - {None}
    shared = {"timezone": zones.pop()} if len(zones) == 1 else {}
    return {
        name: section if section.timezone else section.model_copy(update=shared)
        for name, section in sections.items()
    }
