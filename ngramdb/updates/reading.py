"""The first stage of an ingest, which turns files into packed tokens, wording and documents.

It runs on workers, and needs no store.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from ngramdb import limits
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import read_ahead
from ngramdb.counting.spool import Spool
from ngramdb.documents.fields import FieldEncoder
from ngramdb.documents.incoming import passages_of_file
from ngramdb.documents.packing import Packed, Packer, Packing
from ngramdb.documents.passages import Incoming, Passage, passages
from ngramdb.documents.rows import NO_FIELDS
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.fingerprint import fingerprint
from ngramdb.inputs.formats.reader import FileReader, reader_for
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.streams import NotTextError
from ngramdb.updates.small_files import small_text, whole_passages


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
