import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from support.ingestion import create_project


@pytest.fixture
def project(tmp_path):
    (tmp_path / "incoming").mkdir()
    return create_project(tmp_path, incoming={"path": "incoming"})


@pytest.fixture
def start_server():
    """Start a server on 127.0.0.1. `respond(query)` returns a body, or (status, headers, body)."""
    http_servers = []

    def start(respond):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                query = dict(parse_qsl(urlsplit(self.path).query))
                server.requests.append(SimpleNamespace(query=query, headers=self.headers))
                response = respond(query)
                status, headers, body = response if isinstance(response, tuple) else (200, {}, response)
                body = json.dumps(body) if isinstance(body, dict | list) else body
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode() if isinstance(body, str) else body)

            def log_message(self, *_):
                pass

        http_servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        Thread(target=http_servers[-1].serve_forever, args=[0.01], daemon=True).start()
        server = SimpleNamespace(url=f"http://127.0.0.1:{http_servers[-1].server_port}/data", requests=[])
        return server

    yield start
    for http_server in http_servers:
        http_server.shutdown()
        http_server.server_close()


@pytest.fixture
def sleep_durations(monkeypatch):
    """Record the waits between retries, without sleeping."""
    durations = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=durations.append))
    return durations
