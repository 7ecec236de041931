"""A store on an S3 server that fails or lacks conditional writes, simulated by a proxy before moto."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest
from support.servers import HOST

from swarmcast_storage import s3
from swarmcast_storage.errors import StoreError
from swarmcast_storage.store import Store, build_arrow_table
from swarmcast_storage.tables import CUTOFFS

ROWS = build_arrow_table(CUTOFFS, [{"job": "a", "origin": 0, "attempt": 0}])


class ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward_request(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {
            name: value for name, value in self.headers.items() if name.lower() not in server.dropped_headers
        }
        if server.failing_path in self.path and server.failure_count:
            server.failure_count -= 1
            response = httpx.Response(503, content=b"<Error><Code>SlowDown</Code></Error>")
        else:
            response = server.client.request(self.command, self.path, headers=headers, content=body)
        self.send_response_only(response.status_code)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else response.content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward_request


@pytest.fixture
def proxy(s3_env, s3_bucket, monkeypatch):
    """A proxy in front of the bucket `s3_bucket`, which already holds a store with one row."""
    store = Store(s3_bucket)
    store.create()
    store.append_rows(CUTOFFS, ROWS)
    with (
        httpx.Client(base_url=s3_env["AWS_ENDPOINT_URL"]) as client,
        ThreadingHTTPServer((HOST, 0), ProxyHandler) as server,
    ):
        server.client, server.dropped_headers, server.failing_path, server.failure_count = client, [], "", 0
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{server.server_port}")
        monkeypatch.setattr("swarmcast_storage.store._SNAPSHOT_CACHE", type("Cache", (), {})())
        monkeypatch.setattr(s3, "MAX_REQUEST_ATTEMPTS", 2)
        yield server
        server.shutdown()


def test_store_refuses_writes_if_server_ignores_if_none_match(proxy, s3_bucket):
    proxy.dropped_headers = ["if-none-match"]
    existing_store, new_store = Store(s3_bucket), Store(f"{s3_bucket}/new")
    for write in (
        lambda: existing_store.append_rows(CUTOFFS, ROWS),
        new_store.create,
        lambda: existing_store.copy_to(new_store),
    ):
        with pytest.raises(StoreError, match="does not enforce If-None-Match"):
            write()
    assert (len(existing_store.read_rows(CUTOFFS)), new_store.exists()) == (1, False)


@pytest.mark.parametrize("failing_path", ["format.json", "_delta_log", ".parquet"])
def test_read_retries_503_then_raises_store_error(proxy, s3_bucket, failing_path):
    proxy.failing_path, proxy.failure_count = failing_path, 100
    with pytest.raises(StoreError, match=r"cannot (open|read) the"):
        Store(s3_bucket).read_rows(CUTOFFS)
    assert 2 <= 100 - proxy.failure_count <= 12
    proxy.failure_count = 1
    assert len(Store(s3_bucket).read_rows(CUTOFFS)) == 1
