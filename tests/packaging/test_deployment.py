import re
import shutil
import stat
import subprocess
from pathlib import Path

import yaml
from click.testing import CliRunner

from swarmcast.cli.main import swarmcast

ROOT = Path(__file__).parents[2]
COMPOSE = (ROOT / "docker/compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]


def test_export_writes_dag_file_and_dashboards(tmp_path):
    result = CliRunner().invoke(swarmcast, ["export", str(tmp_path / "out")])
    assert result.exit_code == 0, result.output
    for name in ["dags/pipelines.py", "dashboards/prometheus/alerts.yml"]:
        assert (tmp_path / "out" / name).read_text() == (ROOT / name).read_text()
    assert list((tmp_path / "out/dashboards/grafana/dashboards").glob("*.json"))


def test_export_keeps_edited_files(tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/pipelines.py").write_text("mine")
    result = CliRunner().invoke(swarmcast, ["export", str(tmp_path)])
    assert result.exit_code == 1
    assert (tmp_path / "dags/pipelines.py").read_text() == "mine"


def test_compose_publishes_ports_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_compose_mounts_existing_directories():
    mounts = [str(mount) for service in SERVICES.values() for mount in service.get("volumes", [])]
    directories = [mount.split(":")[0] for mount in mounts if mount.startswith("..")]
    assert {(ROOT / "docker" / directory).is_dir() for directory in directories} == {True}


def test_monitoring_files_name_only_compose_hosts():
    texts = [path.read_text() for path in (ROOT / "dashboards").rglob("*.y*ml") if "test" not in path.name]
    hosts = set(re.findall(r"\b([a-z]+):\d{4}\b", "\n".join(texts)))
    assert {"serve", "prometheus", "alertmanager", "receiver"} <= hosts <= {*SERVICES, "localhost"}


def write_env(directory):
    directory.mkdir(exist_ok=True)
    (directory / "swarmcast.toml").touch()
    return subprocess.run([shutil.copy(ROOT / "docker/write-env", directory), directory], capture_output=True)


def read_secrets(directory):
    return set(re.findall(r"=([0-9a-f]{64})$", (directory / ".env").read_text(), re.MULTILINE))


def test_write_env_defines_every_compose_variable_in_private_file(tmp_path):
    write_env(tmp_path)
    variable_names = re.findall(r"^(\w+)=", (tmp_path / ".env").read_text(), re.MULTILINE)
    assert set(variable_names) == {"SWARMCAST_TOKEN", *re.findall(r"\$\{(\w+)", COMPOSE)}
    assert not re.search(r"\$\{\w+:?-", COMPOSE)
    assert stat.S_IMODE((tmp_path / ".env").stat().st_mode) == 0o600


def test_write_env_generates_unique_secrets_and_never_overwrites(tmp_path):
    write_env(tmp_path / "a")
    write_env(tmp_path / "b")
    first_secrets = read_secrets(tmp_path / "a")
    assert len(first_secrets | read_secrets(tmp_path / "b")) == 12
    assert write_env(tmp_path / "a").returncode == 1
    assert read_secrets(tmp_path / "a") == first_secrets
