"""Copying a store's model into memory."""

from ngramdb.finished.finishing import finish_in_memory
from ngramdb.finished.hashed.building import hashed_tables
from ngramdb.finished.tables import BackoffTables
from ngramdb.finished.trie import TrieListing
from ngramdb.lm.building import build_model, counted_models, language_model
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.smoothing.registry import estimator_named
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.preloaded import Preloaded
from ngramdb.storage.lookup.snapshot import Snapshot

_EXACT_FLOATS = "<f8"  # so that a preloaded model gives the same answers as a live one


def preload(snapshot: Snapshot, spec: ModelSpec) -> LanguageModel:
    """Return a copy of a spec's model or mixture that needs nothing more from the store.

    The counts are copied, since most estimators and `explain` need them. A single model that backs
    off is also finished into hash tables, which score running text several times as fast.
    """

    def hashed(row: ModelRow, order: int) -> BackoffTables:
        return hashed_tables(ImportedTables(snapshot, row, order), _EXACT_FLOATS)

    language_model(snapshot, spec)  # so that an empty model is refused before any copying
    rows = [row for row, _ in spec.models(snapshot)]
    kind = estimator_named(spec.smoothing)
    order = min(spec.order_of(snapshot, rows), snapshot.settings.order)
    counts = Preloaded(snapshot, rows, order, raw_from=order if kind.adjusted else 1)
    if spec.is_mixture or rows[0].imported_order or not kind.backs_off or kind.weighs_contexts:
        return build_model(counts, spec, hashed)
    (model,) = counted_models(counts, spec)
    trie = finish_in_memory(model.counts(), model.vocabulary)
    tables = hashed_tables(TrieListing(trie), _EXACT_FLOATS, complete=True)
    model.hashed_copy = FinishedModel(model.row.name, tables, model.tokenizer)
    return model
