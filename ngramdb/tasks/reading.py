"""The first stage of an ingest: files to packed chunks. It runs on workers, and needs no store."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from ngramdb.concurrency import read_ahead
from ngramdb.counting.spool import Extent, Spool
from ngramdb.tasks.progress import Meter
from ngramdb.text import documents, limits
from ngramdb.text.chunks import Census, Chunk
from ngramdb.text.corpus import running_text
from ngramdb.text.countfiles import count_chunks
from ngramdb.text.encoder import Encoder, encoded
from ngramdb.text.files import InputFile
from ngramdb.text.options import ReadOptions
from ngramdb.text.records import Record
from ngramdb.text.streams import NotTextError, TextStream
from ngramdb.text.tokenizers import Text, Tokenizer

_MAX_PENDING_CHARS = 16_000_000  # over all the labels of a table


@dataclass(frozen=True, slots=True)
class Recipe:
    """All that a worker needs to know."""

    options: ReadOptions
    tokenizer: Tokenizer
    vocabulary: frozenset[str] | None
    spill_dir: str | None
    meter: Meter


@dataclass(slots=True)
class Part:
    """What one file holds for one label."""

    extents: list[Extent] = field(default_factory=list)
    documents: int = 0
    sentences: int = 0
    words: int = 0
    counts_order: int = 0
    sha256: str = ""


@dataclass(slots=True)
class Reading:
    """A file as it was read. It has no parts if it is `unchanged` or `skipped`."""

    file: InputFile
    spool: Spool
    fingerprint: str = ""
    parts: dict[str | None, Part] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unchanged: bool = False
    skipped: bool = False

    def blobs(self, part: Part) -> Iterator[bytes]:
        return (self.spool.read(*extent) for extent in part.extents)

    def keep(self, chunks: Iterable[tuple[str | None, Chunk]], recipe: Recipe) -> None:
        """Pack labelled chunks into the spool."""
        censuses: dict[str | None, Census] = defaultdict(Census)
        for label, chunk in chunks:
            chunk = chunk.restricted(recipe.vocabulary)
            censuses[label].add(chunk)
            self.parts.setdefault(label, Part()).extents.append(self.spool.append(chunk.pack()))
        for label, part in self.parts.items():
            census = censuses[label]
            part.sentences, part.words = census.sentences, census.words
            part.counts_order, part.sha256 = census.counts_order, census.sha256
            part.documents = (part.documents or 1) if part.extents else 0


def read_files(recipe: Recipe, files: Sequence[tuple[InputFile, str]]) -> list[Reading]:
    """Each file comes with the fingerprint that it had when it was last ingested, if any."""
    spool = Spool(recipe.spill_dir)
    return [_read_file(recipe, Reading(file, spool), known) for file, known in files]


def read_texts(recipe: Recipe, texts: Iterable[Text], name: str | None) -> Reading:
    """Python strings or token lists, as if they were one file."""
    part = Part()

    def counted() -> Iterator[Text]:
        for text in texts:
            part.documents += not recipe.tokenizer.is_blank(text)
            yield text

    def chunks() -> Iterator[tuple[None, Chunk]]:
        for chunk in encoded(running_text(counted(), recipe.tokenizer), recipe.tokenizer):
            recipe.meter.advance(part.documents - recipe.meter.done)
            yield None, chunk

    file = InputFile("the text", name, "text", None)
    reading = Reading(file, Spool(recipe.spill_dir), parts={None: part})
    reading.keep(chunks(), recipe)
    return reading


def _read_file(recipe: Recipe, reading: Reading, known: str) -> Reading:
    file = reading.file
    reading.fingerprint, modified = _fingerprint(recipe, file)
    if known and known == reading.fingerprint:
        recipe.meter.advance(file.size or 0)
        return replace(reading, unchanged=True)
    if not recipe.options.label_column:
        reading.parts[file.label] = Part()
    try:
        with TextStream(file, recipe.options) as stream:
            chunks = _metered(stream, _chunks(stream, recipe, reading), recipe.meter.advance)
            large = (file.size or 0) > limits.BLOCK_CHARS
            with read_ahead(chunks) if large else nullcontext(chunks) as tokenised:
                reading.keep(tokenised, recipe)
    except NotTextError as error:
        if not file.in_folder:
            raise
        return replace(reading, parts={}, notes=[f"skipped: {error}"], skipped=True)
    if modified != _modified(file):  # the fingerprint is of other bytes than were read
        reading.fingerprint = ""
    return replace(reading, notes=stream.notes)


def _chunks(
    stream: TextStream, recipe: Recipe, reading: Reading
) -> Iterator[tuple[str | None, Chunk]]:
    if documents.is_table(stream):
        rows = documents.labelled(stream, documents.rows(stream))
        return _table_chunks(rows, recipe.tokenizer, reading)
    if stream.file.format == "counts":
        chunks = count_chunks(stream, recipe.tokenizer)
    else:
        chunks = encoded(documents.running_text(stream), recipe.tokenizer)
    return ((stream.file.label, chunk) for chunk in chunks)


def _table_chunks(
    rows: Iterable[Record], tokenizer: Tokenizer, reading: Reading
) -> Iterator[tuple[str | None, Chunk]]:
    encoders: dict[str | None, Encoder] = defaultdict(lambda: Encoder(tokenizer))

    def flush() -> Iterator[tuple[str | None, Chunk]]:
        return ((label, chunk) for label, encoder in encoders.items() for chunk in encoder.flush())

    unflushed = 0
    for row in rows:
        if tokenizer.is_blank(row.text):
            continue
        if row.label not in reading.parts:
            reading.parts[row.label] = Part()
        reading.parts[row.label].documents += 1
        for piece in documents.row_text(row):
            yield from ((row.label, chunk) for chunk in encoders[row.label].feed(piece))
        unflushed += len(row.text) + 50
        if unflushed > _MAX_PENDING_CHARS:
            unflushed = 0
            yield from flush()
    yield from flush()


def _metered(
    stream: TextStream, chunks: Iterator[tuple[str | None, Chunk]], advance: Callable[[int], None]
) -> Iterator[tuple[str | None, Chunk]]:
    done = 0
    for chunk in chunks:
        advance(stream.position - done)
        done = stream.position
        yield chunk


def _fingerprint(recipe: Recipe, file: InputFile) -> tuple[str, int | None]:
    """A hash that spares tokenising an unchanged file, and the time of its last change."""
    if (modified := _modified(file)) is not None and not recipe.options.label_column:
        options = replace(recipe.options, include=(), exclude=(), format=file.format)
        with suppress(OSError), open(file.path, "rb") as raw:  # reading it will name the error
            digest = hashlib.file_digest(raw, lambda: hashlib.sha256(repr(options).encode()))
            return digest.hexdigest()[:32], modified
    return "", modified


def _modified(file: InputFile) -> int | None:
    with suppress(OSError):
        return None if file.size is None else os.stat(file.path).st_mtime_ns
    return None
