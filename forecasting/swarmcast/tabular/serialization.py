"""Serialization of a fitted tabular model, and prediction from the serialized form."""

import numpy as np
import pandas as pd

from swarmcast.errors import DataError, ModelError
from swarmcast.models.archive import NewerModelError, deserialize_model, serialize_model
from swarmcast.models.classic.regression import Regression
from swarmcast.models.contract import Model
from swarmcast.models.serialization import deserialize_state, serialize_state
from swarmcast.tabular.dataset import TabularFeatureSpec, append_column
from swarmcast.tabular.fitting import TabularFit
from swarmcast_storage.migrations import MODEL_SCHEMA_VERSION
from swarmcast_storage.reading import ParsedTable


def serialize_fit(fit: TabularFit) -> bytes:
    model = fit.regression.to_model()
    _, feature_spec = serialize_state(fit.dataset.feature_spec.adapt_to_model(fit.options.model))
    # Releases that predate schema versions read `table_format` to recognize a newer file.
    metadata = {**model.metadata, "table_format": MODEL_SCHEMA_VERSION, "recipe": feature_spec}
    return serialize_model(Model(model.arrays, metadata))


def predict_table(data: bytes, table: ParsedTable) -> pd.DataFrame:
    """Return `table` with a last column `predicted`, which is NaN where an input is missing.

    A univariate series gets an additional row for its next value.
    """
    try:
        model = deserialize_model(data)
        feature_spec = deserialize_state(TabularFeatureSpec, {}, model.metadata["recipe"])
        regression = Regression.from_model(model)
    except NewerModelError as error:
        raise DataError(str(error)) from None
    except ModelError, LookupError, TypeError, ValueError:
        raise ModelError("MODEL is damaged, or was not written by `swarmcast fit --save`") from None
    x = feature_spec.build_inputs(table)[: len(table.frame) + (not feature_spec.columns)]
    is_complete, predicted = np.isfinite(x).all(axis=1), np.full(len(x), np.nan)
    predicted[is_complete] = regression.predict(x[is_complete])[:, 0]
    return append_column(table.frame.reset_index(drop=True).reindex(range(len(x))), "predicted", predicted)
