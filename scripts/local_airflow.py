"""A private Airflow on 127.0.0.1, for `make airflow`, the tests and the benchmarks.

`airflow standalone` is no substitute: its log servers listen on every address.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

HOST = "127.0.0.1"
ROOT = Path(__file__).resolve().parents[1]
BIN_DIRECTORY = Path(sys.executable).parent


def find_free_port(preferred_port: int = 0) -> int:
    try:
        with socket.create_server((HOST, preferred_port)) as server:
            return server.getsockname()[1]
    except OSError:
        return find_free_port()


@dataclass
class LocalAirflow:
    """Its processes are recorded under `home`, so that a later command can stop them."""

    home: Path
    project: Path
    settings: dict[str, str] = field(default_factory=dict)
    port: int = field(default_factory=find_free_port)
    secret: str = field(default_factory=secrets.token_urlsafe)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def password(self) -> str:
        return json.loads((self.home / "simple_auth_manager_passwords.json.generated").read_text())["admin"]

    @property
    def environment(self) -> dict[str, str]:
        # The settings of another Airflow would point this one at that one's database.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        return inherited | {
            "PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}",
            "SWARMCAST_PROJECT": str(self.project),
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__API__HOST": HOST,
            "AIRFLOW__API__PORT": str(self.port),
            "AIRFLOW__API_AUTH__JWT_SECRET": self.secret,
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__PARALLELISM": "6",
            "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
            **self.settings,
        }

    def spawn(self, name: str, *arguments: str) -> subprocess.Popen:
        """Run an Airflow command in the background, with its output in `name`.log."""
        with (self.home / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                [BIN_DIRECTORY / "airflow", *arguments],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.home / f"{process.pid}.started").write_text(_get_start_time(psutil.Process(process.pid)))
        return process

    def migrate_database(self) -> None:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.spawn("migrate", "db", "migrate").wait():
            raise RuntimeError(f"Airflow could not set up its database; see {self.home}/migrate.log")

    def start(self) -> None:
        self.migrate_database()
        server = self.spawn("api-server", "api-server")
        self.spawn("dag-processor", "dag-processor")
        while not self._is_api_ready():
            if server.poll() is not None:
                self.stop()
                raise RuntimeError(f"Airflow did not start; see {self.home}/api-server.log")
            time.sleep(0.2)
        self.spawn("scheduler", "scheduler", "--skip-serve-logs")

    def _is_api_ready(self) -> bool:
        try:
            return httpx.get(f"{self.url}/api/v2/version", trust_env=False).is_success
        except httpx.TransportError:
            return False

    def list_processes(self) -> list[psutil.Process]:
        running_processes = []
        for pid_file in self.home.glob("*.started"):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(int(pid_file.stem))
                if _get_start_time(process) == pid_file.read_text():
                    running_processes += [process, *process.children(recursive=True)]
        return running_processes

    def stop(self) -> None:
        """Send SIGTERM, then SIGKILL. An interrupted task commits nothing partial, and is retried."""
        processes = self.list_processes()
        for send_signal in (psutil.Process.terminate, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    send_signal(process)
            _, processes = psutil.wait_procs(processes, timeout=5)
        for pid_file in self.home.glob("*.started"):
            pid_file.unlink()


def _get_start_time(process: psutil.Process) -> str:
    """Return the start time in seconds since boot, which distinguishes processes that reuse an id."""
    return f"{process.create_time() - psutil.boot_time():.2f}"


def main(action: str) -> None:
    airflow = LocalAirflow(ROOT / "build" / "airflow", ROOT / "demo")
    airflow.stop()
    if action == "stop":
        print("Airflow is stopped.")
        return
    subprocess.run([BIN_DIRECTORY / "swarmcast", "demo", airflow.project], check=True)
    print("Starting Airflow ...")
    airflow.port = find_free_port(8080)
    airflow.start()
    print(f"Open {airflow.url} and sign in as admin, with the password {airflow.password}")
    print(f"It forecasts the files that you put in {airflow.project / 'incoming'}")
    print("Stop it with: make airflow-stop")


if __name__ == "__main__":
    main(sys.argv[1])
