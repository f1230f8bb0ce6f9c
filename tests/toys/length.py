"""A command that gives a result for each record: the length of its text."""

from dataclasses import dataclass
from functools import partial

from ngramdb.cli.command import command
from ngramdb.cli.records import pass_records, print_each
from ngramdb.inputs.texts import texts_in
from ngramdb.pipeline.running import Task, run


@dataclass
class Length:
    characters: int


MEASURING = Task(lambda items: [Length(len(text)) for text in texts_in(items)], jobs=2)


@command
@pass_records()
def length(records):
    """Print the number of characters in each text."""
    print_each(records, partial(run, MEASURING), ["characters"])
