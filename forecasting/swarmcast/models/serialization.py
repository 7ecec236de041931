"""Serialize nested frozen dataclasses to a Model's arrays and JSON. Field names are the stored keys."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.errors import ModelError

# The types that may be stored for an annotation, if they differ from it.
_STORED_TYPES: dict[Any, tuple[type, ...]] = {
    float: (float, int),
    tuple: (list,),
    Sequence: (list,),
    **dict.fromkeys((Floats, Ints, Bools), (np.ndarray,)),
}


def serialize_state(state: Any, prefix: str = "") -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arrays of `state` under dotted keys, and its other values as nested JSON."""
    arrays: dict[str, Any] = {}
    json_values: dict[str, Any] = {}
    for name in _get_field_schemas(cast(Hashable, type(state))):
        value = getattr(state, name)
        if isinstance(value, np.ndarray):
            arrays[prefix + name] = value
        elif is_dataclass(value):
            nested_arrays, json_values[name] = serialize_state(value, f"{prefix}{name}.")
            arrays |= nested_arrays
        else:
            json_values[name] = list(value) if isinstance(value, tuple) else value
    return arrays, json_values


def deserialize_state[State](
    state_type: type[State], arrays: Mapping[str, Any], json_values: Mapping[str, Any], prefix: str = ""
) -> State:
    """Invert `serialize_state`. Raises `ModelError` if a key is missing, unknown or of the wrong type."""
    schemas, values = _get_field_schemas(cast(Hashable, state_type)), {}
    if unknown_names := json_values.keys() - schemas.keys():
        raise ModelError(f"the stored model has the unknown key '{prefix}{min(unknown_names)}'")
    for name, (nested_type, stored_types) in schemas.items():
        key = prefix + name
        if name not in json_values and key not in arrays:
            raise ModelError(f"the stored model lacks the key '{key}'")
        value = json_values[name] if name in json_values else arrays[key]
        if not isinstance(value, stored_types):
            raise ModelError(
                f"the stored model's key '{key}' has type {type(value).__name__}, "
                f"expected {stored_types[0].__name__}"
            )
        if nested_type and isinstance(value, dict):
            value = deserialize_state(nested_type, arrays, value, f"{key}.")
        values[name] = tuple(value) if isinstance(value, list) else value
    return state_type(**values)


@cache
def _get_field_schemas(state_type: Any) -> dict[str, tuple[Any, tuple[type, ...]]]:
    """Map each field name to the dataclass in its annotation or None, and to its valid stored types."""
    hints, schemas = get_type_hints(state_type), {}
    for field in fields(state_type):
        hint = hints[field.name]
        options = get_args(hint) if get_origin(hint) is Union else (hint,)
        stored_types = tuple(stored_type for option in options for stored_type in _get_stored_types(option))
        schemas[field.name] = next(filter(is_dataclass, options), None), stored_types
    return schemas


def _get_stored_types(annotation: Any) -> tuple[type, ...]:
    if is_dataclass(annotation):
        return (dict,)
    base_type = get_origin(annotation) or annotation
    return _STORED_TYPES.get(annotation) or _STORED_TYPES.get(base_type, (base_type,))
