"""Reading a source's documents again from their wording, for another tokenizer."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from ngramdb import limits
from ngramdb.documents.contents import Contents
from ngramdb.documents.passages import Incoming, Piece, pieces_of_blocks, pieces_of_string
from ngramdb.documents.rows import DocumentRows
from ngramdb.documents.texts import SourceText
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.streams import cut_at_spaces


def documents_of_wording(contents: Contents, options: ReadOptions, name: str) -> Iterator[Incoming]:
    """Yield a source's documents as they came in from its file."""
    text, start = SourceText(contents), 0
    for rows in contents.rows():
        for line, size, fields in zip(
            rows.lines.tolist(), rows.sizes.tolist(), rows.fields, strict=True
        ):
            parts = text.wording(start, start + size)
            pieces: Iterable[Piece]
            if size < limits.BLOCK_CHARS:
                pieces = pieces_of_string("".join(parts), options, name, line)
            else:
                pieces = pieces_of_blocks(cut_at_spaces(parts, name, line), options)
            yield None, line, fields, pieces
            start += size


def with_old_places(new: Contents, old: Contents) -> Iterator[DocumentRows]:
    """Yield the documents that were read again, with the numbers and times that they had."""
    times = chain.from_iterable(rows.added_at for rows in old.rows())
    done = 0
    for rows in new.rows():
        figures = np.vstack([old.layout.numbers[done : done + len(rows)], rows.figures[1:]])
        yield DocumentRows(figures, rows.fields, list(islice(times, len(rows))))
        done += len(rows)
