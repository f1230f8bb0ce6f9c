"""Making concordance lines of matches, with their documents and their wording."""

from functools import partial

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.deadline import check_deadline
from ngramdb.documents.quoting import Quoter, aligned_piece
from ngramdb.documents.texts import Extents, SourceText
from ngramdb.inputs.files import split_extension
from ngramdb.inputs.formats.registry import format_of
from ngramdb.results import Match
from ngramdb.search.hits import Hits
from ngramdb.search.places import DocumentPlaces
from ngramdb.search.scan import TextScan
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.sources import Entry
from ngramdb.tokens.chunks import END

Original = tuple[str, str, str]


class LineMaker:
    """A maker of the lines of one source, which is quickest if it gets the matches in order.

    The context is `width` tokens of the sentence. With `around`, that of the wording is so many
    characters of the document instead.
    """

    def __init__(self, scan: TextScan, source: Entry, width: int, around: int | None) -> None:
        snapshot = scan.snapshot
        self.source, self._width, self._around = source, width, around
        self._join, self._places = snapshot.tokenizer.join, DocumentPlaces(snapshot, source)
        contents = StoredContents(snapshot, source)
        self._quoter = None
        if contents.wording:
            known = snapshot.cached(Extents, dict[int, Extents])  # one entry, to evict no model
            extents = known[source.id] = known.get(source.id) or Extents.of(contents)
            align = partial(aligned_piece, SourceText(contents, extents), snapshot.tokenizer)
            piece = partial(
                scan.cache.piece, source, snapshot.revision, align, scan.resources.memory // 8
            )
            self._quoter = Quoter(extents, piece)

    def lines(self, hits: Hits) -> list[Match]:
        """Return the line for each of some matches."""
        check_deadline()
        left, right = (hits.context(side, self._width) for side in ("left", "right"))
        sentences = hits.segment.sentences(hits.firsts)
        places = self._places.of_each(sentences)
        lines = [place.line for place in places]
        originals: list[Original | None] = [None] * len(hits)
        if self._quoter:
            before, after = (np.count_nonzero(each != END, axis=0) for each in (left, right))
            originals, own_lines = self._quoted(self._quoter, hits, before, after, sentences)
            lines = own_lines.tolist() if _is_text_file(self.source) else lines
        tokens = hits.segment.words[1:-1].decode(errors="replace").split(" ")
        texts = (
            [self._join([tokens[i] for i in indices if i != END]) for indices in each.T.tolist()]
            for each in (left[::-1], hits.tokens(), right)
        )
        model, name = self.source.model, self.source.name
        return [
            Match(
                model, name, sentence, before, match, after, place.number, line, place.fields, own
            )
            for sentence, before, match, after, place, line, own in zip(
                sentences.tolist(), *texts, places, lines, originals, strict=True
            )
        ]

    def _quoted(
        self, quoter: Quoter, hits: Hits, before: Array, after: Array, sentences: Array
    ) -> tuple[list[Original | None], Array]:
        """Return each match's wording and line, given how many tokens of context it has."""
        firsts = hits.segment.positions(hits.firsts)
        lasts = firsts + max(hits.length - 1, 0)  # a match of `</s>` alone is its empty END
        starts, ends, lines = quoter.spans(
            np.array([firsts - before, firsts, lasts, lasts + after])
        )
        cuts = np.maximum.accumulate([starts[0], starts[1], ends[2], ends[3]])
        low, high = self._places.wording_bounds(sentences)
        if self._around is not None:
            cuts[0] = np.minimum(np.maximum(cuts[1] - self._around, low), cuts[1])
            cuts[3] = np.maximum(np.minimum(cuts[2] + self._around, high), cuts[2])
        offset = int(cuts.min())
        text = quoter.wording(offset, int(cuts.max()))
        found = [(text[a:b], text[b:c], text[c:d]) for a, b, c, d in (cuts - offset).T.tolist()]
        has_wording = (low < high).tolist()  # which a list of tokens lacks
        return [each if has else None for each, has in zip(found, has_wording, strict=True)], lines[
            1
        ]


def _is_text_file(source: Entry) -> bool:
    """Return whether a source is one document that was read as plain text."""
    format = source.read_with.get("format") or format_of(split_extension(source.name)[1])
    return source.documents == 1 and format == "text"
