"""Serialization of a model to bytes."""

import io
import json
from typing import Any

import numpy as np

from swarmcast.errors import ModelError
from swarmcast.models.contract import Model, ModelSignature
from swarmcast_storage.migrations import MODEL_SCHEMA_VERSION, migrate_model

_METADATA_ENTRY, _SCHEMA_ENTRY = "facts.json", "schema.json"


class NewerModelError(ModelError):
    """The model has a later schema version than this release reads."""


def serialize_model(model: Model) -> bytes:
    """Return an .npz archive of the model's arrays, with its metadata and schema as JSON entries."""
    schema = {"version": MODEL_SCHEMA_VERSION, "signature": model.signature and vars(model.signature)}
    entries: dict[str, Any] = dict(model.arrays)
    for name, value in ((_METADATA_ENTRY, model.metadata), (_SCHEMA_ENTRY, schema)):
        entries[name] = np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), "u1")
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **entries)
    return buffer.getvalue()


def deserialize_model(data: bytes) -> Model:
    """Invert `serialize_model`, migrating a model of an earlier schema version.

    Raises `ModelError` if `data` is corrupt, and `NewerModelError` if its schema version is unknown.
    """
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            arrays = dict(archive)
        metadata = json.loads(arrays.pop(_METADATA_ENTRY).tobytes())
        schema = json.loads(arrays.pop(_SCHEMA_ENTRY).tobytes()) if _SCHEMA_ENTRY in arrays else None
        if schema is None or schema["version"] <= MODEL_SCHEMA_VERSION:
            signature = migrate_model(arrays, metadata, schema)
            return Model(arrays, metadata, None if signature is None else _parse_signature(**signature))
    except Exception as error:  # corruption raises any of a dozen errors of zipfile, numpy and json
        raise ModelError(f"the stored model is damaged ({type(error).__name__})") from error
    raise NewerModelError(
        f"a newer swarmcast saved this model: it has schema version {schema['version']}, and this release "
        f"reads up to version {MODEL_SCHEMA_VERSION}; upgrade to use it"
    )


def _parse_signature(
    feature_version: int, feature_names: dict[str, list[str]], constants: dict[str, Any]
) -> ModelSignature:
    return ModelSignature(
        feature_version,
        {block: tuple(names) for block, names in feature_names.items()},
        {name: tuple(value) if isinstance(value, list) else value for name, value in constants.items()},
    )
