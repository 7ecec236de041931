"""The `weights` table. The arrays of a global model are stored once, and not with each series' model."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from swarmcast.errors import ModelError, StoreError
from swarmcast.models.archive import deserialize_model, serialize_model
from swarmcast.models.contract import GLOBAL_MODEL_PREFIX, Model
from swarmcast.pipeline.repositories.versions import VersionRecord
from swarmcast_storage.snapshot import Snapshot, translate_store_errors
from swarmcast_storage.store import Store, build_arrow_table
from swarmcast_storage.tables import WEIGHTS

READ_ATTEMPT_COUNT = 3


@dataclass(frozen=True)
class LoadedModels:
    """By version id. A version that is in neither mapping is pruned or corrupt, or its global model is."""

    models: dict[str, Model] = field(default_factory=dict)
    read_errors: dict[str, str] = field(default_factory=dict)  # the storage failed, and may recover


def insert_weights(store: Store, job: str, models: Iterable[tuple[VersionRecord, Model]]) -> None:
    rows = (
        {"job": job, **get_weights_key(record), "data": _serialize_series_arrays(model)}
        for record, model in models
    )
    store.insert_new_rows(WEIGHTS, build_arrow_table(WEIGHTS, rows))


def get_weights_key(record: VersionRecord) -> dict[str, Any]:
    """Return the columns that locate a version's weights. Models refer to their global model by these."""
    return {"id": record.id, "origin": record.origin, "series": record.series}


def list_stored_ids(store: Store, job: str) -> set[str]:
    """Return the ids of the job's versions that have weights."""
    return set(store.read_rows(WEIGHTS, None, ["id"], job=job)["id"].to_pylist())


def load_models(store: Store, job: str, records: Sequence[VersionRecord]) -> LoadedModels:
    """Load the models of `records`, each with the arrays of its global model."""
    loaded = _read_models(store, job, list(map(get_weights_key, records)))
    global_keys = {
        version_id: model.metadata["pooled"]
        for version_id, model in loaded.models.items()
        if model.metadata.get("pooled")
    }
    loaded_global = _read_models(store, job, list(global_keys.values()))
    for version_id, key in global_keys.items():
        model = loaded.models.pop(version_id)
        if global_model := loaded_global.models.get(key["id"]):
            shared_arrays = {GLOBAL_MODEL_PREFIX + name: array for name, array in global_model.arrays.items()}
            loaded.models[version_id] = replace(model, arrays={**model.arrays, **shared_arrays})
        elif read_error := loaded_global.read_errors.get(key["id"]):
            loaded.read_errors[version_id] = read_error
    return loaded


def _serialize_series_arrays(model: Model) -> bytes:
    if not model.metadata.get("pooled"):
        return serialize_model(model)
    own_arrays = {
        name: array for name, array in model.arrays.items() if not name.startswith(GLOBAL_MODEL_PREFIX)
    }
    return serialize_model(replace(model, arrays=own_arrays))


def _read_models(store: Store, job: str, keys: Sequence[Mapping[str, Any]]) -> LoadedModels:
    if not keys:
        return LoadedModels()
    version_ids, models, read_error = [key["id"] for key in keys], {}, None
    try:
        snapshot = store.open_snapshot(WEIGHTS)
    except StoreError as error:  # deltalake has retried already
        return LoadedModels(read_errors=dict.fromkeys(version_ids, str(error)))
    files = snapshot.list_files(
        job=job, **{name: {key[name] for key in keys} for name in ("origin", "series")}
    )
    for index in range(len(files)):
        try:
            rows = _read_file(snapshot, files.slice(index, 1), pc.field("id").isin(version_ids))
        except StoreError as error:
            rows, read_error = [], str(error).rstrip(".")
        for row in rows:
            with suppress(ModelError):
                models[row["id"]] = deserialize_model(row["data"])
    missing_ids = set(version_ids) - models.keys()
    return LoadedModels(models, dict.fromkeys(missing_ids, read_error) if read_error else {})


def _read_file(snapshot: Snapshot, file: pa.Table, id_filter: pc.Expression) -> list[dict[str, Any]]:
    """Return the matching rows, or none if the file is lost or corrupt. Raises `StoreError` if I/O fails."""
    with suppress(OSError, pa.ArrowInvalid):
        dataset = snapshot.build_file_dataset(file)
        return (
            dataset.to_table(["id", "data"], id_filter).to_pylist() if dataset.count_rows(id_filter) else []
        )
    # Arrow raises OSError both for a failed request and for corrupt bytes, so download and decode separately.
    content = _download_file(snapshot, file["path"][0].as_py())
    try:
        return list(
            pq.read_table(pa.BufferReader(content), columns=["id", "data"], filters=id_filter).to_pylist()
        )
    except OSError, pa.ArrowInvalid:
        return []


@retry(
    retry=retry_if_exception_type(StoreError),
    stop=stop_after_attempt(READ_ATTEMPT_COUNT),
    wait=wait_exponential(0.2),
    reraise=True,
)
def _download_file(snapshot: Snapshot, path: str) -> bytes:
    """Return the file's content, which is empty if it does not exist."""
    with (
        translate_store_errors("read the model's weights"),
        suppress(FileNotFoundError),
        snapshot.filesystem.open_input_stream(path) as stream,
    ):
        return bytes(stream.read())
    return b""
