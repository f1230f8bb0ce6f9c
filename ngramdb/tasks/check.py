"""Verifying a store by counting its kept text again."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from ngramdb.counting.delta import Delta
from ngramdb.errors import DamageError
from ngramdb.results import Verdict
from ngramdb.storage.audit import count_problems, file_problems
from ngramdb.storage.database import Database
from ngramdb.storage.ledger import texts_of
from ngramdb.storage.lookup import ModelRow
from ngramdb.storage.snapshot import Snapshot
from ngramdb.storage.vocabulary import Vocabulary
from ngramdb.tasks.progress import Meter
from ngramdb.tasks.recount import gather, unpacked
from ngramdb.tasks.workers import Workers
from ngramdb.text.chunks import Census, Chunk

_MAX_PROBLEMS = 20  # for the file, and for each model


def check(database: Database, workers: Workers) -> Verdict:
    problems: list[str] = []
    try:
        with database.snapshot() as snapshot:
            problems += islice(file_problems(snapshot), _MAX_PROBLEMS)
            tokens = sum(model.tokens for model in snapshot.models.values())
            meter = Meter(workers.progress, "checking", tokens, "tokens")
            for model in snapshot.models.values():
                found = islice(_model_problems(snapshot, model, workers, meter), _MAX_PROBLEMS)
                problems += (f"model {model.name!r}: {problem}" for problem in found)
    except DamageError as error:
        problems.append(str(error))
    return Verdict(not problems, problems)


def _model_problems(
    snapshot: Snapshot, model: ModelRow, workers: Workers, meter: Meter
) -> Iterator[str]:
    altered = []

    def chunks() -> Iterator[Chunk]:
        for text, *recorded in texts_of(snapshot.connection, model.id):
            census = Census()
            for chunk in unpacked(snapshot.connection, [text]):
                census.add(chunk)
                yield chunk
            if recorded != [census.sha256, census.sentences, census.words]:
                altered.append(f"the kept text with sha256 {recorded[0]} doesn't match its record")

    with closing(Delta(snapshot.settings.order, workers.resources)) as delta:
        gather(delta, 1, chunks(), Vocabulary(snapshot.connection, writable=False), workers, meter)
        yield from altered
        yield from count_problems(snapshot, model, delta)
