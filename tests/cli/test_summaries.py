from swarmcast.cli.summaries import _describe_weights


def test_describe_weights_sums_to_one_when_series_have_different_members():
    metadata = [{"members": {"a": 0.6, "b": 0.4}}, {"members": {"a": 1.0}}]
    assert _describe_weights(metadata) == ["Members' weights: a 0.80, b 0.20."]
