"""A command that gives a result for each record: the length of its text."""

from dataclasses import dataclass
from functools import partial

from ngramdb.batch.jobs import Task, run
from ngramdb.cli.command import command
from ngramdb.cli.records import pass_records, print_each
from ngramdb.files.corpus import texts_in


@dataclass
class Length:
    characters: int


MEASURING = Task(lambda items: [Length(len(text)) for text in texts_in(items)], jobs=2)


@command
@pass_records()
def length(records):
    """Print the number of characters in each text."""
    print_each(records, partial(run, MEASURING), ["characters"])
