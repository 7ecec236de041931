"""Real servers for tests. Each binds 127.0.0.1 only, and is stopped when its `with` block ends."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

HOST = "127.0.0.1"


def find_program(name):
    """Return the path of a system program, or None. Debian keeps PostgreSQL's server programs off PATH."""
    directories = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(directories))


def find_free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def wait_until(predicate, description="the condition", timeout=120, interval=0.1):
    """Return the first true result of `predicate()`. A connection error counts as false."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := predicate():
                return result
        time.sleep(interval)
    raise TimeoutError(f"waited {timeout} s for {description}")


def kill_process_tree(pid):
    """Send SIGKILL to the process `pid` and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def run_process(command, *, port=None, env=None, **popen_options):
    """Run a command, wait until it listens on `port`, and yield its Popen. `env` adds to the environment."""
    arguments = list(map(str, command))
    process = subprocess.Popen(
        arguments, env=os.environ | (env or {}), start_new_session=True, **popen_options
    )
    try:
        if port:
            wait_until(lambda: process.poll() is not None or is_listening(port), f"{arguments[0]} to listen")
            assert process.poll() is None, f"{arguments} ended with status {process.returncode}"
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def run_postgres_server():
    """Yield the SQLAlchemy URL of an empty database."""
    port = find_free_port()
    with tempfile.TemporaryDirectory() as data_directory:
        process_options = {"cwd": data_directory, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(data_directory, "postgres")
            process_options["user"] = "postgres"
        initdb = [
            find_program("initdb"),
            "--auth=trust",
            "--username=postgres",
            "--encoding=UTF8",
            "--no-sync",
        ]
        subprocess.run([*initdb, data_directory], check=True, **process_options)
        server_flags = ["-k", "", "-h", HOST, "-p", port, "--log_min_messages=fatal"]
        with run_process(
            [find_program("postgres"), "-F", "-D", data_directory, *server_flags], **process_options
        ):
            readiness_command = [
                find_program("pg_isready"),
                "--quiet",
                f"--host={HOST}",
                f"--port={port}",
                "-U",
                "postgres",
            ]
            wait_until(lambda: subprocess.run(readiness_command).returncode == 0, "PostgreSQL to start")
            yield f"postgresql+psycopg://postgres@{HOST}:{port}/postgres"
            subprocess.run(
                [find_program("pg_ctl"), "stop", "--mode=immediate", "-D", data_directory], **process_options
            )


@contextmanager
def run_redis_server():
    """Yield the URL of an empty Redis."""
    port = find_free_port()
    command = ["redis-server", "--bind", HOST, "--port", port, "--save", ""]
    with run_process(command, port=port, stdout=subprocess.DEVNULL):
        yield f"redis://{HOST}:{port}/0"


@contextmanager
def run_s3_server():
    """Yield the environment variables that configure a client for an empty S3 server."""
    port = find_free_port()
    command = [sys.executable, "-m", "moto.server", "--host", HOST, "--port", port]
    with run_process(command, port=port, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        yield {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


def create_bucket(s3_env):
    """Create an empty bucket on the server of `s3_env`, and return its s3:// URL."""
    name = f"test-{os.urandom(6).hex()}"
    httpx.put(f"{s3_env['AWS_ENDPOINT_URL']}/{name}").raise_for_status()
    return f"s3://{name}"
