"""Ingest the files that are new or changed, or that overlap a withdrawn file."""

from functools import cached_property
from hashlib import sha256
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.environment import format_redacted_error
from swarmcast_storage.reading import NamedBytes
from swarmcast_storage.sources.listing import SourceFile
from swarmcast_storage.sources.parsing import SourceParser
from swarmcast_storage.sources.transaction import IngestTransaction
from swarmcast_storage.tables import INPUTS


class FileReader:
    """Digests, and the change tokens of rejected files, include the fingerprint of the source's settings."""

    def __init__(self, transaction: IngestTransaction, parser: SourceParser) -> None:
        self._transaction, self._parser = transaction, parser
        self._fingerprint = parser.source.fingerprint
        rejected_records = transaction.latest_records.filter(pc.field("outcome") == "rejected")
        self._rejected_digests = _index_by_input(rejected_records, "digest")

    def ingest_files(self, files: list[SourceFile]) -> None:
        files_by_input = {f"{self._transaction.source_name}/{file.name}": file for file in files}
        stored_tokens = _index_by_input(self._transaction.latest_records, "stamp")
        forced_inputs = self._find_inputs_overlapping_withdrawals()
        for name, file in files_by_input.items():
            token = file.change_token
            if name in self._rejected_digests:
                token = f"{token} {self._fingerprint}"
            if not file.change_token or stored_tokens.get(name) != token or name in forced_inputs:
                self._ingest_file(name, file, stored_tokens.get(name), is_forced=name in forced_inputs)
        for name in self._rejected_digests.keys() - files_by_input.keys():
            self._transaction.add_record(name, "removed")

    def _ingest_file(self, name: str, file: SourceFile, stored_token: str | None, is_forced: bool) -> None:
        digest = None
        try:
            content = NamedBytes(file.name, file.read_bytes())
            digest = f"{sha256(content.data).hexdigest()} {self._fingerprint}"
            if self._rejected_digests.get(name) == digest:
                return
            is_copy = name not in self._digests_by_input and digest in self._known_digests
            is_unchanged = self._digests_by_input.get(name) == digest and not is_forced
            reading = None if is_copy or is_unchanged else self._parser.parse_content(content)
        except FileNotFoundError:  # renamed since the listing
            return
        except Exception as error:  # no error in one file may stop the others
            is_transient = isinstance(error, OSError | MemoryError)
            self._reject_file(name, file, None if is_transient else digest, error)
            return
        if reading:
            fields = {
                "stamp": file.change_token,
                "digest": digest,
                "message": self._parser.format_warning(reading),
            }
            self._transaction.add_observations(name, reading, name in self._digests_by_input, **fields)
            self._known_digests.add(digest)
        elif file.change_token != stored_token:
            self._transaction.add_record(name, "unchanged", stamp=file.change_token)

    def _reject_file(self, name: str, file: SourceFile, digest: str | None, error: Exception) -> None:
        """Record `error`. Without a `digest`, the next poll reads the file again."""
        message = format_redacted_error(error, self._parser.source).removeprefix(f"{file.name}: ")
        if digest or message != self._transaction.get_latest_record(name).get("message"):
            token = digest and f"{file.change_token} {self._fingerprint}"
            self._transaction.add_record(name, "rejected", stamp=token, digest=digest, message=message)

    @cached_property
    def _digests_by_input(self) -> dict[str, Any]:
        return _index_by_input(self._transaction.ingested_records, "digest")

    @cached_property
    def _known_digests(self) -> set[str | None]:
        return set(self._digests_by_input.values())

    def _find_inputs_overlapping_withdrawals(self) -> set[str]:
        """Return the inputs whose rows may have been skipped as duplicates of a withdrawn file."""
        names: set[str] = set()
        if not (withdrawals := self._transaction.file_withdrawals):
            return names
        candidates = self._transaction.ingested_records.filter(pc.field("added") < pc.field("rows"))
        for withdrawal in withdrawals:
            candidates = candidates.filter(
                (pc.field("input") != withdrawal["input"]) | (pc.field("batch") > withdrawal["batch"])
            )
        records = self._transaction.store.read_rows(INPUTS, input={each["input"] for each in withdrawals})
        for withdrawal in withdrawals:
            withdrawn_records = records.filter(pc.field("input") == withdrawal["input"])
            overlapping = candidates.filter(
                (pc.field("batch") <= withdrawal["batch"])
                & (pc.field("last_time") >= pc.min(withdrawn_records["first_time"]))
                & (pc.field("first_time") <= pc.max(withdrawn_records["last_time"]))
            )
            names.update(overlapping["input"].to_pylist())
        return names - self._rejected_digests.keys()


def _index_by_input(records: pa.Table, column: str) -> dict[str, Any]:
    return dict(zip(records["input"].to_pylist(), records[column].to_pylist(), strict=True))
