"""Describing a store: its settings, and each model's size and parameters."""

from collections.abc import Iterable
from itertools import islice

from ngramdb.results import ModelInfo, StoreInfo
from ngramdb.settings import SMOOTHING_FOR_CUT_LISTS
from ngramdb.smoothing.counts import CountsOfCounts
from ngramdb.smoothing.discounting import KneserNey
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.kept_text import texts_of, unpacked
from ngramdb.storage.lookup.snapshot import Snapshot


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
    advised = SMOOTHING_FOR_CUT_LISTS if _is_cut_off(snapshot, model, tallies) else None
    return ModelInfo(
        model.name,
        model.documents,
        model.sentences,
        model.tokens,
        model.vocab_size,
        tallies.ngrams,
        KneserNey(snapshot.settings.order, model.vocab_size, tallies, {}).estimates,
        snapshot.saved_parameters(model),
        advised_smoothing=advised,
    )


def _is_cut_off(snapshot: Snapshot, model: ModelRow, tallies: CountsOfCounts) -> bool:
    """Return whether a model comes from a list of counts that leaves out rare n-grams.

    The sign of that is that none of its longest n-grams has a count of 1.
    """
    if not any(map(any, tallies.raw)) or [tally for tally in tallies.raw if any(tally)][-1][1]:
        return False
    texts = (
        unpacked(snapshot.connection, [text])
        for text, *_ in texts_of(snapshot.connection, model.id)
    )
    return any(chunk.counts is not None for chunks in texts for chunk in islice(chunks, 1))
