"""Tests of the printing that all commands with a result for each record share."""

from types import SimpleNamespace

import pytest
from helpers import cli, cli_json, write

from ngramdb.cli import program
from ngramdb.cli.command import command
from ngramdb.cli.options import pass_model
from ngramdb.cli.records import DOCUMENT_COLUMN, pass_records, print_each


@command
@pass_model
@pass_records()
def unknown(lm, records):
    """Show the texts that have unknown words."""

    def scores(burst):
        return (score if score.oovs else None for score in lm.score_many(burst))

    print_each(records, scores, ["oovs", DOCUMENT_COLUMN])


@pytest.fixture(autouse=True)
def _with_a_new_command(monkeypatch):
    monkeypatch.setattr(program, "commands", dict(program.commands))
    program.register("Score and tune", SimpleNamespace(unknown=unknown))


def test_kept_columns_stay_with_their_results_when_records_are_left_out(store):
    write("t.csv", "id,oovs,text\n1,x,the cat\n2,y,the zebra\n")
    arguments = "unknown", "s.db", "-i", "t.csv", "--keep", "id", "--keep", "oovs"
    assert cli(*arguments) == "id\toovs\toovs\tdocument\n2\ty\t1\tthe zebra\n"
    (row,) = cli_json(*arguments)
    assert (row["id"], row["kept_oovs"], row["oovs"]) == ("2", "y", 1)


def test_a_new_command_is_listed_in_its_section():
    section = cli("--help").partition("Score and tune:")[2].partition("\n\n")[0]
    assert "Show the texts that have unknown words." in section
