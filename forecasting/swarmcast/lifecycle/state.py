"""The immutable state of one series: its model versions and its published forecasts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from swarmcast.arrays import Floats, Ints
from swarmcast.models.contract import Model


class StartKind(StrEnum):
    """The values are stored, and are part of the random seeds."""

    COLD = "cold"  # a search
    WARM = "warm"  # a fine-tune


class SearchCause(StrEnum):
    """Why a search ran. The values are stored."""

    FIRST_MODEL = "first_model"
    SCHEDULED = "scheduled"
    UNUSABLE_MODEL = "unusable_model"
    HISTORY_DOUBLED = "history_doubled"
    BASELINE_MODEL = "baseline_model"
    DRIFT = "drift"
    REQUESTED = "requested"
    JOB_EDITED = "job_edited"
    DATA_WITHDRAWN = "data_withdrawn"
    DATA_CORRECTED = "data_corrected"
    UNIT_CHANGED = "unit_changed"
    NEW_CATEGORY = "new_category"
    GLOBAL_MODEL_INVALID = "global_model_invalid"
    FEATURES_CHANGED = "features_changed"


@dataclass(frozen=True)
class SearchTrigger:
    cause: SearchCause
    description: str  # the first clause of the version's `reason`
    invalidates_model: bool = False  # the model in service is neither a warm start nor a competitor


@dataclass(frozen=True, order=True)
class DataVersion:
    """Identifies the observations that were visible to a training run. A backtest sets only `cutoff`."""

    cutoff: int
    batch: int | None = None  # the last ingested batch
    withdrawal_count: int | None = None  # withdrawals made or undone


@dataclass(frozen=True)
class ModelVersion:
    """The result of one search or fine-tune."""

    id: str
    origin: int  # where its training data ends
    data_version: DataVersion
    start: StartKind
    parent: str | None  # the id of the version that was in service
    promoted: bool
    failed: bool = False
    model: Model | None = None  # None if training failed, or if the weights are not loaded
    cause: SearchCause | None = None
    reason: str = ""  # for users: why it was trained, and why it was promoted or not
    evidence: Mapping[str, float] = field(default_factory=dict)  # the figures behind `reason`


@dataclass(frozen=True)
class PublishedForecast:
    """A model's point forecast at an earlier origin, from the rows available at `cutoff`."""

    cutoff: int
    times: Ints
    point: Floats
    has_imputed_inputs: bool


@dataclass(frozen=True)
class SeriesState:
    serving: ModelVersion | None = None
    last_search: ModelVersion | None = None  # promoted or not
    last_training_origin: int | None = None  # of the last promoted search or attempted fine-tune
    # By evaluation origin, without those at which seasonal naive replaced the model.
    published: Mapping[int, PublishedForecast] = field(default_factory=dict)

    @property
    def model(self) -> Model | None:
        return self.serving.model if self.serving else None

    def apply_version(self, version: ModelVersion) -> SeriesState:
        """Return the state after `version`."""
        state = replace(self, last_search=version) if version.start is StartKind.COLD else self
        if version.promoted:
            return replace(state, serving=version, last_training_origin=version.origin)
        if version.start is StartKind.WARM:
            return replace(state, last_training_origin=version.origin)
        return state
