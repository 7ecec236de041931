"""Expansion of `${NAME}` references in settings, and redaction of secrets from messages."""

import html
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Annotated
from urllib.parse import quote, quote_plus, unquote, unquote_plus, urlsplit

from pydantic import AfterValidator

from swarmcast_storage.errors import SettingsError, SwarmcastError

REFERENCE = re.compile(r"\$\{(\w+)\}")
MAX_MESSAGE_LENGTH = 1000
MIN_SECRET_LENGTH = 4  # a shorter literal would match within ordinary words
REDACTED = "***"
_PUBLIC_HEADER = re.compile(r"accept(-.*)?|content-type|user-agent|cache-control", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(r"key|token|secret|pass|pwd|auth|sig|cred|session|appid|^code$", re.IGNORECASE)
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{8,}|.{16,}")


def _find_password(url: str) -> str | None:
    """Return the password in `url`. If `url` is malformed, return the part that may contain one."""
    if "@" not in url:
        return None
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    if "@" in parts.netloc:
        return parts.password
    # An unescaped / in a password ends the authority, so the start of the password is parsed as the port.
    port = parts.netloc.rpartition("]")[2].partition(":")[2]
    return None if port.isdecimal() else port


def _reject_literal_password(url: str) -> str:
    if _find_password(REFERENCE.sub("", url)):
        raise ValueError("contains a password; put it in an environment variable, and write ${NAME} here")
    return url


PasswordFreeUrl = Annotated[str, AfterValidator(_reject_literal_password)]


def expand_variables(setting: str) -> str:
    """Replace each `${NAME}` in `setting` with the value of that environment variable."""
    return REFERENCE.sub(lambda reference: _get_variable(reference[1]), setting)


def expand_url(url: str, format_literal: Callable[[str], str] = str) -> str:
    """Expand the variables in `url`, and apply `format_literal` to the text between them.

    Values are percent-encoded, except that of a variable at the start of `url`.
    """
    parts = REFERENCE.split(url)
    values = map(_get_variable, parts[1::2])
    parts[1::2] = [
        value if index == 0 and not parts[0] else quote(value, "") for index, value in enumerate(values)
    ]
    parts[::2] = map(format_literal, parts[::2])
    return "".join(parts)


def _get_variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise SettingsError(f"the environment variable {name} is not set")
    return value


def _iter_query_secrets(url: str) -> Iterator[str]:
    """Yield the query values of `url` that have the name or the form of a token."""
    for parameter in url.partition("?")[2].split("&"):
        name, _, value = parameter.partition("=")
        if "{" not in value and (_SECRET_PARAMETER.search(name) or _TOKEN.fullmatch(value)):
            yield value


def _iter_secrets(settings: object) -> Iterator[tuple[str, str]]:
    """Yield each secret of `settings` with its replacement."""
    literals = list(_iter_query_secrets(getattr(settings, "url", "")))
    for name, value in getattr(settings, "headers", {}).items():
        if not _PUBLIC_HEADER.fullmatch(name):
            # Servers also quote one credential of `Bearer TOKEN` or `user=NAME; session=TOKEN`.
            credentials = [item.strip().split(" ")[-1] for item in re.split(r"[;,]", value)]
            literals += [value, *credentials, *(item.partition("=")[2].strip('"') for item in credentials)]
    for literal in literals:
        if len(literal) >= MIN_SECRET_LENGTH and not REFERENCE.search(literal):
            yield literal, REDACTED
    for name in REFERENCE.findall(repr(settings)):
        value = os.environ.get(name, "").strip()
        for secret in (value, _find_password(value), *_iter_query_secrets(value), *value.split()[-1:]):
            if secret:
                yield secret, f"${{{name}}}"


def _list_encodings(secret: str) -> list[str]:
    """Return the forms in which a server or driver may quote `secret`."""
    encodings = []
    for text in {secret, unquote(secret), unquote_plus(secret)}:
        json_text = json.dumps(text)[1:-1]
        encodings += [text, quote(text), quote(text, ""), quote_plus(text), html.escape(text)]
        encodings += [repr(text)[1:-1], json_text, json_text.replace("/", r"\/")]
    return encodings


def redact_secrets(text: str, settings: object) -> str:
    """Replace the variables of `settings` in `text` with `${NAME}`, and its literal tokens with `***`."""
    replacements = {
        encoding.lower(): replacement
        for secret, replacement in _iter_secrets(settings)
        for encoding in _list_encodings(secret)
    }
    if not replacements:
        return text
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(
        pattern, lambda match: replacements.get(match[0].lower(), REDACTED), text, flags=re.IGNORECASE
    )


def format_redacted_error(error: Exception, settings: object) -> str:
    """Format `error` as one line without the secrets of `settings`, safe to print and to store."""
    text = str(error) if isinstance(error, SwarmcastError) else f"{type(error).__name__}: {error}"
    return " ".join(redact_secrets(text, settings).split())[:MAX_MESSAGE_LENGTH]
