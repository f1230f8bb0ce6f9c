"""Ranking every estimator at every order, from one pass over the counts."""

from dataclasses import replace

from ngramdb._util.arrays import log10s
from ngramdb.errors import ModelError
from ngramdb.inputs.texts import Texts
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.mixture import parts_of
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.stored import build_model, counted_parts, require_counts
from ngramdb.query.batch import corpus_windows
from ngramdb.query.perplexity import PerplexityTotals
from ngramdb.results import Comparison, ProgressCallback
from ngramdb.smoothing.counts import Level, Numbers
from ngramdb.smoothing.registry import ESTIMATORS
from ngramdb.storage.lookup.snapshot import Snapshot

_BothLevels = tuple[list[Level], list[Level]]  # in raw counts, and in adjusted ones


def compare(
    snapshot: Snapshot, spec: ModelSpec, texts: Texts, progress: ProgressCallback | None
) -> list[Comparison]:
    """Best first, by perplexity without OOVs."""
    for row, _ in spec.models(snapshot):
        require_counts(row)
    # Katz's levels are the raw ones, with its weights besides.
    katz = build_model(snapshot, replace(spec, smoothing="good-turing", parameters=()))
    rivals = {
        build_model(snapshot, _rival(spec, name, order, katz.order)): PerplexityTotals()
        for order in range(1, katz.order + 1)
        for name, kind in ESTIMATORS.items()
        if kind.normalised
    }
    for windows, oov in corpus_windows(katz, texts, progress):
        counts = [
            (part.levels(windows), snapshot.levels(part.row.id, windows, katz.order))
            for part in counted_parts(katz)
        ]
        for rival in list(rivals):
            try:
                rivals[rival] += PerplexityTotals.of(log10s(_probabilities(rival, counts)), oov)
            except ModelError:  # it has no parameters until it is tuned
                del rivals[rival]
    results = []
    for rival, totals in rivals.items():
        total = totals.result()
        figures = total.perplexity, total.perplexity_without_oovs
        given = spec.parameters and rival.smoothing == spec.smoothing
        tuned = not given and all(part.estimator.parameters for part in counted_parts(rival))
        results.append(Comparison(rival.smoothing, rival.order, *figures, tuned))
    return sorted(results, key=lambda row: (row.perplexity_without_oovs, row.order, row.smoothing))


def _rival(spec: ModelSpec, name: str, order: int, highest: int) -> ModelSpec:
    """Given parameters hold for their own estimator, and lambdas for their own order."""
    applies = name == spec.smoothing and (order == highest or "delta" in dict(spec.parameters))
    return replace(spec, smoothing=name, order=order, parameters=spec.parameters if applies else ())


def _probabilities(rival: LanguageModel, counts: list[_BothLevels]) -> Numbers:
    mixed = 0.0
    for (part, weight), (raw, adjusted) in zip(parts_of(rival), counts, strict=True):
        assert isinstance(part, CountedModel)
        cut = part.estimator.raw_from - 1
        levels = adjusted[:cut] + raw[cut : part.order]
        mixed += weight * part.estimator.probability(levels, part.uniform)
    return mixed
