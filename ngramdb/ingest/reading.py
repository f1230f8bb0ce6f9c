"""The first stage of an ingest, which turns files into packed tokens, wording and documents.

It runs on workers, and needs no store.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ngramdb import limits
from ngramdb._util.outfiles import compression_of
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.spool import Spool
from ngramdb._util.threads import read_ahead
from ngramdb.documents.contents import NO_FIELDS
from ngramdb.documents.fields import FieldEncoder
from ngramdb.documents.incoming import Incoming, Passage, passages, passages_of_file
from ngramdb.documents.packing import Packed, Packer, Packing
from ngramdb.errors import InputError
from ngramdb.files.finding import InputFile, fingerprint
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import FileReader, reader_for
from ngramdb.files.streams import NotTextError, check_signature, with_lf
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.tokenizer import Tokenizer

SMALL_FILE_BYTES = 20_000


def small_text(file: InputFile, options: ReadOptions) -> tuple[bytes, str] | None:
    """Return the bytes and text of a small, ordinary text file, or None for any other file.

    The general reader takes those, and names whatever is wrong with them.
    """
    is_small = file.size is not None and file.size < min(SMALL_FILE_BYTES, limits.BLOCK_CHARS)
    has_columns = options.keep or options.text_column or options.label_column or options.delimiter
    is_plain = (file.format, options.split, options.encoding) == ("text", "lines", "utf-8")
    if not (is_small and is_plain) or has_columns or compression_of(file.path):
        return None
    try:
        with open(file.path, "rb", buffering=0) as raw:
            data = raw.readall()
        check_signature(file, data, options.encoding)
        return None if b"\0" in data else (data, data.decode().removeprefix("\ufeff"))
    except (OSError, UnicodeError, InputError):
        return None


def whole_passages(
    texts: Sequence[str], fields: Sequence[str], tokenizer: Tokenizer
) -> Iterator[Passage]:
    """Tokenise some documents at once, and yield each as the one passage of a source."""
    lines = list(map(with_lf, texts))
    chunk, line_ends = tokenizer.encode("\n".join([*lines, ""]))
    ends = line_ends.take(np.cumsum([each.count("\n") + 1 for each in lines]) - 1).tolist()
    indices, tokens = chunk.indices.tolist(), chunk.tokens
    for text, own_fields, (start, stop) in zip(texts, fields, pairwise([0, *ends]), strict=True):
        used = {END: END}
        own = [used.setdefault(index, len(used)) for index in indices[start:stop]]
        own_chunk = Chunk([tokens[index] for index in used], np.array(own, np.int32))
        yield Passage(own_chunk, text, [stop - start], [len(text)], [1], [own_fields])


@dataclass(frozen=True, slots=True)
class ReadJob:
    """The options, settings and meter that a worker needs in order to read files."""

    options: ReadOptions
    packing: Packing
    spill_dir: str | None
    meter: ProgressMeter


@dataclass(slots=True)
class TokenizedFile:
    """The result of reading a file: a part for each label, unless it is `skipped`."""

    file: InputFile
    spool: Spool
    fingerprint: str = ""
    parts: dict[str | None, Packed] = field(default_factory=dict)
    field_kinds: str = "{}"
    notes: list[str] = field(default_factory=list)
    skipped: str = ""  # why it is not text
    delimiter: str | None = None  # of a table whose cells are only text
    has_parts: bool = False  # its rows join several texts, though the options don't show it
    had_escapes: bool = False  # apostrophes were taken off cells that look like formulas

    def keep(self, labelled: Iterable[tuple[str | None, Passage]], job: ReadJob) -> None:
        """Pack passages into the spool, as a part for each label."""
        packers: dict[str | None, Packer] = defaultdict(lambda: Packer(job.packing, self.spool))
        for label, passage in labelled:
            packers[label].add(passage)
        labels = [*packers] or ([] if job.options.label_column else [self.file.label])
        self.parts = {label: packers[label].finish() for label in labels}


def are_unchanged(files: Sequence[tuple[InputFile, ReadOptions, str]]) -> list[bool]:
    """Return whether each file, read under some options, still has the fingerprint given."""
    return [fingerprint(file, options) == known for file, options, known in files]


def read_files(job: ReadJob, files: Sequence[InputFile]) -> list[TokenizedFile]:
    """Tokenise some files into one spool."""
    spool = Spool(job.spill_dir)
    results, small = [], []
    for file in files:
        result = TokenizedFile(file, spool)
        if len(files) > 1 and (found := small_text(file, job.options)):
            data, text = found
            result.fingerprint = fingerprint(file, job.options, data)
            small.append((result, text))
            job.meter.advance(len(data))
        else:
            result = _read_file(job, result)
        results.append(result)
    if small:
        _keep_small_files(job, small)
    return results


def _keep_small_files(job: ReadJob, small: list[tuple[TokenizedFile, str]]) -> None:
    """Tokenise some files into their results, given the text of each."""
    fields = []
    for result, _ in small:
        fields.append(NO_FIELDS)
        if given := result.file.fields:
            fields[-1] = (encoder := FieldEncoder()).encode(given, str(result.file), 1)
            result.field_kinds = encoder.kinds
    passages = whole_passages([text for _, text in small], fields, job.packing.tokenizer)
    for (result, _), passage in zip(small, passages, strict=True):
        packer = Packer(job.packing, result.spool)
        packer.add(passage)
        result.parts = {result.file.label: packer.finish()}


def read_texts(job: ReadJob, documents: Iterable[Incoming], name: str | None) -> TokenizedFile:
    """Tokenise documents that come from no file, as if they were one."""

    def metered() -> Iterator[tuple[str | None, Passage]]:
        for label, passage in passages(documents, job.packing.tokenizer):
            job.meter.advance(len(passage.ends))
            yield label, passage

    result = TokenizedFile(InputFile("the text", name, "text", None), Spool(job.spill_dir))
    result.keep(metered(), job)
    return result


def _read_file(job: ReadJob, result: TokenizedFile) -> TokenizedFile:
    """Tokenise the file of `result` into it.

    A file that is not text is skipped if it was found in a folder, and is otherwise an error.
    """
    file, modified = result.file, _modified(result.file)
    if not job.options.label_column:  # only reading such a table shows which models it feeds
        result.fingerprint = fingerprint(file, job.options)
    fields = FieldEncoder()
    try:
        with reader_for(file, job.options) as reader:
            labelled = _metered(reader, fields, job)
            large = (file.size or 0) > limits.BLOCK_CHARS
            with read_ahead(labelled) if large else nullcontext(labelled) as tokenised:
                result.keep(tokenised, job)
    except NotTextError as error:
        if not file.in_folder:
            raise
        return replace(result, parts={}, skipped=error.template)
    if modified != _modified(file):  # the fingerprint is of other bytes than were read
        result.fingerprint = ""
    result.notes, result.field_kinds = reader.notes, fields.kinds
    result.has_parts, result.delimiter = reader.has_parts, reader.delimiter
    result.had_escapes = reader.had_escapes
    return result


def _metered(
    reader: FileReader, fields: FieldEncoder, job: ReadJob
) -> Iterator[tuple[str | None, Passage]]:
    """Yield a file's passages, and advance the job's meter by the bytes that were read."""
    done = 0
    for each in passages_of_file(reader, fields, job.packing.tokenizer):
        job.meter.advance(reader.position - done)
        done = reader.position
        yield each


def _modified(file: InputFile) -> int | None:
    """Return a file's time of last change, or None for a stream or a file that is gone."""
    with suppress(OSError):
        return None if file.size is None else os.stat(file.path).st_mtime_ns
    return None
