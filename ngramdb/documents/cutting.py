"""Cutting some documents out of a source's tokens and wording."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.spool import Spool
from ngramdb._util.threads import overlapped
from ngramdb.documents.contents import Contents, DocumentRows, SpooledBlobs, mask_between
from ngramdb.documents.packing import pack_piece
from ngramdb.documents.texts import SourceText
from ngramdb.text.chunks import Chunk, TextDigest, damaged_text


class CutText(NamedTuple):
    """The tokens and wording that are left of a source, with the size and hash of the tokens."""

    chunks: SpooledBlobs
    wording: SpooledBlobs
    digest: TextDigest


def cut_text(contents: Contents, kept: Array, spool: Spool, jobs: int) -> CutText:
    """Return the text of the documents that the mask `kept` picks, packed into a spool.

    A chunk or piece that loses nothing keeps its bytes, which spares packing and counting it.
    """
    result = CutText(SpooledBlobs(spool), SpooledBlobs(spool), TextDigest())
    if not kept.any():
        return result
    text = SourceText(contents)
    chunks = zip(contents.chunks, _chunk_masks(contents, text, kept), strict=True)
    for blob, chunk, token_text in overlapped(_cut_chunk, chunks, jobs):
        if len(chunk.indices):
            result.chunks.append(blob)
            result.digest.add(chunk, token_text)
    for blob in _cut_pieces(contents, text, kept):
        result.wording.append(blob)
    return result


def cut_rows(contents: Contents, kept: Array) -> Iterator[DocumentRows]:
    """Yield the documents that a mask picks. They keep their numbers."""
    done = 0
    for rows in contents.rows():
        yield rows.where(kept[done : done + len(rows)])
        done += len(rows)


def chunks_of(contents: Contents, chosen: Array | None) -> Iterator[Chunk]:
    """Yield the tokens of the documents that a mask picks, or of all, and unpack no others."""
    if chosen is None or chosen.all():  # as it is for a count list, which can't be divided
        yield from map(Chunk.unpack, contents.chunks)
        return
    text = SourceText(contents)
    for position, mask in enumerate(_chunk_masks(contents, text, chosen)):
        if mask.any():
            yield text.chunk(position).where(mask)


def _chunk_masks(contents: Contents, text: SourceText, chosen: Array) -> Iterator[Array]:
    """Yield, for each chunk, a mask of its tokens that lie in the chosen documents."""
    edges = contents.layout.token_bounds
    if edges[-1] != text.extents.chunk_tokens[-1]:
        raise damaged_text("its tokens don't fit its documents")
    for start, stop in pairwise(text.extents.chunk_tokens.tolist()):
        yield mask_between(edges, chosen, start, stop)


def _cut_chunk(item: tuple[bytes, Array]) -> tuple[bytes, Chunk, bytes]:
    """Return what a mask leaves of a packed chunk: packed, unpacked, and as text."""
    blob, mask = item
    chunk = Chunk.unpack(blob)
    if not mask.all():
        chunk = chunk.where(mask)
        blob = chunk.pack()
    return blob, chunk, chunk.text()


def _cut_pieces(contents: Contents, text: SourceText, kept: Array) -> Iterator[bytes]:
    """Yield the packed pieces of wording that are left for the documents that are kept."""
    layout = contents.layout
    edges = text.extents.piece_tokens, text.extents.piece_characters
    spans = zip(*(pairwise(each.tolist()) for each in edges), strict=True)
    for position, (token_span, character_span) in enumerate(spans):
        tokens = mask_between(layout.token_bounds, kept, *token_span)
        characters = mask_between(layout.wording_bounds, kept, *character_span)
        if tokens.all() and characters.all():
            yield contents.wording[position]
        elif tokens.any() or characters.any():
            code_points = np.frombuffer(text.piece(position).encode("utf-32-le"), np.uint32)
            wording = code_points[characters].tobytes().decode("utf-32-le")
            token_text, done = b"", 0
            for chunk in text.tokens(*token_span):
                token_text += chunk.where(tokens[done : done + len(chunk.indices)]).text()
                done += len(chunk.indices)
            yield pack_piece(wording, int(tokens.sum()), token_text)
