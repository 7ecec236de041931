import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from swarmcast.errors import ModelError
from swarmcast.models.archive import deserialize_model, serialize_model
from swarmcast.models.contract import Model

ARRAYS = arrays.arrays(st.sampled_from(["f4", "f8", "i8", "?"]), arrays.array_shapes(min_dims=0, min_side=0))
SERIALIZED_MODEL = serialize_model(Model({"weights": np.arange(50.0)}, {"note": "größer"}))


@given(st.dictionaries(st.from_regex(r"w[a-z_./]{0,8}", fullmatch=True), ARRAYS, max_size=3), st.text())
def test_deserialize_model_inverts_serialize_model(weights, note):
    loaded = deserialize_model(serialize_model(Model(weights, {"note": note})))
    assert (loaded.metadata, list(loaded.arrays)) == ({"note": note}, list(weights))
    for name, array in weights.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)


@pytest.mark.parametrize(
    "data",
    [b"", b"text", SERIALIZED_MODEL[:-30], SERIALIZED_MODEL[:300] + b"\xff" + SERIALIZED_MODEL[301:]],
    ids=len,
)
def test_deserialize_model_raises_model_error_on_corrupt_data(data):
    with pytest.raises(ModelError, match="damaged"):
        deserialize_model(data)


def test_deserialize_model_refuses_pickles():
    buffer = io.BytesIO()
    np.savez(buffer, **{"weights": np.array([{}]), "facts.json": np.frombuffer(b"{}", "u1")})
    with pytest.raises(ModelError):
        deserialize_model(buffer.getvalue())
