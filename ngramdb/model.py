"""The public face of a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain, tee
from os import PathLike
from typing import Any, TypeVar, cast

from ngramdb.concurrency import overlapped
from ngramdb.results import (
    Comparison,
    Explanation,
    NgramCount,
    Perplexity,
    Prediction,
    ProgressCallback,
    Sample,
    Score,
    TokenScore,
    Tuning,
)
from ngramdb.settings import DEFAULT_MEMORY, Resources, StrPath
from ngramdb.storage.database import Database
from ngramdb.storage.lookup import Lookup
from ngramdb.storage.maintenance import require_other_file
from ngramdb.storage.preload import Preloaded
from ngramdb.tasks import chart, describe, evaluate, tune
from ngramdb.tasks.choice import Choice, finite_number, whole_number
from ngramdb.tasks.export import export
from ngramdb.tasks.generate import Generator, Sampling
from ngramdb.tasks.novelty import KnownSentences
from ngramdb.tasks.predict import Predictor
from ngramdb.tasks.scorer import Scorer
from ngramdb.text.corpus import Texts, as_many, each_text, growing_batches
from ngramdb.text.records import Record
from ngramdb.text.tokenizers import Text

Item = TypeVar("Item", bound=Text | Record)


class Model:
    """Counts seen through an estimator. Get one from `Store.model`.

    Each call, and each batch of a lazy one, reads the store's latest commit, unless the model was
    preloaded.
    """

    def __init__(self, database: Database, choice: Choice, preload: bool) -> None:
        self._database, self._choice, self._preloaded = database, choice, preload
        self._lookup: Callable[[], AbstractContextManager[Lookup]] = database.snapshot
        with database.snapshot() as snapshot:
            if preload:
                scorer = Scorer(snapshot, choice)
                models = [component.model for component in scorer.components]
                raw_from = scorer.components[0].estimator.raw_from
                preloaded = Preloaded(snapshot, models, scorer.order, raw_from)
                self._lookup = lambda: preloaded
            elif snapshot.models:  # a store without any may get this one later
                choice.resolve(snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._database, self._choice, self._preloaded)

    def __repr__(self) -> str:
        choice = self._choice
        names = "+".join(name for name, _ in choice.weights) or "the default model"
        order = f"order {choice.order}" if choice.order else "the store's order"
        preloaded = ", preloaded" * self._preloaded
        return f"<Model: {names} of {self._database.path}, {choice.smoothing}, {order}{preloaded}>"

    @property
    def order(self) -> int:
        with self._lookup() as lookup:
            return self._choice.order or lookup.settings.order

    @property
    def smoothing(self) -> str:
        return self._choice.smoothing

    @property
    def vocab_size(self) -> int:
        with self._lookup() as lookup:
            return Scorer.of(lookup, self._choice).vocab_size

    def vocabulary(self) -> list[str]:
        """Every token that can be predicted, `</s>` and `<unk>` included, in text order."""
        with self._lookup() as lookup:
            return lookup.texts(lookup.vocabulary(Scorer.of(lookup, self._choice).model_ids))

    def count(self, ngram: Text) -> int:
        """How often an n-gram occurs."""
        with self._database.snapshot() as snapshot:
            return describe.count(snapshot, self._choice, ngram)

    def top(
        self, k: int = 10, *, order: int | None = None, after: Text = "", before: Text = ""
    ) -> list[NgramCount]:
        """The commonest n-grams, or those that start with `after` and end with `before`."""
        with self._database.snapshot() as snapshot:
            choice = (
                replace(self._choice, order=whole_number(order, "order")) if order else self._choice
            )
            return describe.top(snapshot, choice, k, after, before)

    def prob(self, word: str, context: Text = "") -> float:
        """p(word | context). The context is exactly the tokens given: write `<s>` for a start."""
        with self._lookup() as lookup:
            return describe.prob(Scorer.of(lookup, self._choice), word, context)

    def explain(self, word: str, context: Text = "") -> Explanation:
        """A probability with each order's counts, weight and share."""
        with self._lookup() as lookup:
            return describe.explain(Scorer.of(lookup, self._choice), word, context)

    def trace(self, tokens: Sequence[str], context: Sequence[str] = ()) -> list[TokenScore]:
        """Each token's score after the context and the tokens before it, with no marker added."""
        with self._lookup() as lookup:
            return describe.trace(Scorer.of(lookup, self._choice), tokens, context)

    def score(
        self, text: Text, *, bos: bool = True, eos: bool = True, per_token: bool = False
    ) -> Score:
        """The log10 probability and perplexity of one text."""
        return next(self.score_many([text], bos=bos, eos=eos, per_token=per_token))

    def score_many(
        self, texts: Texts, *, bos: bool = True, eos: bool = True, per_token: bool = False
    ) -> Iterator[Score]:
        """A score for each text, in order. Lazy, and far faster than a loop over `score`."""

        def scores(batch: list[Text]) -> list[Score]:
            with self._lookup() as lookup:
                scorer = Scorer.of(lookup, self._choice)
                return evaluate.score_batch(scorer, batch, bos, eos, per_token)

        return chain.from_iterable(overlapped(scores, growing_batches(each_text(texts), per_token)))

    def filter(
        self,
        texts: Iterable[Item] | PathLike[str],
        max_perplexity: float,
        *,
        bos: bool = True,
        eos: bool = True,
    ) -> Iterator[Item]:
        """The texts or records, unchanged, whose perplexity is at most this. Lazy."""
        limit = finite_number(max_perplexity, "max_perplexity")
        with self._lookup() as lookup:
            scorer = Scorer.of(lookup, self._choice)
            evaluate.require_perplexity(scorer)
            evaluate.warn_if_junk_scores_well(scorer)
        items, copies = tee(cast(Iterable[Item], as_many(texts)))
        pairs = zip(self.score_many(copies, bos=bos, eos=eos), items, strict=True)
        return (item for score, item in pairs if score.perplexity and score.perplexity <= limit)

    def perplexity(self, texts: Texts, *, progress: ProgressCallback | None = None) -> Perplexity:
        """Totals over a corpus of any size."""
        with self._lookup() as lookup:
            return evaluate.perplexity(Scorer.of(lookup, self._choice), texts, progress)

    def tune(self, texts: Texts, *, progress: ProgressCallback | None = None) -> Tuning:
        """Fit and save the estimator's parameters on held-out text, or find mixture weights."""
        return tune.tune(self._database, self._choice, texts, progress)

    def reset_tuning(self) -> None:
        """Drop the parameters saved for this model, estimator and order."""
        tune.reset(self._database, self._choice)

    def compare(
        self, texts: Texts, *, plot: StrPath | None = None, progress: ProgressCallback | None = None
    ) -> list[Comparison]:
        """Every estimator at every order up to this model's, best first."""
        if plot is not None:
            chart.require_chart(plot)
        comparisons = tune.compare(self._database, self._choice, texts, progress)
        if plot is not None:
            chart.plot(comparisons, plot)
        return comparisons

    def predict(self, context: Text = "", k: int = 10, *, prefix: str = "") -> list[Prediction]:
        """The exact k likeliest next tokens that start with `prefix`. No context means `<s>`."""
        with self._lookup() as lookup:
            predictor = Scorer.of(lookup, self._choice).helper(Predictor)
            return predictor.predict(context, whole_number(k, "k"), prefix)

    def generate(
        self,
        n: int = 1,
        *,
        prompt: Text = "",
        seed: int | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_tokens: int = 1,
        max_tokens: int = 100,
        novel: bool = False,
    ) -> list[Sample]:
        """Sample sentences. With `novel`, none of them is a training sentence."""
        sampling = Sampling(temperature, top_k, top_p, min_tokens, max_tokens)
        with self._database.snapshot() if novel else self._lookup() as lookup:
            scorer = Scorer.of(lookup, self._choice)
            is_known = scorer.helper(KnownSentences) if novel else lambda _: False
            return scorer.helper(Generator).generate(n, prompt, seed, sampling, is_known)

    def export(
        self,
        out: StrPath,
        format: str | None = None,
        *,
        min_count: int | Iterable[int] = (),
        memory: int | str = DEFAULT_MEMORY,
        spill_dir: StrPath | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        """Write an ARPA, count or vocabulary file, compressed if its extension says so."""
        require_other_file(self._database, out)
        thresholds = list(min_count) if isinstance(min_count, Iterable) else [min_count]
        resources = Resources.of(memory, 2, spill_dir)
        with self._database.snapshot() as snapshot:
            export(snapshot, self._choice, out, format, thresholds, resources, progress)
