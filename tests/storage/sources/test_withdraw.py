"""Withdrawing a file or a period, through the command line."""

import pytest
from click.testing import CliRunner
from support.ingestion import (
    DAY,
    START,
    format_csv,
    get_current_values,
    list_row_versions,
    read_stored_observations,
    write_incoming_file,
)

from swarmcast.cli.main import swarmcast
from swarmcast.pipeline.stages.ingest import ingest_sources
from swarmcast_storage.tables import OBSERVATIONS, WITHDRAWALS

T1, T2, T3 = (START + days * DAY for days in (1, 2, 3))


@pytest.fixture
def withdraw(project):
    (project.directory / "swarmcast.toml").write_text("[jobs.load]\n")

    def run(*arguments, fails=False):
        result = CliRunner().invoke(
            swarmcast, ["withdraw", "--project", *map(str, (project.directory, *arguments))]
        )
        assert bool(result.exit_code) == fails, result.output
        return result.output

    return run


def ingest_files(project, **files):
    for name, values in files.items():
        write_incoming_file(project, f"{name}.csv", values)
        ingest_sources(project, T1)


@pytest.mark.parametrize("name", ["wrong.csv", "incoming/wrong.csv", "{}/incoming/wrong.csv"])
def test_withdraw_file_restores_earlier_values_until_undone(project, withdraw, name):
    ingest_files(project, right={0: 1}, wrong={0: 1000, 1: 2000})
    assert "Withdrew 2 rows" in withdraw(name.format(project.directory), "--reason", "kW for MW")
    (project.directory / "incoming/wrong.csv").touch()
    ingest_sources(project, T2)
    assert get_current_values(project) == {0: 1}
    assert "kW for MW" in withdraw()
    withdraw("--undo", 1)
    assert get_current_values(project) == {0: 1000, 1: 2000}
    assert withdraw() == "Nothing is withdrawn.\n"
    assert [len(project.store.read_rows(table)) for table in (OBSERVATIONS, WITHDRAWALS)] == [3, 2]


def test_ingest_reads_repaired_file_after_withdrawal(project, withdraw):
    ingest_files(project, a={0: 1, 1: 2000})
    withdraw("a.csv")
    write_incoming_file(project, "a.csv", {0: 1, 1: 2})
    ingest_sources(project, T2)
    assert list_row_versions(project) == [(0, 1, T2), (1, 2, T2)]


def test_withdraw_file_keeps_rows_repeated_by_other_files(project, withdraw):
    ingest_files(project, old={0: 9}, wrong={0: 1, 1: 1, 2: 999}, next={0: 1, 1: 1, 3: 1}, fix={1: 5})
    withdraw("wrong.csv")
    assert [ingest_sources(project, at).added for at in (T2, T3)] == [1, 0]
    assert get_current_values(project) == {0: 1, 1: 5, 3: 1}
    withdraw("next.csv")
    ingest_sources(project, T3)
    assert get_current_values(project) == {0: 9, 1: 5}


def test_withdraw_period_hides_same_values_but_accepts_new_ones(project, withdraw):
    ingest_files(project, a={0: 1, 1: 0, 2: 0, 3: 1})
    withdraw("--start", "2024-01-01 01:00", "--end", "2024-01-01 03:00")
    assert get_current_values(project) == {0: 1, 3: 1}
    ingest_files(project, b={1: 0, 2: 7, 3: 1})
    assert get_current_values(project) == {0: 1, 2: 7, 3: 1}


def test_withdraw_period_filters_by_series_and_variable(project, withdraw):
    special_name = "o'brien; drop table"
    ingest_files(
        project,
        a=format_csv({0: f"{special_name},1,2"}, "time,series,load,wind") + "2024-01-01 00:00,b,3,4\n",
    )
    withdraw("--start", "2024-01-01", "--end", "2024-01-02", "--series", special_name, "--variable", "wind")
    assert sorted(row["value"] for row in read_stored_observations(project)) == [1, 3, 4]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("nothing.csv", "never ingested"),
        ("a.csv", "several files"),
        ("--undo 1", "no withdrawal 1"),
        ("--start 2024-01-01", "--start and --end"),
        ("x/a.csv --series b", "give a FILE, or"),
        ("--start 2024-01-02 --end 2024-01-01", "must come after"),
        ("--start 2024-01-01 --end 2024-01-02 --series nobody", "no observation matches"),
    ],
)
def test_withdraw_refuses_arguments_that_match_nothing(project, withdraw, arguments, expected_message):
    ingest_files(project, **{"x/a": {0: 1}, "y/a": {1: 1}})
    assert expected_message in withdraw(*arguments.split(), fails=True)
    assert not len(project.store.read_rows(WITHDRAWALS))
