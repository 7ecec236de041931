"""List the files of a directory, a glob or an S3 prefix, without opening them."""

import glob
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from swarmcast_storage.environment import expand_variables
from swarmcast_storage.errors import DataError
from swarmcast_storage.reading.limits import MAX_FILE_BYTES, check_limit
from swarmcast_storage.sources.s3_client import create_s3_client, list_objects, read_object

DEFAULT_DIRECTORY = "incoming"
S3_TIME_RESOLUTION_SECONDS = 2  # a more recent object may change and keep its modification time

_TEMPORARY_EXTENSIONS = "tmp temp part partial filepart crdownload download swp lock bak"
_IGNORED_GLOBS = (
    *("[.~]*", "[.~]*/**", "_temporary/**", "__MACOSX/**", "thumbs.db", "desktop.ini", "_SUCCESS", "*[~#]"),
    *(f"*.{extension}" for extension in _TEMPORARY_EXTENSIONS.split()),
)
_IGNORED_NAME = re.compile(
    "|".join(glob.translate(f"**/{each}", recursive=True, include_hidden=True) for each in _IGNORED_GLOBS),
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True, order=True)
class SourceFile:
    """`change_token` changes whenever the content may have. If it is empty, the file must be read."""

    modified_ns: int
    name: str
    size: int
    change_token: str
    loader: Callable[[], bytes] = field(compare=False)

    def read_bytes(self) -> bytes:
        check_limit(self.size, MAX_FILE_BYTES, "bytes")
        return self.loader()


def list_files(path: str, project_directory: Path, source_name: str) -> list[SourceFile]:
    """List the files that `path` selects, oldest first, except empty and temporary ones."""
    path = expand_variables(path)
    if path.startswith("s3://"):
        files = _iter_s3_files(path.removeprefix("s3://"))
    else:
        files = _iter_local_files(path, project_directory, source_name)
    return sorted(file for file in files if file.size and not _IGNORED_NAME.match(file.name.lstrip("/")))


def _split_glob(path: str) -> tuple[str, str]:
    """Split `path` into the directory before its first wildcard and the pattern relative to that."""
    if not (wildcard := _WILDCARD.search(path)):
        return path, "**"
    index = path.rfind("/", 0, wildcard.start()) + 1
    return path[:index], path[index:]


def _iter_local_files(path: str, project_directory: Path, source_name: str) -> Iterator[SourceFile]:
    user_path = Path(path).expanduser()
    is_literal = (project_directory / user_path).exists()
    directory, pattern = (str(user_path), "**") if is_literal else _split_glob(user_path.as_posix())
    root = project_directory / directory
    if root.is_file():
        root, pattern = root.parent, glob.escape(root.name)
    # Git and most deployment tools omit empty directories. Any other missing path is a typo or a lost mount.
    top_directory = next(iter(Path(directory).parts), "")
    if top_directory in (DEFAULT_DIRECTORY, source_name) and not os.path.lexists(
        project_directory / top_directory
    ):
        return
    if not os.access(root, os.R_OK | os.X_OK):
        raise DataError(f"the directory {root} is missing or not readable")
    for name in glob.iglob(pattern, root_dir=root, recursive=True):  # noqa: PTH207 (three times as fast)
        try:
            status = os.stat(file_path := f"{root}/{name}")  # noqa: PTH116
        except FileNotFoundError:  # renamed since the listing
            continue
        if stat.S_ISREG(status.st_mode):
            # Copying tools can set the modification time, but not the status change time.
            change_token = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            printable_name = os.fsencode(name).decode(errors="backslashreplace")
            loader = partial(_read_local_file, file_path)
            yield SourceFile(status.st_mtime_ns, printable_name, status.st_size, change_token, loader)


def _read_local_file(path: str) -> bytes:
    return Path(path).read_bytes()


def _iter_s3_files(path: str) -> Iterator[SourceFile]:
    bucket, _, key_pattern = path.partition("/")
    client = create_s3_client()
    for name, entry in _match_objects(client, bucket, key_pattern).items():
        modified_ns = round(entry["LastModified"].timestamp() * 1000) * 1_000_000
        is_stable = time.time() - modified_ns / 1e9 > S3_TIME_RESOLUTION_SECONDS
        change_token = f"{entry['Size']} {modified_ns}" if is_stable else ""
        loader = partial(read_object, client, bucket, entry["Key"])
        yield SourceFile(modified_ns, name, entry["Size"], change_token, loader)


def _match_objects(client: Any, bucket: str, key_pattern: str) -> dict[str, dict[str, Any]]:
    """Return the objects that `key_pattern` selects, by their names relative to its directory."""

    def list_directory(directory: str, prefix: str) -> dict[str, dict[str, Any]]:
        return {entry["Key"].removeprefix(directory): entry for entry in list_objects(client, bucket, prefix)}

    if wildcard := _WILDCARD.search(key_pattern):
        directory, pattern = _split_glob(key_pattern)
        entries = list_directory(directory, key_pattern[: wildcard.start()])
        return {
            name: entry for name, entry in entries.items() if fnmatchcase(name, pattern.replace("**/", "*"))
        }
    if not key_pattern or key_pattern.endswith("/"):
        return list_directory(key_pattern, key_pattern)
    if entries := list_directory(f"{key_pattern}/", f"{key_pattern}/"):
        return entries
    # The prefix may end within a name. `2025-` selects `2025-01/`, but `meters` never `meters-old/`.
    try:
        entries = list_directory(key_pattern[: key_pattern.rfind("/") + 1], key_pattern)
    except PermissionError:  # the credentials are scoped to the empty directory
        return {}
    return {
        name: entry for name, entry in entries.items() if "/" not in name or not key_pattern[-1].isalnum()
    }
