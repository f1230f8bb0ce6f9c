"""Writing the best hypotheses as Kaldi's lines, each of an utterance and its text."""

import os
from collections.abc import Iterable

from ngramdb._util.outfiles import Guard, not_an_input, output_file
from ngramdb.errors import require
from ngramdb.inputs.files import split_extension
from ngramdb.inputs.records import record_error
from ngramdb.inputs.texts import Item, paths_of
from ngramdb.messages import option
from ngramdb.outputs.json import as_cell
from ngramdb.rescoring.choosing import Winner
from ngramdb.results import Written
from ngramdb.settings import StrPath


def is_transcript(out: StrPath) -> bool:
    """Return whether an output's name asks for Kaldi's lines, and not for a table."""
    return split_extension(os.fspath(out))[1] == ".txt"


def write_transcript(
    winners: Iterable[Winner],
    nbest: Iterable[Item],
    out: StrPath,
    guards: Iterable[Guard],
    add_column: object,
) -> Written:
    """Write a line for each group, in the order of the groups. They are found only if need be."""
    require(not add_column, f"a .txt file has no columns; drop {option('add_column')}")
    hypotheses = groups = 0
    with output_file(out, *guards, not_an_input(paths_of(nbest))) as file:
        for each in winners:
            name = as_cell(each.hypothesis.group)
            if name.split() != [name]:
                cause = f"a Kaldi id can't hold white space, as {name!r} does; write a table"
                raise record_error(each.record, cause)
            file.write(f"{' '.join([name, *each.hypothesis.text.split()])}\n".encode())
            hypotheses, groups = hypotheses + each.rows, groups + 1
    return Written(os.fspath(out), hypotheses, groups)
