"""S3 clients, configured by the standard `AWS_*` environment variables."""

import os
from functools import cache
from http import HTTPStatus

from pyarrow import fs

from swarmcast_storage.errors import StoreError

MAX_REQUEST_ATTEMPTS = 5  # for transient failures, such as status 503
RETRY_TIMEOUT_SECONDS = 60
PROBE_KEY = "_conditional_write_probe"


def get_s3_endpoint() -> str | None:
    """Return the endpoint that deltalake selects, so that a table's data files and log use one server."""
    variables = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    return next(filter(None, map(os.environ.get, variables)), None)


def create_s3_filesystem() -> fs.FileSystem:
    retry_strategy = fs.AwsStandardS3RetryStrategy(max_attempts=MAX_REQUEST_ATTEMPTS)
    return fs.S3FileSystem(
        region=_get_s3_region(), endpoint_override=get_s3_endpoint(), retry_strategy=retry_strategy
    )


def build_delta_options() -> dict[str, str]:
    """Return deltalake's `storage_options` for a table on S3."""
    options = {"max_retries": str(MAX_REQUEST_ATTEMPTS - 1), "retry_timeout": f"{RETRY_TIMEOUT_SECONDS}s"}
    return options | ({"allow_http": "true"} if (get_s3_endpoint() or "").startswith("http:") else {})


@cache
def check_conditional_writes(store_url: str, endpoint: str | None) -> None:
    """Raise `StoreError` unless the server rejects a PUT with `If-None-Match: *` to an existing key.

    Delta commits rely on that rejection: without it, concurrent writers overwrite each other's log entries.
    The probe object is kept, so that later checks cost one request. Success is cached for the process.
    """
    # Neither pyarrow nor deltalake exposes a conditional PUT. botocore is slow to import.
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import get_session

    bucket, _, key = f"{store_url.removeprefix('s3://')}/{PROBE_KEY}".partition("/")
    retries = {"mode": "standard", "total_max_attempts": MAX_REQUEST_ATTEMPTS}
    config = Config(retries=retries, request_checksum_calculation="when_required")
    try:
        client = get_session().create_client("s3", _get_s3_region(), endpoint_url=endpoint, config=config)
        for _ in range(2):  # the first request may create the object
            client.put_object(Bucket=bucket, Key=key, Body=b"", IfNoneMatch="*")
    except (BotoCoreError, ClientError) as error:
        status = getattr(error, "response", None) and error.response["ResponseMetadata"]["HTTPStatusCode"]
        if status in (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT):
            return
        if status != HTTPStatus.NOT_IMPLEMENTED:
            raise StoreError(f"cannot write to the store {store_url}: {error}") from error
    raise StoreError(
        f"cannot write to the store {store_url}: the S3 server does not enforce If-None-Match, so concurrent "
        "commits would be lost; use a server that supports conditional writes, or a local directory"
    )


def _get_s3_region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
