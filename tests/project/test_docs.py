"""The manual's examples run, its links lead somewhere, and its reference is current."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import generate_docs
import pytest
from helpers import ROOT, posix_only

from ngramdb.cli import program
from ngramdb.lm.smoothing import ESTIMATORS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def code_blocks(text):
    """Return each fenced code block of a Markdown text as (language, body)."""
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def comparable_words(output):
    """Return the words of a command's output, without table rules or the folder of examples.

    A table then reads the same from a terminal as from a pipe, and a path on any machine.
    """
    return [word.rpartition("/examples/")[2] for word in output.replace("─", "").split()]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
@posix_only  # the examples are typed into a POSIX shell
def test_examples_run_and_print_what_is_shown(path):
    shutil.copytree(ROOT / "examples", "examples")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    scripts, outputs = [], {}
    for language, body in code_blocks(path.read_text("utf-8")):
        if language == "console":
            for step in body.removeprefix("$ ").split("\n$ "):
                command, shown = re.match(r"((?:.*\\\n)*.*)\n?((?s:.*))", step).groups()
                output = subprocess.check_output(command, shell=True, env=environment, text=True)
                assert not shown or comparable_words(output) == comparable_words(shown), command
        elif language == "python":
            scripts.append(body)
        elif language == "output":  # what the Python example before it prints
            outputs[len(scripts) - 1] = body
    script = "print(end='\\0')\n".join(scripts)
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split("\0")
    assert {place: printed[place] for place in outputs} == outputs


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target = path.parent / (name or path.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_demo_is_the_readmes_example():
    commands = re.search(
        r'COMMANDS = """\n(.*?)"""', (ROOT / "scripts/demo.py").read_text(), re.DOTALL
    )
    for command in commands[1].splitlines():
        assert f"$ ngramdb {command}\n" in PAGES[0].read_text("utf-8")


def test_the_reference_pages_are_current():
    for path, text in generate_docs.pages().items():
        assert path.read_text("utf-8") == text, "run scripts/generate_docs.py"


@pytest.mark.parametrize("name", program.commands)
def test_a_commands_examples_parse(name):
    command = program.commands[name]
    examples = re.findall(r"^ +ngramdb (.*)", command.help.partition("Example:")[2], re.MULTILINE)
    assert examples
    for example in examples:
        assert command.make_context(name, shlex.split(example)[1:])


def test_estimators_are_documented():
    (option,) = [option for option in program.commands["prob"].params if option.name == "smoothing"]
    for name in ESTIMATORS:
        assert f"| `{name}` " in page("estimators.md")
        assert name in re.split(r"[\s,.:]+", option.help)


def test_the_readme_lists_every_page():
    for path in PAGES[1:]:
        assert f"(docs/{path.name})" in PAGES[0].read_text("utf-8")


def test_the_architecture_page_names_real_files_and_every_package():
    named = set(re.findall(r"`([\w/]+(?:/|\.py|\.sql))`", page("architecture.md")))
    assert all((ROOT / "ngramdb" / name).exists() or (ROOT / name).exists() for name in named)
    assert named >= {f"{each.parent.name}/" for each in ROOT.glob("ngramdb/*/__init__.py")}
