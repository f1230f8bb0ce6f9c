"""Tests that `--help` lists a command's own options first, and explains every option."""

import re

import click
import pytest
from helpers import cli

from ngramdb.cli import program


def sections(*command):
    """Return the long flags (or else the short) that `--help` lists under each heading."""
    parts = re.split(r"^(\w.*):\n", cli(*command, "--help"), flags=re.MULTILINE)
    return {
        heading: re.findall(r"^  (?:-\w, )?(-[\w-]+)", body, re.MULTILINE)
        for heading, body in zip(parts[1::2], parts[2::2], strict=True)
    }


def test_own_options_come_first_and_shared_ones_under_headings():
    found = sections("score")
    assert next(iter(found)) == "Options" and "--per-token" in found["Options"]
    assert set(found["Choosing a model"]) == {"--model", "--mix", "--skip-missing", "--adapt"}
    assert list(sections("backup")) == ["Options", "Output"]


@pytest.mark.parametrize(
    ("name", "absent"),
    [
        ("count", ["--smoothing", "--mix", "--order", "--tokenizer"]),
        ("top", ["--smoothing", "--vocab-size", "--lowercase"]),
        ("compare", ["--smoothing", "--delta", "--label-from"]),
        ("rescore", ["--split", "--label-column", "web1t"]),
        ("score", ["--label-column", "google-books"]),
    ],
)
def test_help_leaves_out_what_cannot_apply(name, absent):
    text, elsewhere = cli(name, "--help"), cli("ingest", "--help") + cli("prob", "--help")
    for word in absent:
        assert word in elsewhere and word not in text


@pytest.mark.parametrize("name", program.commands)
def test_every_option_is_listed_once_with_a_sentence(name):
    options = [each for each in program.commands[name].params if isinstance(each, click.Option)]
    options = [each for each in options if not each.hidden]
    listed = [flag for flags in sections(name).values() for flag in flags]
    assert sorted(listed) == sorted(["--help", *(option.opts[-1] for option in options)])
    for option in options:
        sentence = option.help.partition("  [default:")[0]
        assert re.fullmatch(r"[A-Z]\S*( \S+){3,}\.", sentence), option.opts


def test_the_program_lists_every_command_with_its_whole_summary():
    listing = cli("--help")
    for name, command in program.commands.items():
        summary = command.help.partition("\n")[0]
        assert re.search(rf"^  {name} +{re.escape(summary)}$", listing, re.MULTILINE), name
    assert "Other commands" not in listing
