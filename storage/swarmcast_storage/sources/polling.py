"""Poll one source. Its failure is recorded, and does not affect other sources."""

from pathlib import Path

from swarmcast_storage.environment import format_redacted_error
from swarmcast_storage.errors import StoreError
from swarmcast_storage.sources.feed import SourceReader
from swarmcast_storage.sources.file_reader import FileReader
from swarmcast_storage.sources.listing import list_files
from swarmcast_storage.sources.options import FileSource, HttpSource, SqlSource
from swarmcast_storage.sources.parsing import SourceParser
from swarmcast_storage.sources.transaction import IngestTransaction
from swarmcast_storage.store import Row

MAX_BACKOFF_SECONDS = 86_400  # caps a server's Retry-After


def poll_source(
    transaction: IngestTransaction,
    source: FileSource | HttpSource | SqlSource,
    project_directory: Path,
    requires_timezone: bool,
) -> str | None:
    """Commit the new rows of `source`. Return an error message if it could not be read completely."""
    record = transaction.source_record
    state: Row = {"stamp": source.fingerprint, "cursor": None}
    if record.get("stamp") == source.fingerprint:
        state["cursor"] = record["cursor"]
        if (record["retry_at"] or 0) > transaction.now:
            return str(record["message"])
    parser = SourceParser(source, requires_timezone)
    try:
        if isinstance(source, FileSource):
            files = list_files(source.path, project_directory, transaction.source_name)
            FileReader(transaction, parser).ingest_files(files)
        else:
            _ingest_batches(transaction, _create_reader(source, parser, project_directory), parser, state)
    except StoreError:
        raise
    except Exception as error:  # drivers and servers raise many types, and none may stop a forecast
        message = format_redacted_error(error, source)
        backoff_seconds = min(round(getattr(error, "retry_after", 0)), MAX_BACKOFF_SECONDS)
        retry_at = transaction.now + backoff_seconds if backoff_seconds else None
        failure = {"outcome": "failed", "message": message, "retry_at": retry_at}
        transaction.commit(is_complete=False, source_state=state | failure)
        return message
    transaction.commit(source_state=state | {"outcome": "unchanged"})
    return None


def _create_reader(
    source: HttpSource | SqlSource, parser: SourceParser, project_directory: Path
) -> SourceReader:
    if isinstance(source, SqlSource):
        from swarmcast_storage.sources.sql_reader import SqlReader  # needs the extra `sql`

        return SqlReader(source, parser, project_directory)
    from swarmcast_storage.sources.http_reader import HttpReader  # httpx is slow to import

    return HttpReader(source, parser)


def _ingest_batches(
    transaction: IngestTransaction, reader: SourceReader, parser: SourceParser, state: Row
) -> None:
    """Queue the batches of `reader`. Updates the cursor in `state`, so that a failure keeps the progress."""
    for batch in reader.read_batches(state["cursor"], transaction.now):
        state["cursor"] = batch.cursor
        if batch.reading:
            warning = parser.format_warning(batch.reading)
            is_optional = not warning or transaction.is_message_recorded(warning)
            fields = state | {"message": warning, "is_optional": is_optional}
            transaction.add_observations(transaction.source_name, batch.reading, is_reread=True, **fields)
