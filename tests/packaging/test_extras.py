import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from swarmcast_storage import database
from swarmcast_storage.errors import SettingsError
from swarmcast_storage.extras import build_missing_extra_error

EXTRAS = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"][
    "optional-dependencies"
]


@pytest.mark.parametrize("extra", EXTRAS)
def test_missing_extra_lists_packages_for_pip_and_uv(extra):
    uv_line, pip_line = str(build_missing_extra_error("this", extra)).splitlines()
    for line, installer in ((uv_line, "uv pip install"), (pip_line, "-m pip install")):
        arguments = shlex.split(line.partition(": ")[2])
        assert installer in line
        assert sys.executable in arguments
        names = {Requirement(argument).name for argument in arguments[-len(EXTRAS[extra]) :]}
        assert names == {Requirement(requirement).name for requirement in EXTRAS[extra]}


def test_transaction_reports_missing_postgres_driver(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with (
        pytest.raises(SettingsError, match=r"pip install .*psycopg"),
        database.open_transaction(f"postgresql:///none?host={tmp_path}", tmp_path, 1),
    ):
        pass
