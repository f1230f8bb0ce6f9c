"""The first stage of an ingest, which turns files into packed chunks of tokens.

It runs on workers, and needs no store.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from ngramdb import limits
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import read_ahead
from ngramdb.counting.spool import Extent, Spool
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.fingerprint import fingerprint
from ngramdb.inputs.formats.reader import FileReader, reader_for
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.streams import NotTextError, string_blocks
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.digest import TextDigest
from ngramdb.tokens.encoder import LabelledChunk, encoded_by_label
from ngramdb.tokens.tokenizer import Text, Tokenizer


@dataclass(frozen=True, slots=True)
class ReadJob:
    """The options, tokenizer and meter that a worker needs in order to read files."""

    options: ReadOptions
    tokenizer: Tokenizer
    vocabulary: frozenset[str] | None
    spill_dir: str | None
    meter: ProgressMeter


@dataclass(slots=True)
class TokenizedText:
    """The size, hash and chunks of the text that one file holds for one label."""

    extents: list[Extent]  # where its chunks are in the spool
    documents: int
    sentences: int
    words: int
    counts_order: int  # the longest n-gram, if it is a count file
    sha256: str


@dataclass(slots=True)
class TokenizedFile:
    """The result of reading a file. It has no parts if it is `unchanged` or `skipped`."""

    file: InputFile
    spool: Spool
    fingerprint: str = ""
    parts: dict[str | None, TokenizedText] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unchanged: bool = False
    skipped: bool = False

    def blobs(self, part: TokenizedText) -> Iterator[bytes]:
        """Return an iterator over a part's packed chunks, read back from the spool."""
        return (self.spool.read(*extent) for extent in part.extents)

    def keep(
        self, chunks: Iterable[LabelledChunk], documents: Mapping[str | None, int], job: ReadJob
    ) -> None:
        """Pack chunks into the spool, and make a part for each label.

        `documents` gives each label's number of documents, with the labels in row order. It is
        filled as the chunks are read.
        """
        digests: dict[str | None, TextDigest] = defaultdict(TextDigest)
        extents: dict[str | None, list[Extent]] = defaultdict(list)
        for label, chunk in chunks:
            chunk = Chunk(job.tokenizer.counted(chunk.tokens), chunk.indices, chunk.counts)
            chunk = chunk.restricted(job.vocabulary)
            digests[label].add(chunk)
            extents[label].append(self.spool.append(chunk.pack()))
        labels = [*documents] or ([] if job.options.label_column else [self.file.label])
        for label in labels:
            number = documents.get(label, 1) if extents[label] else 0
            digest = digests[label]
            self.parts[label] = TokenizedText(
                extents[label],
                number,
                digest.sentences,
                digest.words,
                digest.counts_order,
                digest.sha256,
            )


def read_files(job: ReadJob, files: Sequence[tuple[InputFile, str]]) -> list[TokenizedFile]:
    """Tokenise some files into one spool, passing over those that have not changed.

    Each file comes with the fingerprint that it had when it was last ingested, or "".
    """
    spool = Spool(job.spill_dir)
    return [_read_file(job, TokenizedFile(file, spool), known) for file, known in files]


def read_texts(
    job: ReadJob, texts: Iterable[tuple[str | None, Text]], name: str | None
) -> TokenizedFile:
    """Tokenise pairs of a label and a string or token list, as if they were one file."""
    documents: Counter[str | None] = Counter()

    def pieces() -> Iterator[tuple[str | None, str]]:
        for number, (label, text) in enumerate(texts, 1):
            documents[label] += not job.tokenizer.is_blank(text)
            for piece in string_blocks(job.tokenizer.line(text) + "\n", f"text {number}"):
                yield label, piece

    def chunks() -> Iterator[LabelledChunk]:
        for chunk in encoded_by_label(pieces(), job.tokenizer):
            job.meter.advance(documents.total() - job.meter.done)
            yield chunk

    result = TokenizedFile(InputFile("the text", name, "text", None), Spool(job.spill_dir))
    result.keep(chunks(), documents, job)
    return result


def _read_file(job: ReadJob, result: TokenizedFile, known: str) -> TokenizedFile:
    """Tokenise the file of `result` into it, unless its fingerprint is the `known` one.

    A file that is not text is skipped if it was found in a folder, and is otherwise an error.
    """
    file, modified = result.file, _modified(result.file)
    if not job.options.label_column:  # only reading such a table shows which models it feeds
        result.fingerprint = fingerprint(file, job.options)
        if known and known == result.fingerprint:
            job.meter.advance(file.size or 0)
            return replace(result, unchanged=True)
    try:
        with reader_for(file, job.options) as reader:
            chunks = _metered(reader, job)
            large = (file.size or 0) > limits.BLOCK_CHARS
            with read_ahead(chunks) if large else nullcontext(chunks) as tokenised:
                result.keep(tokenised, reader.document_counts, job)
    except NotTextError as error:
        if not file.in_folder:
            raise
        return replace(result, parts={}, notes=[f"skipped: {error.template}"], skipped=True)
    if modified != _modified(file):  # the fingerprint is of other bytes than were read
        result.fingerprint = ""
    return replace(result, notes=reader.notes)


def _metered(reader: FileReader, job: ReadJob) -> Iterator[LabelledChunk]:
    """Yield a reader's chunks, and advance the job's meter by the bytes that were read."""
    done = 0
    for chunk in reader.chunks(job.tokenizer):
        job.meter.advance(reader.position - done)
        done = reader.position
        yield chunk


def _modified(file: InputFile) -> int | None:
    """Return a file's time of last change, or None for a stream or a file that is gone."""
    with suppress(OSError):
        return None if file.size is None else os.stat(file.path).st_mtime_ns
    return None
