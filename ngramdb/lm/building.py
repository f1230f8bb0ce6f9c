"""Building the language model that a `ModelSpec` asks for, from one snapshot of a store."""

import math
from collections.abc import Callable
from typing import Any

from ngramdb._util.arrays import Array
from ngramdb._util.spool import Workspace
from ngramdb.db.counts import StoredCounts
from ngramdb.db.imported import ImportedTables
from ngramdb.db.lookup import Lookup, ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.stored_vocabulary import CopiedVocabulary, StoredVocabulary
from ngramdb.errors import ModelError, option, require
from ngramdb.lm.count_trie import CountTrie, TextScorer
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.mixture import Mixture
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.smoothing import estimator_named
from ngramdb.lm.smoothing.cache import ADAPTED, CacheParameters
from ngramdb.lm.spec import ModelSpec
from ngramdb.modelfiles.hashed_tables import EXACT_FLOATS, hashed_tables
from ngramdb.text.vocabulary import Vocabulary

COPY_BATCH_CHARS = 300_000  # the arrays for this much text stay in the processor's cache


def language_model(snapshot: Snapshot, spec: ModelSpec) -> LanguageModel:
    """Return the model or mixture of a spec. It is kept, with its caches, until the next commit."""
    return snapshot.cached(spec, lambda: Builder(snapshot).model(spec))


class Builder:
    """Builds models that read a snapshot or, given a workspace, copies that need none.

    Imported models are copied only if the workspace has unlimited room.
    """

    def __init__(self, snapshot: Snapshot, workspace: Workspace | None = None) -> None:
        self.snapshot, self._workspace = snapshot, workspace
        self._tries: dict[tuple[ModelRow, int, int], CountTrie] = {}

    def model(self, spec: ModelSpec) -> LanguageModel:
        """Return a spec's model, or its mixture over the union of its models' vocabularies."""
        snapshot, rows = self.snapshot, [row for row, _ in spec.models(self.snapshot)]
        vocabulary = self.vocabulary(rows)
        if len(rows) > 1:
            model: LanguageModel = self._mixture(spec, vocabulary)
        else:
            model = self._part(rows[0], vocabulary, spec)
        if isinstance(model, CountedModel) and isinstance(model.lookup, CountTrie):
            model.text_scorer = TextScorer.of(model.lookup, model.estimator)
        if spec.against is not None:
            require(
                spec.models(snapshot) != spec.rival.models(snapshot),
                f"{option('against')} names the model that is scoring; give another",
            )
            union = self.vocabulary(spec.all_rows(snapshot))
            model.contrast = self._mixture(spec, union), self._mixture(spec.rival, union)
        if self._workspace and not self._workspace.has_spilled:
            model.batch_chars = COPY_BATCH_CHARS
        return model

    def counted_models(self, spec: ModelSpec) -> list[CountedModel]:
        """Return each of a spec's models over their joint vocabulary. None may be imported."""
        vocabulary = self.vocabulary(rows := spec.counted_rows(self.snapshot))
        return [self.counted(row, vocabulary, spec) for row in rows]

    def vocabulary(self, rows: list[ModelRow]) -> Vocabulary:
        """Return the union of some models' vocabularies."""
        stored = StoredVocabulary(self.snapshot, rows)
        return CopiedVocabulary(stored) if self._workspace else stored

    def counted(
        self,
        row: ModelRow,
        vocabulary: Vocabulary,
        spec: ModelSpec,
        base: Callable[[Array], Array] | None = None,
    ) -> CountedModel:
        """Return a counted model with the parameters given, or else tuned, or else the defaults."""
        if not row.tokens:
            raise ModelError(f"the model {row.name!r} is empty; ingest some text into it")
        snapshot = self.snapshot
        kind = estimator_named(spec.smoothing_of(snapshot, [row]))
        order, parameters = spec.order_of(snapshot, [row]), dict(spec.parameters)
        if kind.tunable and parameters.keys() <= {"uniform_weight"}:  # it leaves the lambdas open
            parameters = _saved(snapshot, row, kind.name, order) | parameters
        size = spec.vocab_size or len(vocabulary)
        estimator = kind(order, size, snapshot.counts_of_counts(row.id), parameters)
        lookup = self.lookup(row, order, estimator.raw_from)
        unigrams = self.lookup(row, 1, 1) if estimator.is_adjusted(1) else lookup
        return CountedModel(snapshot.settings, row, vocabulary, estimator, lookup, unigrams, base)

    def _mixture(self, spec: ModelSpec, vocabulary: Vocabulary) -> Mixture:
        rows, weights = zip(*spec.models(self.snapshot), strict=True)
        return Mixture([self._part(row, vocabulary, spec) for row in rows], weights, vocabulary)

    def _part(self, row: ModelRow, vocabulary: Vocabulary, spec: ModelSpec) -> LanguageModel:
        snapshot = self.snapshot
        if row.imported_order:
            imported = ImportedTables(snapshot, row, spec.order_of(snapshot, [row]))
            is_copied = self._workspace and self._workspace.room == math.inf
            tables = hashed_tables(imported, EXACT_FLOATS) if is_copied else imported
            model: LanguageModel = FinishedModel(row.name, tables, snapshot.tokenizer)
        else:
            model = self.counted(row, vocabulary, spec)
        if not self._workspace:
            model.lasting = snapshot.lasting(row)
        return model

    def lookup(self, row: ModelRow, order: int, raw_from: int) -> Lookup:
        """Return a model's counts up to an order, which are adjusted below `raw_from`."""
        stored, key = StoredCounts(self.snapshot, row.id, raw_from), (row, order, raw_from)
        if self._workspace and key not in self._tries:
            self._tries[key] = CountTrie(stored, order, self._workspace)
        return self._tries.get(key, stored)


def adapting_key(snapshot: Snapshot, spec: ModelSpec) -> tuple[ModelRow, str, int]:
    """Return the model, name and order under which a spec's parameters for adapting are saved.

    A mixture's are kept with the first of its models, under a name that lists the others.
    """
    first, *others = sorted((row for row, _ in spec.models(snapshot)), key=lambda row: row.name)
    smoothing = spec.smoothing_of(snapshot, [first, *others])
    name = " with ".join([smoothing + ADAPTED, *(row.name for row in others)])
    return first, name, spec.order_of(snapshot, [first, *others])


def adapting_parameters(snapshot: Snapshot, spec: ModelSpec) -> CacheParameters:
    """Return the parameters for adapting that were tuned for a spec, or else the defaults."""
    return snapshot.cached(
        (CacheParameters, spec),
        lambda: CacheParameters(**_saved(snapshot, *adapting_key(snapshot, spec))),
    )


def _saved(snapshot: Snapshot, row: ModelRow, name: str, order: int) -> dict[str, Any]:
    """Return the parameters that tuning saved under a name and order, which may be none."""
    saved = snapshot.saved_parameters(row)
    return {(each.smoothing, each.order): each.parameters for each in saved}.get((name, order), {})
