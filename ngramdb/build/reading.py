"""The first stage of an ingest: files to packed chunks. It runs on workers, and needs no store."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from ngramdb import limits
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import read_ahead
from ngramdb.counting.spool import Extent, Spool
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.fingerprint import fingerprint
from ngramdb.inputs.formats.reader import FileReader, LabelledChunk, reader_for
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.streams import NotTextError
from ngramdb.inputs.texts import running_text
from ngramdb.tokens.digest import TextDigest
from ngramdb.tokens.encoder import encoded
from ngramdb.tokens.tokenizer import Text, Tokenizer


@dataclass(frozen=True, slots=True)
class ReadJob:
    """All that a worker needs to know."""

    options: ReadOptions
    tokenizer: Tokenizer
    vocabulary: frozenset[str] | None
    spill_dir: str | None
    meter: ProgressMeter


@dataclass(slots=True)
class TokenizedText:
    """What one file holds for one label."""

    extents: list[Extent] = field(default_factory=list)
    documents: int = 0
    sentences: int = 0
    words: int = 0
    counts_order: int = 0
    sha256: str = ""


@dataclass(slots=True)
class TokenizedFile:
    """A file as it was read. It has no parts if it is `unchanged` or `skipped`."""

    file: InputFile
    spool: Spool
    fingerprint: str = ""
    parts: dict[str | None, TokenizedText] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unchanged: bool = False
    skipped: bool = False

    def blobs(self, part: TokenizedText) -> Iterator[bytes]:
        return (self.spool.read(*extent) for extent in part.extents)

    def keep(self, chunks: Iterable[LabelledChunk], job: ReadJob) -> None:
        """Pack labelled chunks into the spool."""
        digests: dict[str | None, TextDigest] = defaultdict(TextDigest)
        for label, chunk in chunks:
            chunk = chunk.restricted(job.vocabulary)
            digests[label].add(chunk)
            part = self.parts.setdefault(label, TokenizedText())
            part.extents.append(self.spool.append(chunk.pack()))
        for label, part in self.parts.items():
            digest = digests[label]
            part.sentences, part.words = digest.sentences, digest.words
            part.counts_order, part.sha256 = digest.counts_order, digest.sha256

    def count_documents(self, counts: Mapping[str | None, int]) -> None:
        """Text that didn't come as rows or strings is one document."""
        for label, part in self.parts.items():
            part.documents = (counts.get(label) or 1) if part.extents else 0


def read_files(job: ReadJob, files: Sequence[tuple[InputFile, str]]) -> list[TokenizedFile]:
    """Each file comes with the fingerprint that it had when it was last ingested, if any."""
    spool = Spool(job.spill_dir)
    return [_read_file(job, TokenizedFile(file, spool), known) for file, known in files]


def read_texts(job: ReadJob, texts: Iterable[Text], name: str | None) -> TokenizedFile:
    """Python strings or token lists, as if they were one file."""
    documents = 0

    def counted() -> Iterator[Text]:
        nonlocal documents
        for text in texts:
            documents += not job.tokenizer.is_blank(text)
            yield text

    def chunks() -> Iterator[LabelledChunk]:
        for chunk in encoded(running_text(counted(), job.tokenizer), job.tokenizer):
            job.meter.advance(documents - job.meter.done)
            yield None, chunk

    file = InputFile("the text", name, "text", None)
    result = TokenizedFile(file, Spool(job.spill_dir), parts={None: TokenizedText()})
    result.keep(chunks(), job)
    result.count_documents({None: documents})
    return result


def _read_file(job: ReadJob, result: TokenizedFile, known: str) -> TokenizedFile:
    file, modified = result.file, _modified(result.file)
    if not job.options.label_column:  # only reading such a table shows which models it feeds
        result.fingerprint = fingerprint(file, job.options)
        if known and known == result.fingerprint:
            job.meter.advance(file.size or 0)
            return replace(result, unchanged=True)
        result.parts[file.label] = TokenizedText()
    try:
        with reader_for(file, job.options) as reader:
            chunks = _metered(reader, job)
            large = (file.size or 0) > limits.BLOCK_CHARS
            with read_ahead(chunks) if large else nullcontext(chunks) as tokenised:
                result.keep(tokenised, job)
    except NotTextError as error:
        if not file.in_folder:
            raise
        return replace(result, parts={}, notes=[f"skipped: {error.template}"], skipped=True)
    result.count_documents(reader.document_counts)
    if modified != _modified(file):  # the fingerprint is of other bytes than were read
        result.fingerprint = ""
    return replace(result, notes=reader.notes)


def _metered(reader: FileReader, job: ReadJob) -> Iterator[LabelledChunk]:
    done = 0
    for chunk in reader.chunks(job.tokenizer):
        job.meter.advance(reader.stream.position - done)
        done = reader.stream.position
        yield chunk


def _modified(file: InputFile) -> int | None:
    with suppress(OSError):
        return None if file.size is None else os.stat(file.path).st_mtime_ns
    return None
