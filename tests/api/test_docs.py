"""The examples of the command-line, Python and first-project pages run as they are written."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from support.simulated import simulate_load

from swarmcast.cli.main import swarmcast

DOCS = Path(__file__).parents[2] / "docs"


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def _write_load_csv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = simulate_load(days=35, zone="Europe/Berlin")
    frame.assign(load=frame["load"].head(-24)).to_csv("load.csv", index=False)


@pytest.mark.parametrize("line", extract_code_blocks("cli.md", "sh"), ids=lambda line: line.split()[1])
def test_cli_examples_run(line):
    result = CliRunner().invoke(swarmcast, f"{line.removeprefix('swarmcast')} --workers 1")
    assert (result.exit_code, result.stderr) == (0, "")


def test_first_project_examples_run():
    """The clock is the real one, so the history ends today and the replay moves to its last days."""
    today = pd.Timestamp.now("Europe/Berlin").tz_localize(None).normalize()
    first, start, end = (f"{today - pd.Timedelta(days=days):%Y-%m-%d}" for days in (20, 3, 1))
    frame = simulate_load(days=22, zone="Europe/Berlin", start=first)
    frame.assign(load=frame["load"].head(-48)).to_csv("history.csv", index=False)
    frame.head(-24).rename(columns={"load": "price"}).to_csv("prices.csv", index=False)
    script = (
        "".join(extract_code_blocks("first-project.md", "sh"))
        .replace("2024-01-01", start)
        .replace("2024-03-01", end)
    )
    lines = [shlex.split(line, comments=True)[1:] for line in script.splitlines()]
    output = ""
    for arguments in sorted(lines, key=lambda arguments: (arguments[0] != "init", arguments[0] != "replay")):
        result = CliRunner().invoke(swarmcast, arguments)
        assert result.exit_code == 0, result.output
        output += result.stdout
    assert re.search(rf"{today:%Y-%m-%d} 23:00:00\+0\d:00 +\d", output)
    assert re.search(r"price at \S+ 11:00 publish: 1 published", output)
    assert re.search(r"mae\n.*\ndefault +\d", output)


def test_python_examples_run():
    namespace = {}
    exec("\n".join(extract_code_blocks("python.md", "python")), namespace)
    assert len(namespace["tomorrow"]) == 24
    assert namespace["result"].scores()["mae"].idxmin() == 0
