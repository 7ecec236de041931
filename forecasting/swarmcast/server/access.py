"""Authorization for `serve`: loopback host names without a token, and otherwise holders of the token."""

import os
from base64 import b64decode
from ipaddress import ip_address
from pathlib import Path
from secrets import compare_digest
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.security.http import HTTPBase

from swarmcast.errors import SettingsError

MIN_TOKEN_LENGTH = 16

_bearer_scheme = HTTPBearer(auto_error=False)
# HTTPBasic rejects user names and passwords outside ASCII, which browsers send as UTF-8.
_basic_scheme = HTTPBase(scheme="basic", auto_error=False)
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="swarmcast", charset="UTF-8"'}


def load_token(host: str) -> str | None:
    """Return the token that the environment configures. It is optional only if `host` is loopback."""
    path = os.environ.get("SWARMCAST_TOKEN_FILE")
    token = (Path(path).read_text("utf-8-sig") if path else os.environ.get("SWARMCAST_TOKEN", "")).strip()
    if not (token or path) and _is_loopback(host):
        return None
    if len(token) < MIN_TOKEN_LENGTH:
        raise SettingsError(
            f"serving on '{host}' needs a token of {MIN_TOKEN_LENGTH} characters or more, in SWARMCAST_TOKEN "
            "or in the file that SWARMCAST_TOKEN_FILE names; `openssl rand -hex 24` generates one"
        )
    return token


async def authorize_request(
    request: Request,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer_scheme)],
    basic: Annotated[HTTPAuthorizationCredentials | None, Depends(_basic_scheme)],
) -> None:
    """Require the token, as a bearer token or as the password of any user. Without one, check the host."""
    token: str | None = request.app.state.token
    if token is None:
        # Prevents DNS rebinding, in which a web site resolves its own name to 127.0.0.1.
        if not _is_loopback(request.url.hostname or ""):
            raise HTTPException(403, "use localhost, or set SWARMCAST_TOKEN to serve under another name")
        return
    # Starlette decodes headers as Latin-1.
    credential = bearer.credentials.encode("latin-1") if bearer else _decode_password(basic)
    if not compare_digest(credential, token.encode()):
        raise HTTPException(401, "give the token as a bearer token, or as the password", _CHALLENGE)


def _decode_password(basic: HTTPAuthorizationCredentials | None) -> bytes:
    try:
        return b64decode(basic.credentials).partition(b":")[2] if basic else b""
    except ValueError:
        return b""


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
