"""The `check` operation, which verifies a store by counting its kept text again."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from ngramdb._util.progress import ProgressMeter
from ngramdb._util.workers import Workers
from ngramdb.db.apply import Delta
from ngramdb.db.audit import count_problems, file_problems, import_problems
from ngramdb.db.damage import checked_object
from ngramdb.db.database import MISBUILT, Database, is_misbuilt
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import StoredContents, entries, field_kinds, texts_of, unpacked
from ngramdb.db.transaction import TokenIds
from ngramdb.documents.contents import checksum_of
from ngramdb.documents.texts import wording_hash
from ngramdb.errors import DamageError, StoreError
from ngramdb.ingest.counting import ModelChunk, count_into
from ngramdb.results import Verdict
from ngramdb.text.chunks import Chunk, TextDigest

_MAX_PROBLEMS = 20  # for the file, and for each model


def check(database: Database, workers: Workers) -> Verdict:
    """Return the problems found in a store. Damage that stops the check is listed as the last."""
    problems: list[str] = []
    try:
        with database.snapshot() as snapshot:
            if is_misbuilt(snapshot):
                return Verdict(False, [f"the file has malformed pages: {MISBUILT}"], True)
            problems += islice(file_problems(snapshot), _MAX_PROBLEMS)
            tokens = sum(model.tokens for model in snapshot.models.values())
            meter = ProgressMeter(workers.progress, "checking", tokens, "tokens")
            for model in snapshot.models.values():
                found = islice(_model_problems(snapshot, model, workers, meter), _MAX_PROBLEMS)
                problems += (f"model {model.name!r}: {problem}" for problem in found)
            problems += islice(_document_problems(snapshot), _MAX_PROBLEMS)
            for name, weights in snapshot.mixtures.items():
                if missing := weights.keys() - snapshot.models.keys():
                    problems.append(f"the mixture {name!r} lacks its model {min(missing)!r}")
    except StoreError as error:
        # Damage that was already found explains any failure that follows.
        if not (problems or isinstance(error, DamageError)):
            raise
        problems.append(str(error))
    return Verdict(not problems, problems)


def _model_problems(
    snapshot: Snapshot, model: ModelRow, workers: Workers, meter: ProgressMeter
) -> Iterator[str]:
    """Yield a message for each fault in one model's parameters, kept text, counts or totals."""
    if model.imported_order:
        yield from import_problems(snapshot, model)
        return
    try:
        snapshot.saved_parameters(model)
    except DamageError as error:
        yield str(error)
    altered = []

    def chunks() -> Iterator[ModelChunk]:
        for text, *recorded in texts_of(snapshot.connection, model.id):
            digest = TextDigest()
            for chunk in unpacked(snapshot.connection, [text]):
                digest.add(chunk, chunk.text())
                yield model.id, chunk
            if recorded != [digest.sha256, digest.sentences, digest.words]:
                altered.append(f"the kept text with sha256 {recorded[0]} doesn't match its record")

    with closing(Delta(snapshot.settings.order, workers.resources)) as delta:
        count_into(delta, 1, chunks(), TokenIds(snapshot, workers.resources), workers, meter)
        yield from altered
        yield from count_problems(snapshot, model, delta)


def _document_problems(snapshot: Snapshot) -> Iterator[str]:
    """Yield a message for each source whose documents or wording are not as they were written."""
    for source in entries(snapshot):
        try:
            check_documents(StoredContents(snapshot, source))
        except DamageError as error:
            yield f"{source.name}: {error}"


def check_documents(contents: StoredContents) -> None:
    """Raise DamageError unless a source's documents and wording are as they were written."""
    source = contents.source
    field_kinds(source.field_kinds)
    checked_object(source.options, "its options")
    wording_hash(contents)  # which unpacks it all
    if source.checksum not in (None, checksum_of(contents.rows())):
        raise DamageError("its documents don't match their checksum")


def check_tokens(contents: StoredContents) -> None:
    """Raise DamageError unless a source's tokens match their recorded size and hash."""
    source, digest = contents.source, TextDigest(map(Chunk.unpack, contents.chunks))
    if source.with_text(digest) != source:
        raise DamageError(f"the kept text of {source.name} doesn't match its record")
