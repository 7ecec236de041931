"""Fixtures for real servers, and the rule for tests that need a system program."""

import os

import pytest
from hypothesis import HealthCheck, settings
from support import servers

pytest_plugins = ["support.monitored"]

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Skip a test that needs a missing program, or fail it in CI."""
    required_programs = [name for marker in item.iter_markers("needs") for name in marker.args]
    if "postgres_url" in item.fixturenames:
        required_programs.append("postgres")
    if missing := [name for name in required_programs if not servers.find_program(name)]:
        fail_or_skip = pytest.fail if os.environ.get("CI") else pytest.skip
        fail_or_skip(f"{item.nodeid} needs {', '.join(missing)}; install with: sudo scripts/install-programs")


@pytest.fixture(scope="session")
def postgres_url():
    """A PostgreSQL database that the whole session shares, so give each test its own table names."""
    with servers.run_postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def s3_env():
    with servers.run_s3_server() as env:
        yield env


@pytest.fixture
def s3_bucket(s3_env, monkeypatch):
    """The s3:// URL of an empty bucket, which this process and its children can access."""
    for name, value in s3_env.items():
        monkeypatch.setenv(name, value)
    return servers.create_bucket(s3_env)
