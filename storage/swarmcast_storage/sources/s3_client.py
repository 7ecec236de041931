"""S3 access by key. A file system interface needs bucket-level permissions, and rejects keys with `//`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from swarmcast_storage.s3 import get_s3_endpoint

CONNECT_TIMEOUT_SECONDS = 10
_ERROR_TYPES: dict[int, type[OSError]] = {403: PermissionError, 404: FileNotFoundError}


def create_s3_client() -> Any:
    """Create a client from the `AWS_` variables. Without credentials, it reads public buckets."""
    import botocore.config  # slow to import
    import botocore.session

    session = botocore.session.get_session()
    config = botocore.config.Config(
        signature_version=None if session.get_credentials() else botocore.UNSIGNED,
        connect_timeout=CONNECT_TIMEOUT_SECONDS,
        retries={"mode": "standard"},
    )
    return session.create_client(
        "s3", os.environ.get("AWS_REGION"), endpoint_url=get_s3_endpoint(), config=config
    )


def list_objects(client: Any, bucket: str, prefix: str) -> list[dict[str, Any]]:
    """Return the `Key`, `Size` and `LastModified` of every object whose key starts with `prefix`."""
    with _translate_errors(f"s3://{bucket}/{prefix}"):
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [entry for page in pages for entry in page.get("Contents", ())]


def read_object(client: Any, bucket: str, key: str) -> bytes:
    with _translate_errors(f"s3://{bucket}/{key}"):
        return bytes(client.get_object(Bucket=bucket, Key=key)["Body"].read())


@contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    """Raise S3 errors as `OSError`, after which a file is read again at the next poll."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        error_type = _ERROR_TYPES.get(error.response["ResponseMetadata"]["HTTPStatusCode"], OSError)
        raise error_type(f"{url}: {error}") from None
    except BotoCoreError as error:
        raise OSError(f"{url}: {error}") from None
