"""A forecasting job's options: the flags of the CLI, the keys in swarmcast.toml and Python's keywords."""

from collections.abc import Iterable
from datetime import UTC, datetime, time, tzinfo
from math import inf, isfinite
from numbers import Real
from typing import Annotated, Any, Literal, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from swarmcast.event_calendar import EVENT_VARIABLE, Events
from swarmcast.learner_options import LearnerOptions, ModelName
from swarmcast.spans import DAY, Span
from swarmcast_storage.options import Names, Options, split_commas
from swarmcast_storage.zones import ZoneName, parse_timezone

DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def _validate_positive(span: Span) -> Span:
    if span.count <= 0:
        raise ValueError(f"must be longer than zero, not {span}")
    return span


def _parse_recurrence(value: Any) -> Span | str:
    if not isinstance(value, str) or len(value.split()) != 5:
        return _validate_positive(Span.parse(value))
    try:
        CronSim(value, datetime.fromtimestamp(0, UTC))
    except CronSimError as error:
        raise ValueError(f"'{value}' is not a valid cron expression: {error}") from None
    return value


def _validate_levels(levels: tuple[float, ...]) -> tuple[float, ...]:
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"each level must be between 0 and 1, as in 0.1,0.5,0.9; got {list(levels)}")
    return tuple(sorted(set(levels)))


def _parse_delays(value: Any) -> Any:
    """Parse `load=2h,wind=1h`. A duration without a name applies to the target."""
    if not isinstance(value, str):
        return value
    return {name.strip(): span for name, _, span in (pair.rpartition("=") for pair in split_commas(value))}


def _normalize_time_of_day(value: Any) -> Any:
    """Convert `9:30` or `9` to the `HH:MM` that pydantic parses."""
    text = str(value).strip()
    return (f"{text}:00" if text.isdecimal() else text).zfill(5)


def _find_name(name: str, names: Iterable[str]) -> str | None:
    """Return the first of `names` that equals `name` apart from case and spacing."""
    return next((each for each in names if str(each).casefold().split() == name.casefold().split()), None)


def _parse_bound(value: Any) -> float | str:
    """Return `value` as a number if it is one, or else as the name of a variable."""
    if not isinstance(value, str | Real) or isinstance(value, bool) or not str(value).strip():
        raise ValueError(f"must be a number or the name of a variable, not {value!r}")
    try:
        number = float(value)
    except ValueError:
        return str(value).strip()
    if not isfinite(number):
        raise ValueError(f"must be finite, not {value}")
    return number


Bound = Annotated[str | float, PlainValidator(_parse_bound), PlainSerializer(lambda bound: bound)]
PositiveSpan = Annotated[Span, AfterValidator(_validate_positive)]
Recurrence = Annotated[Span | str, PlainValidator(_parse_recurrence), PlainSerializer(str)]
Levels = Annotated[tuple[float, ...], BeforeValidator(split_commas), AfterValidator(_validate_levels)]


class Job(LearnerOptions):
    """What to forecast, when, and with which model."""

    target: str | None = Field(None, description="The variable to forecast. Needed if there are several.")
    future: Names = Field(
        (), description="Variables known over the horizon, such as temperature, or FR/load of the series FR."
    )
    past: Names = Field((), description="Variables known only up to the origin.")
    only_series: Names = Field((), description="The series to forecast. Default: all that have the target.")
    timezone: ZoneName | None = Field(None, description="The local zone, such as Europe/Berlin or +10:00.")
    holidays: str | None = Field(None, description="Country or region of public holidays: DE, AU-VIC.")
    step: PositiveSpan | None = Field(
        None, description="Length of one forecast interval. Default: the data's."
    )
    aggregate: Literal["mean", "sum"] = Field("mean", description="How finer target readings are aggregated.")
    horizon: PositiveSpan | None = Field(
        None, description="How far to forecast. Default: 1d, 1w of days, 4w, 1y."
    )
    every: PositiveSpan | None = Field(
        None, description="Time between origins. Default: 1d, or a longer step."
    )
    issue_at: Annotated[time, BeforeValidator(_normalize_time_of_day)] = Field(
        time(0), description="Local time of origins."
    )
    days_ahead: int = Field(
        0, ge=0, le=31, description="Start delivery at midnight this many days ahead; 0 starts at the origin."
    )
    delay: Annotated[dict[str, Span], BeforeValidator(_parse_delays)] = Field(
        {}, description="How long after its interval each variable is known: load=2h, or price=-13h."
    )
    lookback: PositiveSpan | None = Field(None, description="Length of the input window. Default: a week.")
    exclude: Names = Field((), description="Periods excluded from training, as 2020-03-16/2020-05-31.")
    events: Events = Field((), description="A CSV calendar with the columns start, end, name and series.")
    lower_bound: Bound | None = Field(None, description="The lowest possible value: a number or a variable.")
    upper_bound: Bound | None = Field(None, description="The highest possible value: a number or a variable.")
    curtailed: str | None = Field(None, description="A variable that marks readings to keep out of training.")
    gaps: Literal["auto", "forward", "linear", "seasonal"] = Field("auto", description="How to fill gaps.")
    model: ModelName = Field("auto", description="The forecaster.")
    quantiles: Levels = Field(DECILES, description="Quantile levels to publish.")
    optimize_every: Recurrence = Field(Span(182, "d"), description="Time between swarm searches.")
    finetune_every: Recurrence = Field(Span(1, "d"), description="Time between fine-tunes.")

    @model_validator(mode="before")
    @classmethod
    def _add_implied_covariates(cls, options: Any) -> Any:
        """Add the variables of the bounds to `future`, and `curtailed` to `past`, so that they are read."""
        if not isinstance(options, dict):
            return options
        roles = {role: split_commas(options.get(role, ())) for role in ("future", "past")}
        if not all(isinstance(names, list | tuple) for names in roles.values()):
            return options
        # The event variable is in no input, so only a resolved job has it.
        has_events = bool(issubclass(cls, ResolvedJob) and options.get("events"))
        roles["future"] = [name for name in roles["future"] if has_events or name != EVENT_VARIABLE]
        for option, role in (("lower_bound", "future"), ("upper_bound", "future"), ("curtailed", "past")):
            name = options.get(option)
            is_variable = isinstance(name, str) and name.strip() and isinstance(_parse_bound(name), str)
            candidates = roles["future"] if role == "future" else [*roles["future"], *roles["past"]]
            if is_variable and _find_name(str(name), candidates) is None:
                roles[role] = [*roles[role], name]
        if has_events and EVENT_VARIABLE not in roles["future"]:
            roles["future"].append(EVENT_VARIABLE)
        return options | {role: names for role, names in roles.items() if names or role in options}

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        lower, upper = self.lower_bound, self.upper_bound
        if isinstance(lower, float) and isinstance(upper, float) and lower > upper:
            raise ValueError(f"lower_bound ({lower:g}) must not exceed upper_bound ({upper:g})")
        return self

    @model_validator(mode="after")
    def _validate_unique_roles(self) -> Self:
        names = [name.casefold() for name in self.variables]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"'{duplicates[0]}' has two roles; name it once in target, future or past")
        return self

    @property
    def variables(self) -> tuple[str, ...]:
        return (*([self.target] if self.target else []), *self.future, *self.past)

    @property
    def zone(self) -> tzinfo:
        return parse_timezone(self.timezone)

    def find_covariate(self, name: str | float | None) -> str | None:
        """Return the item of `future` or `past` that a bound or `curtailed` names, if it names one."""
        return _find_name(name, (*self.future, *self.past)) if isinstance(name, str) else None

    def includes_series(self, series: str) -> bool:
        return not self.only_series or series in self.only_series

    def get_delay(self, variable: str) -> Span:
        """Return how long after the end of its interval a value of `variable` is known."""
        default_delay = self.delay.get("", Span(0)) if variable == self.target else Span(0)
        return self.delay.get(variable, default_delay)

    def get_known_end(self, variable: str, origin: int) -> int:
        """Return `origin` minus the delay of `variable`: intervals that end by then are known."""
        return (self.get_delay(variable) * -1).add_to_timestamp(origin, self.zone)

    def resolve_defaults(self, target: str, step: Span, offset: int = 0) -> ResolvedJob:
        """Resolve the defaults that depend on the data. An explicit `step` option overrides the argument."""
        step = self.step or step
        default_horizon = next(
            horizon for step_limit, horizon in _DEFAULT_HORIZONS if step.seconds < step_limit
        )
        defaults = {
            "horizon": max(default_horizon, step, key=lambda span: span.seconds),
            "every": max(Span(1, "d"), step, key=lambda span: span.seconds),
        }
        options = {key: getattr(self, key) for key in Job.model_fields if getattr(self, key) is not None}
        return ResolvedJob.parse(defaults | options | {"target": target, "step": step, "offset": offset})


# (exclusive limit on the step in seconds, horizon)
_DEFAULT_HORIZONS = (
    (DAY, Span(1, "d")),
    (7 * DAY, Span(7, "d")),
    (28 * DAY, Span(28, "d")),
    (inf, Span(12, "mo")),
)
MAX_STEPS_AHEAD = 10_000


class SeriesVariable(Options):
    """One variable of one series."""

    series: str
    variable: str


class RelatedCovariate(Options):
    """A weighted sum of variables of one reference series, which every series of the job receives."""

    series: str
    weights: dict[str, float]  # by variable


class ResolvedJob(Job):
    """A job whose target, step, horizon and origins are all known. Windows and models require this type."""

    target: str
    step: PositiveSpan
    horizon: PositiveSpan
    every: PositiveSpan
    offset: int = 0  # seconds past the local hour at which steps start
    # The keys of both are among `future` and `past`.
    qualified: dict[str, SeriesVariable] = Field({})  # named by the user, as SERIES/VARIABLE
    related: dict[str, RelatedCovariate] = Field({})  # selected from the data

    @model_validator(mode="after")
    def _validate_against_step(self) -> Self:
        if self.step.seconds < DAY and DAY % self.step.seconds:
            raise ValueError(f"a step of {self.step} does not divide a day; give a step such as 15min or 1h")
        for name, span in (("horizon", self.horizon), ("every", self.every)):
            if span.seconds < self.step.seconds:
                raise ValueError(f"{name} ({span}) is shorter than one step of the data ({self.step})")
        delay = self.get_delay(self.target)
        max_lead_seconds = self.horizon.seconds + self.days_ahead * DAY + abs(delay.seconds)
        if max_lead_seconds > MAX_STEPS_AHEAD * self.step.seconds:
            raise ValueError(
                f"horizon ({self.horizon}), days_ahead ({self.days_ahead}) and delay ({delay.seconds}s) "
                f"exceed the limit of {MAX_STEPS_AHEAD:,} steps of {self.step}"
            )
        if unknown_names := sorted(set(self.delay) - {"", self.target, *self.past}):
            raise ValueError(
                f"delay names '{unknown_names[0]}', which is neither the target nor a past variable"
            )
        return self
