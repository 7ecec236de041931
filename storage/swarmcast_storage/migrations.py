"""The migrations of stored tables, jobs and models. No other module knows an earlier format.

Tables are migrated in place, before a release first writes to the store. Jobs and models are migrated in
memory whenever they are read, so stored rows are never rewritten. Names and values here are literals,
because they describe what earlier releases wrote and must not follow the current code.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

type JsonObject = dict[str, Any]
type Arrays = dict[str, Any]

# Tables

STORE_FORMAT = 2
"""Increment it with any change that an earlier release would misread, such as a new model schema version."""


def select_added_columns(schema: pa.Schema, stored_names: Collection[str]) -> pa.Schema:
    """Return the columns of `schema` to add to a table that has `stored_names`. Earlier rows read as null."""
    return pa.schema(field for field in schema if field.name not in stored_names)


# Jobs

# The fields that an earlier job lacks, and the values that keep its behaviour if their defaults change.
_ADDED_JOB_FIELDS: JsonObject = {"only_series": (), "qualified": {}, "related": {}}


def migrate_job(fields: Mapping[str, Any]) -> JsonObject:
    """Return the fields of a stored, resolved job in the current schema."""
    return {**_ADDED_JOB_FIELDS, **fields}


# Models

_NETWORK_CONFIG_RENAMES = {
    "hidden": "layer_sizes",
    "members": "network_count",
    "batch": "batch_size",
    "steps": "step_count",
    "rate": "learning_rate",
    "tuning_steps": "finetune_steps_per_day",
    "tuning_rate": "finetune_learning_rate",
    "noise": "input_noise",
    "decay": "weight_decay",
    "corner": "loss_smoothing_width",
}
_WINDOW_SCALER_RENAMES = {
    "spread": "global_scale",
    "bend": "asinh_scale",
    "level": "median",
    "reach": "mean_absolute_deviation",
    "yearly": "has_yearly_features",
    "means": "covariate_means",
    "gains": "covariate_multipliers",
}
_STEP_NETWORK_RENAMES = {"means": "feature_means", "gains": "feature_multipliers"}
_NETWORK_RENAMES = {"recipe": "config", "squares": "second_moments"}
# By the version 2 name of the field that holds the object, or by the kind of a top-level object.
_VERSION_2_RENAMES: dict[str, dict[str, str]] = {
    "ensemble": {
        "units": "scaler",
        "particle": "hyperparameters",
        "noisiness": "noise_ratio",
        "whole": "multi_output_networks",
        "step": "step_networks",
        "record": "error_history",
        "trained": "trained_start_index",
        "recent": "recent_window_lssvm",
    },
    "scaler": _WINDOW_SCALER_RENAMES,
    "window_scaler": _WINDOW_SCALER_RENAMES,
    "hyperparameters": {
        "means": "feature_means",
        "gains": "feature_multipliers",
        "widths": "group_widths",
        "usual_miss": "median_regression_mae",
        "usual_scale": "median_scale",
        "focus_floor": "segment_weight_floor",
        "shifts": "segment_offsets",
    },
    "multi_output_networks": {"gain": "input_multiplier"},
    "step_networks": _STEP_NETWORK_RENAMES,
    "panel": {
        **_STEP_NETWORK_RENAMES,
        "widening": "interval_scale_factor",
        "days": "day_count",
        "similar": "similar_days",
    },
    "profiles": {"plain": "absolute"},
    "similar_days": {"judge": "attention"},
    **dict.fromkeys(("networks", "absolute", "relative", "attention", "corrector"), _NETWORK_RENAMES),
    "config": _NETWORK_CONFIG_RENAMES,
    "error_history": {"anchors": "start_indices", "frames": "scaling", "prior": "prior_weights"},
    "classic": {"units": "window_scaler", "trained": "training_end_index"},
    "table": {"lags": "lag_count", "gaps": "gap_method", "season": "seasonal_period"},
    "Scaler": {"centre": "location", "spread": "scale"},
    "FittedNetwork": {"sizes": "layer_sizes"},
    "KernelMachine": {"support": "support_vectors"},
}
# The fields that a version 1 model may lack, and the values that reproduce its forecasts. Keyed as above.
_VERSION_2_ADDED_FIELDS: dict[str, JsonObject] = {
    "ensemble": {"recent_window_lssvm": None, "response_networks": None},
    **{scaler: {"spiky_covariate_indices": []} for scaler in ("scaler", "window_scaler")},
    "hyperparameters": {"median_scale": 1.0, "segment_weight_floor": 0.1, "segment_offsets": None},
    "panel": {"interval_scale_factor": None, "day_count": 1500, "profiles": None, "similar_days": None},
}
_VERSION_2_COORDINATE_COUNT = 9  # after the relevances; a version 1 position may lack the last


def _migrate_model_to_version_2(arrays: Arrays, metadata: JsonObject) -> None:
    if "parts" in metadata:
        for index, component in enumerate(metadata["parts"]):
            _migrate_object(component["kind"], component, arrays, f"{index}.")
        if "state" in metadata:
            _migrate_object("classic", metadata["state"], arrays, "")
        if "recipe" in metadata:
            _migrate_object("table", metadata["recipe"], arrays, "")
    elif "networks" in metadata:
        _migrate_object("panel", metadata, arrays, "")
    elif "state" in metadata:
        _migrate_object("ensemble", metadata["state"], arrays, "")
        position = arrays["hyperparameters.position"]
        size = len(metadata["state"]["hyperparameters"]["group_widths"]) + _VERSION_2_COORDINATE_COUNT
        arrays["hyperparameters.position"] = np.pad(position, (0, size - len(position)))


def _migrate_object(kind: str, values: JsonObject, arrays: Arrays, prefix: str) -> None:
    """Rename and add the fields of one serialized dataclass, whose arrays are under `prefix`, recursively."""
    for old_name, new_name in _VERSION_2_RENAMES.get(kind, {}).items():
        if old_name in values:
            values[new_name] = values.pop(old_name)
        for key in [key for key in arrays if f"{key}.".startswith(f"{prefix}{old_name}.")]:
            arrays[prefix + new_name + key.removeprefix(prefix + old_name)] = arrays.pop(key)
    for name, value in values.items():
        if isinstance(value, dict):
            _migrate_object(name, value, arrays, f"{prefix}{name}.")
    for name, value in _VERSION_2_ADDED_FIELDS.get(kind, {}).items():
        if name not in values and prefix + name not in arrays:
            values[name] = value


_MODEL_MIGRATIONS: tuple[Callable[[Arrays, JsonObject], None], ...] = (_migrate_model_to_version_2,)
MODEL_SCHEMA_VERSION = len(_MODEL_MIGRATIONS) + 1


def migrate_model(
    arrays: Arrays, metadata: JsonObject, schema: Mapping[str, Any] | None
) -> JsonObject | None:
    """Migrate `arrays` and `metadata` in place to `MODEL_SCHEMA_VERSION`, and return the model's signature.

    A version 1 model has no `schema`. Its features and constants are those of feature version 1.
    """
    if schema is None:
        uses_features = "state" in metadata or "networks" in metadata
        signature = {"feature_version": 1, "feature_names": {}, "constants": {}} if uses_features else None
        schema = {"version": 1, "signature": signature}
    for migration in _MODEL_MIGRATIONS[schema["version"] - 1 :]:
        migration(arrays, metadata)
    stored_signature: JsonObject | None = schema["signature"]
    return stored_signature
