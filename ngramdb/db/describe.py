"""Describing a store and its models, and hashing what an answer depends on.

Unlike the revision, the hashes outlast changes to other models, and tell one store from another.
"""

import hashlib
from collections.abc import Iterable

from ngramdb.db.imported import ImportedTables
from ngramdb.db.lookup import ModelRow
from ngramdb.db.selection import Selected
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import kept_chunks, texts_of
from ngramdb.lm.smoothing.formulas import KneserNey
from ngramdb.results import ModelInfo, StoreInfo
from ngramdb.settings import SMOOTHING_FOR_CUT_LISTS
from ngramdb.text.chunks import are_count_list

_FEW_SEEN_ONCE = 0.1  # in whole counts of words, most of the longest n-grams are seen once


def store_info(snapshot: Snapshot, chosen: Iterable[ModelRow]) -> StoreInfo:
    """Return a store's settings, and a description of each chosen model."""
    settings = snapshot.settings
    models = [_model_info(snapshot, model) for model in chosen]
    return StoreInfo(
        snapshot.path,
        snapshot.file_format,
        settings.order,
        settings.tokenizer,
        settings.lowercase,
        settings.fixed_vocab,
        models,
        not settings.keeps_wording,
        {
            name: dict(weights)
            for name, weights in snapshot.mixtures.items()
            if weights.keys() <= {model.name for model in models}
        },
    )


def _model_info(snapshot: Snapshot, model: ModelRow) -> ModelInfo:
    if model.imported_order:
        ngrams, _ = ImportedTables(snapshot, model).recorded()
        return ModelInfo(model.name, 0, 0, 0, model.vocab_size, ngrams, [], [], imported=True)
    tallies = snapshot.counts_of_counts(model.id)
    return ModelInfo(
        model.name,
        model.documents,
        model.sentences,
        model.tokens,
        model.vocab_size,
        tallies.ngrams,
        KneserNey(snapshot.settings.order, model.vocab_size, tallies, {}).estimates,
        snapshot.saved_parameters(model),
        advised_smoothing=advised_smoothing(snapshot, model),
    )


def advised_smoothing(snapshot: Snapshot, model: ModelRow) -> str | None:
    """Return the estimator for a model whose list of counts leaves out rare n-grams, or else None.

    The sign of that is that hardly any of its longest n-grams has a count of 1, and no more of them
    than any text beside the list accounts for.
    """
    longest = [tally for tally in snapshot.counts_of_counts(model.id).raw if any(tally)]
    if not longest or (once := longest[-1][1]) > _FEW_SEEN_ONCE * sum(longest[-1]):
        return None
    has_list = False
    for text, _, sentences, words in texts_of(snapshot.connection, model.id):
        if are_count_list(kept_chunks(snapshot.connection, text)):
            has_list = True
        else:
            once -= sentences + words
    return SMOOTHING_FOR_CUT_LISTS if has_list and once <= 0 else None


def models_version(snapshot: Snapshot, rows: Iterable[ModelRow]) -> str:
    """Return a hash of some models' text and tuning."""
    digest = hashlib.sha256(snapshot.settings.fingerprint().encode())
    for row in rows:
        texts = sorted(sha256 for _, sha256, _, _ in texts_of(snapshot.connection, row.id))
        digest.update(
            repr((row.name, row.documents, texts, snapshot.saved_parameters(row))).encode()
        )
    return digest.hexdigest()


def selection_version(snapshot: Snapshot, selection: Iterable[Selected]) -> str:
    """Return a hash of some documents' text, names and fields."""
    digest = hashlib.sha256(snapshot.settings.fingerprint().encode())
    for source, numbers, _ in selection:
        digest.update(repr((source.name, source.model, source.sha256, source.checksum)).encode())
        digest.update(b"" if numbers is None else numbers.tobytes())
    return digest.hexdigest()
