"""Reading a store's documents with their text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ngramdb import limits
from ngramdb._util.arguments import whole_number
from ngramdb.documents.rows import bounds
from ngramdb.documents.texts import SourceText
from ngramdb.errors import require
from ngramdb.lm.spec import model_named
from ngramdb.messages import option
from ngramdb.results import Document
from ngramdb.storage.condition import Condition
from ngramdb.storage.damage import checked_object
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.selection import Selected, all_sources, select


@dataclass(frozen=True, slots=True)
class Found:
    """A document without its text, its source, and the text in pieces that have yet to be read."""

    document: Document
    source: Entry
    pieces: Iterator[str]

    def text(self, most: int) -> str:
        """Read and return the first `most` characters of the text."""
        parts = []
        for piece in self.pieces:
            parts.append(piece[:most])
            if (most := most - len(piece)) <= 0:
                break
        return "".join(parts)


def chosen_documents(
    snapshot: Snapshot, model: str | None, condition: Condition | None
) -> list[Selected]:
    """Return the documents that meet a condition, in one model or in all, by model and source."""
    name = None if model is None else model_named(snapshot, model).name
    selection = select(snapshot, all_sources(snapshot, name), condition)
    return sorted(selection, key=lambda selected: selected.source.model)


def read_documents(snapshot: Snapshot, selection: Iterable[Selected]) -> Iterator[Found]:
    """Yield the selected documents in order, without those that a `sentence_mask` leaves out."""
    tokenizer = snapshot.tokenizer
    for source, numbers, chosen in selection:
        contents = StoredContents(snapshot, source)
        layout, text = contents.layout, SourceText(contents)
        wanted = layout.mask(numbers)
        if chosen is not None:
            wanted &= np.diff(bounds(chosen).take(bounds(layout.sentences))) > 0
        for rows in contents.numbered(layout.numbers[wanted]):
            places = layout.numbers.searchsorted(rows.numbers.astype(layout.numbers.dtype)).tolist()
            columns = places, rows.figures.T.tolist(), rows.added_at, rows.fields
            for place, figures, added_at, fields in zip(*columns, strict=True):
                number, sentences, words, _, line = figures
                where = source.model, source.name, number, line
                parsed = checked_object(fields, "a document's fields")
                document = Document(*where, sentences, words, added_at, parsed, "")
                yield Found(document, source, text.document(place, tokenizer))


def list_documents(
    snapshot: Snapshot, selection: list[Selected], k: int, max_chars: int | None
) -> list[Document]:
    """Return the first k documents of a selection, with at most `max_chars` of each one's text."""
    room = limits.MAX_LISTED_CHARS
    most = room + 1 if max_chars is None else whole_number(max_chars, "max_chars", 0)
    listed = []
    for found in islice(read_documents(snapshot, selection), whole_number(k, "k")):
        text = found.text(min(most, room + 1))
        room -= len(text)
        require(
            room >= 0,
            f"the texts are longer than the limit of {limits.MAX_LISTED_CHARS:,} characters for a "
            f"list; write them to a file, or cut them with {option('max_chars')}",
        )
        listed.append(replace(found.document, text=text))
    return listed
