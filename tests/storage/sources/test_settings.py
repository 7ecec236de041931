"""The settings of sources and deliveries, and their secrets."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmcast.errors import SettingsError
from swarmcast_storage.deliveries.options import parse_delivery
from swarmcast_storage.environment import expand_url, format_redacted_error
from swarmcast_storage.sources.options import parse_source


@pytest.mark.parametrize(
    ("parse", "settings", "expected_message"),
    [
        (parse_source, {"timezone": "UTC"}, "needs a path"),
        (parse_source, {"path": "in", "timezon": "UTC"}, "did you mean 'timezone'"),
        (parse_source, {"path": "https://127.0.0.1/a.csv"}, "as url"),
        (parse_source, {"url": "postgresql://127.0.0.1/db"}, "needs a query"),
        (parse_source, {"url": "http://127.0.0.1/{from}"}, "url has {from}"),
        (parse_source, {"url": "http://127.0.0.1/{start}"}, "first day"),
        (parse_source, {"url": "http://127.0.0.1/{cursor}"}, "next ="),
        (parse_source, {"url": "sqlite:///a.db", "query": "select 1"}, "column of times"),
        (parse_source, {"url": "http://me:hunter2@127.0.0.1/"}, "environment variable"),
        (parse_delivery, {"url": "postgresql://me:hunter2/x@127.0.0.1/db"}, "environment variable"),
        (parse_delivery, {"path": "s3://bucket/out"}, "local directory"),
        (parse_delivery, {"path": "out", "format": "pdf"}, "'csv', 'parquet' or 'xlsx'"),
    ],
)
def test_parse_rejects_invalid_settings(parse, settings, expected_message):
    with pytest.raises(SettingsError, match=expected_message) as error:
        parse(settings)
    assert "hunter2" not in str(error.value)


def test_parse_source_accepts_at_sign_in_query():
    assert parse_source({"url": "http://127.0.0.1:80/a?user=me@example.org"}).url


def test_expand_url_escapes_variables_except_at_start(monkeypatch):
    monkeypatch.setenv("BASE", "http://127.0.0.1/v1")
    monkeypatch.setenv("KEY", "a&b={c}\n")
    assert expand_url("${BASE}/x?k=${KEY}", str.upper) == "http://127.0.0.1/v1/X?K=a%26b%3D%7Bc%7D"


@given(st.text("\\'\"@:/ +%&é$*", max_size=6), st.sampled_from([str, repr, quote]))
def test_format_redacted_error_redacts_secret_in_any_encoding(middle, encode):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEY", secret := f"xx{middle}yy")
        message = format_redacted_error(ValueError(f"no {encode(secret)} here"), "${KEY}")
    assert message.replace("'", "").replace('"', "") == "ValueError: no ${KEY} here"
