"""Looking at a store: its models, its counts, and how it reads text."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb.errors import require
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.stored import counted_parts, require_counts
from ngramdb.messages import option, warn
from ngramdb.results import ModelInfo, NgramCount, StoreInfo
from ngramdb.settings import SMOOTHING_FOR_CUT_LISTS
from ngramdb.smoothing.counts import CountsOfCounts
from ngramdb.smoothing.discounting import KneserNey
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.browse import commonest
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.kept_text import texts_of, unpacked
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.symbols import START_ID, UNKNOWN_ID
from ngramdb.tokens.tokenizer import Text


def info(snapshot: Snapshot, chosen: Iterable[ModelRow]) -> StoreInfo:
    """The settings, and some of the models."""
    settings = snapshot.settings
    models = [_model_info(snapshot, model) for model in chosen]
    return StoreInfo(
        snapshot.path,
        snapshot.format_version,
        settings.order,
        settings.tokenizer,
        settings.lowercase,
        settings.fixed_vocab,
        models,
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
        advised_smoothing=SMOOTHING_FOR_CUT_LISTS
        if _is_cut_off(snapshot, model, tallies)
        else None,
    )


def _is_cut_off(snapshot: Snapshot, model: ModelRow, tallies: CountsOfCounts) -> bool:
    """Whether it has no longest n-gram with a count of 1, and comes from a list of counts."""
    if not any(map(any, tallies.raw)) or [tally for tally in tallies.raw if any(tally)][-1][1]:
        return False
    texts = (
        unpacked(snapshot.connection, [text])
        for text, *_ in texts_of(snapshot.connection, model.id)
    )
    return any(chunk.counts is not None for chunks in texts for chunk in islice(chunks, 1))


def count(snapshot: Snapshot, spec: ModelSpec, ngram: Text) -> int:
    model, ids = _one_model(snapshot, spec), _ids(snapshot, ngram)
    order = snapshot.settings.order
    require(
        1 <= len(ids) <= order,
        f"give 1 to {order} tokens, the store's order, not {len(ids)}; search counts a phrase of "
        "any length, or a pattern",
    )
    if ids == [START_ID]:
        return model.sentences
    found = int(snapshot.ngram_levels(model.id, tuple(ids), raw_from=1)[-1].count)
    if not found and isinstance(ngram, str) and any(run.endswith("*") for run in ngram.split()):
        warn(
            f"count reads * as a character; for a pattern, use search with {option('count', True)}"
        )
    return found


def top(snapshot: Snapshot, spec: ModelSpec, k: int, after: Text, before: Text) -> list[NgramCount]:
    model = _one_model(snapshot, spec)
    first, last = _ids(snapshot, after), _ids(snapshot, before)
    given = len(first) + len(last)
    order = spec.order or (given + 1 if given else snapshot.settings.order)
    require(
        given < order <= snapshot.settings.order,
        f"{option('after')} and {option('before')} hold {given} token(s), which leaves no room in "
        f"n-grams of order {min(order, snapshot.settings.order)}",
    )
    pattern = [*first, *[None] * (order - given), *last]
    return commonest(snapshot, model.id, pattern, whole_number(k, "k"))


def _one_model(snapshot: Snapshot, spec: ModelSpec) -> ModelRow:
    models = spec.models(snapshot)
    require(
        len(models) == 1,
        f"a mixture has no counts of its own; choose one model with {option('model')}",
    )
    require_counts(models[0][0])
    return models[0][0]


def tokenize(snapshot: Snapshot, text: Text) -> list[str]:
    """As the text would be counted, but without the last `</s>`."""
    tokenizer = snapshot.tokenizer
    chunk, _ = tokenizer.encode(tokenizer.line(text) + "\n")
    return snapshot.restricted([chunk.tokens[index] for index in chunk.indices[:-1].tolist()])


def _ids(snapshot: Snapshot, text: Text) -> list[int]:
    ids: list[int] = snapshot.ids(snapshot.restricted(snapshot.tokenizer.tokens(text))).tolist()
    return ids


def warn_if_junk_scores_well(model: LanguageModel) -> None:
    """A filter passes unknown words if the model has counted many of them."""
    unknown = np.array([UNKNOWN_ID])
    if count := sum(
        part.lookup.unigrams([part.row.id], unknown)[0] for part in counted_parts(model)
    ):
        warn(
            f"<unk> has a count of {count} in this model, so text made of unknown words scores "
            "well; filter on the number of OOVs too"
        )
