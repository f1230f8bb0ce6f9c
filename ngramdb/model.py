"""The public face of a model."""

import math
import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, tee
from numbers import Real
from typing import TypeVar, cast

from ngramdb._util.arguments import finite_number, whole_number
from ngramdb._util.outfiles import not_an_input, output_file
from ngramdb._util.threads import overlapped
from ngramdb.errors import require
from ngramdb.finished.exporter import export
from ngramdb.finished.formats.detect import model_format
from ngramdb.finished.options import Pruning, export_format
from ngramdb.inputs.records import Record
from ngramdb.inputs.texts import DETAILED_BATCH_CHARS, Texts, as_many, growing_batches, paths_of
from ngramdb.lm.adapted import AdaptedHandle
from ngramdb.lm.file_handle import FileHandle
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.store_handle import stored
from ngramdb.lm.stored import language_model
from ngramdb.messages import option
from ngramdb.pipeline.band import Band
from ngramdb.pipeline.writing import write_scores
from ngramdb.query import describe, probability
from ngramdb.query.documents import Documents
from ngramdb.query.explain import explain, vocab_size
from ngramdb.query.generate import Sampling, generate
from ngramdb.query.novelty import known_sentences
from ngramdb.query.perplexity import adapted_perplexity, batch_chars, perplexity, require_perplexity
from ngramdb.query.predict import predict
from ngramdb.query.rescore import rescore
from ngramdb.query.score import score_batch
from ngramdb.results import (
    Comparison,
    Correction,
    Explanation,
    Hypothesis,
    NgramCount,
    Perplexity,
    Prediction,
    ProgressCallback,
    Sample,
    Score,
    StoreInfo,
    TokenScore,
    Tuning,
    Written,
)
from ngramdb.settings import DEFAULT_MEMORY, Resources, StrPath, threads
from ngramdb.storage.guard import store_guard
from ngramdb.tokens.symbols import START, STOP
from ngramdb.tokens.tokenizer import Text
from ngramdb.tuning import chart, tune
from ngramdb.tuning.compare import compare

Filtered = TypeVar("Filtered", bound=Text | Record)


class Model:
    """A language model. Get one from `Store.model`, or from `load` for a model file.

    Each call, and each batch of a lazy one, reads the store's latest commit, unless the model was
    preloaded. A text is a string, which is tokenised, or a list of tokens. Any method raises
    `ModelError` if the model is missing or empty, `InputError` if it is given something that is
    not text, and `StoreError` if the file can't be read. What needs counts raises `ModelError` for
    an imported model or a model file.
    """

    def __init__(self, handle: ModelHandle, adapt: bool = False) -> None:
        self._handle, self._adapts = handle, adapt
        self._document_handle = AdaptedHandle(handle) if adapt else handle

    def __repr__(self) -> str:
        return f"<Model: {self._handle}{', adapting' if self._adapts else ''}>"

    @property
    def order(self) -> int:
        """The length of the longest n-gram that it uses."""
        return self._handle.order()

    @property
    def smoothing(self) -> str:
        """The estimator's name."""
        return self._handle.smoothing()

    @property
    def adapts(self) -> bool:
        """Whether it learns from the document that it is reading."""
        return self._adapts

    @property
    def vocab_size(self) -> int:
        """V: the number of tokens that can be predicted."""
        with self._handle.current() as model:
            return vocab_size(model)

    def adapting(self) -> "Model":
        """Get the same model as `adapt=True` gives it, without loading anything again.

        Returns:
            A model that learns from the document that it is reading.
        """
        return Model(self._handle, adapt=True)

    def vocabulary(self) -> list[str]:
        """List the tokens that can be predicted.

        Returns:
            All of them, `</s>` and `<unk>` included, in text order.
        """
        with self._handle.current() as model:
            return model.vocabulary.decode(model.vocabulary.ids)

    def info(self) -> StoreInfo:
        """Describe the model.

        Returns:
            What `Store.info` gives for it. A model file is shown as a store of format 0.
        """
        if isinstance(self._handle, FileHandle):
            return self._handle.info()
        handle = stored(self._handle)
        with handle.database.snapshot() as snapshot:
            return describe.info(snapshot, [row for row, _ in handle.spec.models(snapshot)])

    def count(self, ngram: Text) -> int:
        """Look up a count.

        Args:
            ngram: From one token to as many as the store's order.

        Returns:
            How often it occurs.

        Raises:
            ParameterError: It has no tokens or too many, or the model is a mixture.
        """
        handle = stored(self._handle)
        with handle.database.snapshot() as snapshot:
            return describe.count(snapshot, handle.spec, ngram)

    def top(
        self, k: int = 10, *, order: int | None = None, after: Text = "", before: Text = ""
    ) -> list[NgramCount]:
        """List the commonest n-grams.

        Args:
            k: How many.
            order: Their length. By default the model's order, or one more than the tokens given.
            after: The tokens that they must start with.
            before: The tokens that they must end with.

        Returns:
            The n-grams and their counts, with ties in text order.

        Raises:
            ParameterError: The tokens given leave no room, or the model is a mixture.
        """
        handle = stored(self._handle)
        spec = replace(handle.spec, order=whole_number(order, "order")) if order else handle.spec
        with handle.database.snapshot() as snapshot:
            return describe.top(snapshot, spec, k, after, before)

    def prob(self, word: str, context: Text = "") -> float:
        """Work out one probability.

        Args:
            word: The token to predict.
            context: Exactly the tokens before it. Write `<s>` for a sentence's start.

        Returns:
            p(word | context).

        Raises:
            ParameterError: `word` is not one token.
        """
        with self._document_handle.current() as model:
            return probability.prob(model, word, context)

    def explain(self, word: str, context: Text = "") -> Explanation:
        """Show how a probability comes about.

        Args:
            word, context: As for `prob`.

        Returns:
            The probability, with each order's counts, weight and share.

        Raises:
            ParameterError: `word` is not one token, or is `<s>`, or the model adapts.
        """
        require(not self._adapts, f"only a model without {option('adapt', True)} can be explained")
        with self._handle.current() as model:
            return explain(model, word, context)

    def trace(self, tokens: Sequence[str], context: Sequence[str] = ()) -> list[TokenScore]:
        """Score tokens one after another, with no marker added and no adapting.

        Args:
            tokens: The tokens to score. Any string will do: an empty one is an OOV.
            context: The tokens before the first.

        Returns:
            A score for each token.

        Raises:
            ModelError: The model is empty.
        """
        with self._handle.current() as model:
            return probability.trace(model, tokens, context)

    def score(
        self, text: Text, *, bos: bool = True, eos: bool = True, per_token: bool = False
    ) -> Score:
        """Score one text.

        Args:
            text: One sentence, or several on separate lines.
            bos: Start each sentence with `<s>`.
            eos: Score `</s>` after each sentence.
            per_token: Give each token's score too.

        Returns:
            The log10 probability and the perplexity, which are None for a blank text.

        Raises:
            InputError: The text is past a limit.
        """
        return self._scores(next(growing_batches([text], 1)), bos, eos, per_token, Documents())[0]

    def score_many(
        self,
        texts: Texts,
        *,
        bos: bool = True,
        eos: bool = True,
        per_token: bool = False,
        jobs: int | None = None,
    ) -> Iterator[Score]:
        """Score many texts, far faster than a loop over `score`.

        Args:
            texts: Texts or records, or a `Path` or `Corpus` of lines and table rows.
            bos, eos, per_token: As for `score`.
            jobs: How many threads score. By default the cores, up to 4.

        Returns:
            A lazy iterator with a score for each text, in order.

        Raises:
            InputError: A file can't be read.
        """
        many, jobs, documents = as_many(texts), self._threads(jobs), Documents()

        def batches() -> Iterator[list[Text]]:
            with self._document_handle.for_running_text() as model:
                size = DETAILED_BATCH_CHARS if per_token else batch_chars(model, jobs)
            yield from (documents.batches if self._adapts else growing_batches)(many, size)

        scores = partial(self._scores, bos=bos, eos=eos, per_token=per_token, documents=documents)
        return chain.from_iterable(overlapped(scores, batches(), jobs))

    def _scores(
        self, texts: list[Text], bos: bool, eos: bool, per_token: bool, documents: Documents
    ) -> list[Score]:
        with (
            self._document_handle.current()
            if per_token
            else self._document_handle.for_running_text() as model
        ):
            return score_batch(model, texts, bos, eos, per_token, documents)

    def _threads(self, jobs: int | None) -> int:
        """A document has to be read in order."""
        return min(threads(jobs), 1) if self._adapts else threads(jobs)

    def filter(
        self,
        texts: Iterable[Filtered] | os.PathLike[str],
        max_perplexity: float | None = None,
        *,
        bos: bool = True,
        eos: bool = True,
        jobs: int | None = None,
        min_perplexity: float | None = None,
    ) -> Iterator[Filtered]:
        """Keep the texts that the model finds likely enough.

        Args:
            texts: As for `score_many`.
            max_perplexity, min_perplexity: The highest and the lowest perplexity that pass.
            bos, eos, jobs: As for `score_many`.

        Returns:
            A lazy iterator of the texts or records that pass, unchanged.

        Raises:
            ModelError: The estimator gives no perplexity.
        """
        band = self._band(min_perplexity, max_perplexity)
        require(band, f"give {option('max_perplexity')} or {option('min_perplexity')}")
        items, copies = tee(cast(Iterable[Filtered], as_many(texts)))
        pairs = zip(self.score_many(copies, bos=bos, eos=eos, jobs=jobs), items, strict=True)
        return (item for score, item in pairs if score.perplexity in band)

    def write_scores(
        self,
        texts: Texts,
        out: StrPath,
        *,
        add_column: str = "perplexity",
        min_perplexity: float | None = None,
        max_perplexity: float | None = None,
        bos: bool = True,
        eos: bool = True,
        jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> Written:
        """Write records to a new table, whole and in order, with their perplexity added.

        Args:
            texts: A `Path` or `Corpus` of tables or text files, or strings.
            out: A `.parquet`, `.jsonl`, `.json`, `.csv` or `.tsv` file.
            add_column: The new column's name.
            min_perplexity, max_perplexity, bos, eos, jobs: As for `filter`.
            progress: Is called with each `Progress`.

        Returns:
            How many records were scored, and how many were written.

        Raises:
            InputError: A file can't be read, or has that column already.
            ParameterError: `out` has another extension, or must not be replaced.
        """
        band = self._band(min_perplexity, max_perplexity)
        documents, guard, jobs = Documents(), self._handle.guard(), self._threads(jobs)

        def scores(records: list[Record]) -> list[Score]:
            if self._adapts:
                documents.expect(records)
            return self._scores([record.text for record in records], bos, eos, False, documents)

        return write_scores(scores, texts, out, guard, add_column, band, jobs, progress)

    def _band(self, least: float | None, most: float | None) -> Band:
        band = Band.of(least, most)
        with self._handle.current() as model:
            require_perplexity(model)
            if band:
                describe.warn_if_junk_scores_well(model)
        return band

    def perplexity(
        self, texts: Texts, *, progress: ProgressCallback | None = None, jobs: int | None = None
    ) -> Perplexity:
        """Score a corpus of any size as a whole.

        Args:
            texts, jobs: As for `score_many`.
            progress: Is called with each `Progress`.

        Returns:
            The perplexity with and without OOVs, and the totals behind it.

        Raises:
            InputError: There is no text, or a file can't be read.
            ModelError: The estimator gives no perplexity.
        """
        if self._adapts:
            with self._document_handle.for_running_text() as model:
                return adapted_perplexity(model, texts, progress)
        with self._handle.pinned() as handle:
            return perplexity(handle.for_running_text, texts, threads(jobs), progress)

    def tune(self, texts: Texts, *, progress: ProgressCallback | None = None) -> Tuning:
        """Fit the estimator's parameters and save them, or find a mixture's best weights.

        A model that adapts fits and saves how it does so instead, which upgrades a store of
        format 1.

        Args:
            texts: Held-out text, as for `score_many`.
            progress: Is called with each `Progress`.

        Returns:
            The parameters, and the held-out perplexity before and after.

        Raises:
            ParameterError: The estimator has nothing to tune.
            InputError: There is no text, or a file can't be read.
        """
        handle = stored(self._handle)
        fit = tune.tune_cache if self._adapts else tune.tune
        return fit(handle.database, handle.spec, texts, progress)

    def reset_tuning(self) -> None:
        """Drop the parameters saved for this model, estimator and order."""
        handle = stored(self._handle)
        reset = tune.reset_cache if self._adapts else tune.reset_tuning
        reset(handle.database, handle.spec)

    def compare(
        self, texts: Texts, *, plot: StrPath | None = None, progress: ProgressCallback | None = None
    ) -> list[Comparison]:
        """Try every estimator at every order up to this model's.

        Args:
            texts: Held-out text, as for `score_many`.
            plot: A PNG, SVG or PDF file to draw the result in. It needs the `plot` extra.
            progress: Is called with each `Progress`.

        Returns:
            Their perplexities, best first.

        Raises:
            ParameterError: The chart can't be drawn.
            InputError: There is no text, or a file can't be read.
        """
        handle = stored(self._handle)

        def comparisons() -> list[Comparison]:
            with handle.database.snapshot() as snapshot:
                return compare(snapshot, handle.spec, texts, progress)

        if plot is None:
            return comparisons()
        chart.require_chart(plot)
        with output_file(plot, store_guard(handle.database), not_an_input(paths_of(texts))) as file:
            results = comparisons()
            chart.plot(results, file, plot)
        return results

    def predict(
        self,
        context: Text = "",
        k: int = 10,
        *,
        prefix: str = "",
        fuzzy: bool = False,
        words_only: bool = False,
    ) -> list[Prediction]:
        """Find the likeliest next tokens, exactly.

        Args:
            context: The tokens so far. None at all means the start of a sentence.
            k: How many to find.
            prefix: The letters that they must start with.
            fuzzy: The prefix may be in the wrong case or, from three letters up, have a typo.
                Tokens that need a typo rank as if they were 300 times less likely.
            words_only: Leave out punctuation and `</s>`.

        Returns:
            Up to k tokens, best first. It may hold `</s>`, but never `<unk>`.

        Raises:
            ParameterError: `k` is less than 1.
        """
        with self._document_handle.current() as model:
            return predict(model, context, whole_number(k, "k"), prefix, fuzzy, words_only)

    def correct(self, text: str) -> Correction:
        """Mend spelling in context, and leave all else as it was typed.

        Args:
            text: One sentence, or several on separate lines.

        Returns:
            The mended text, and each edit.

        Raises:
            ModelError: The model's tokens are characters or subwords.
        """
        return next(self.correct_many([text]))

    def correct_many(self, texts: Texts) -> Iterator[Correction]:
        """Mend many texts, faster than a loop over `correct`.

        Args:
            texts: Strings or records, or a `Path` or `Corpus` of lines and table rows.

        Returns:
            A lazy iterator with a correction for each text, in order.

        Raises:
            ModelError: The model's tokens are characters or subwords.
            InputError: A file can't be read.
        """
        from ngramdb.spelling.correct import correct_batch  # no other call needs its libraries

        for batch in growing_batches(as_many(texts), DETAILED_BATCH_CHARS):
            with self._handle.current() as model:
                corrections = correct_batch(model, batch)
            yield from corrections

    def rescore(
        self,
        nbest: Texts,
        group: str,
        *,
        score_column: str | None = None,
        lm_weight: float = 1.0,
        word_bonus: float = 0.0,
    ) -> list[Hypothesis]:
        """Choose each group's best row of an n-best list, by score + weight × ln P + bonus × words.

        Args:
            nbest: A `Path` or `Corpus` of tables, or records with those columns in `kept`.
            group: The column that says which utterance a row is for.
            score_column: The column with the recogniser's own score, where higher is better.
            lm_weight: The weight of the model's natural log probability.
            word_bonus: What each word adds. It may be negative.

        Returns:
            A row for each group, in the order in which they first appear. The first wins a tie.

        Raises:
            InputError: A column is missing, or a score is not a number.
        """
        require(
            isinstance(word_bonus, Real) and math.isfinite(word_bonus),
            f"{option('word_bonus')} must be a finite number",
        )
        (empty,) = self.trace([STOP], [START])
        weight = finite_number(lm_weight, "lm_weight")
        return rescore(
            self.score_many, empty.log10_prob, nbest, group, score_column, weight, word_bonus
        )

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
        """Sample sentences.

        Args:
            n: How many.
            prompt: How each starts.
            seed: The same seed and counts give the same sentences.
            temperature: Below 1 is safer, above 1 wilder, and 0 takes the likeliest token.
            top_k: Draw from only so many of the likeliest tokens.
            top_p: Draw from the likeliest tokens that together have this probability.
            min_tokens, max_tokens: The length, the prompt included.
            novel: Never give a training sentence.

        Returns:
            The sentences, as text and as tokens.

        Raises:
            ParameterError: An option is out of range.
            ModelError: No novel sentence was found, or the model keeps no sentences to compare.
        """
        sampling = Sampling(temperature, top_k, top_p, min_tokens, max_tokens)
        chance, n = random.Random(seed), whole_number(n, "n")
        with self._generator(novel) as draw:
            return [draw(prompt, sampling, chance) for _ in range(n)]

    def samples(
        self,
        *,
        prompt: Text = "",
        seed: int | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_tokens: int = 1,
        max_tokens: int = 100,
        novel: bool = False,
    ) -> Iterator[Sample]:
        """Sample sentences for as long as they are asked for.

        Args:
            prompt, seed, temperature, top_k, top_p, min_tokens, max_tokens, novel: As for
                `generate`.

        Returns:
            An endless, lazy iterator of the sentences that `generate` would give.

        Raises:
            ParameterError: An option is out of range.
            ModelError: No novel sentence was found, or the model keeps no sentences to compare.
        """
        sampling = Sampling(temperature, top_k, top_p, min_tokens, max_tokens)
        chance = random.Random(seed)

        def sample() -> Sample:
            with self._generator(novel) as draw:
                return draw(prompt, sampling, chance)

        return iter(sample, None)

    @contextmanager
    def _generator(self, novel: bool) -> Iterator[Callable[..., Sample]]:
        """`generate` for the latest commit."""
        if novel:
            handle = stored(self._handle)
            with handle.database.snapshot() as snapshot:
                known = known_sentences(snapshot, handle.spec)
                yield partial(generate, language_model(snapshot, handle.spec), is_known=known)
        else:
            with self._handle.current() as model:
                yield partial(generate, model)

    def export(
        self,
        out: StrPath,
        format: str | None = None,
        *,
        min_count: int | Iterable[int] = (),
        memory: int | str = DEFAULT_MEMORY,
        spill_dir: StrPath | None = None,
        progress: ProgressCallback | None = None,
        max_ngrams: int | None = None,
        max_size: int | str | None = None,
        prune: float | None = None,
    ) -> None:
        """Write the model for other tools. A mixture becomes one back-off model.

        Args:
            out: The file, which is compressed if its extension says so.
            format: `arpa`, `kenlm`, `counts` or `vocab`. By default `arpa`, unless `out` ends in
                `.counts` or `.vocab`. `kenlm` is a probing binary, with the tokenizer's settings
                in `out + ".json"`.
            min_count: For each order, drop the n-grams that are rarer than this.
            memory, spill_dir, progress: As for `Store.ingest`.
            max_ngrams: Prune by relative entropy to so many n-grams, of all orders together.
            max_size: Prune so to this size before compression, in bytes or as in `20M`.
            prune: Prune so by SRILM's threshold, such as 1e-7.

        Raises:
            ModelError: The estimator doesn't back off, or the model is a KenLM binary.
            ParameterError: An option is invalid, or `out` is a file that must not be replaced.
        """
        limits = Pruning.of(min_count, max_ngrams, max_size, prune)
        resources = Resources.of(memory, 2, spill_dir)
        export(self._handle, out, export_format(out, format), limits, resources, progress)


def load(
    path: StrPath,
    tokenizer: str | None = None,
    lowercase: bool | None = None,
    *,
    lazy: bool = False,
    adapt: bool = False,
) -> Model:
    """Open an ARPA file, which may be compressed, or a KenLM probing binary.

    A binary is mapped, not read, so it opens at once and processes share its memory.

    Args:
        path: The file.
        tokenizer: How to read text. By default as `path + ".json"` records, or else `verbatim`.
        lowercase: Read all text in lower case. By default as recorded there, or else not.
        lazy: Read the file only when a query needs it. `export` never does.
        adapt: As for `Store.model`.

    Returns:
        A read-only `Model`.

    Raises:
        InputError: The file is missing, truncated, damaged, or of another kind.
    """
    handle = FileHandle(path, tokenizer, lowercase)
    if not lazy:
        handle.load()
    return Model(handle, adapt)


def is_model_file(path: StrPath) -> bool:
    """Tell what `load` takes from what `open` takes, by content.

    Args:
        path: Any path.

    Returns:
        Whether it is an ARPA file or a KenLM binary.

    Raises:
        InputError: The file can't be read.
    """
    return model_format(path) is not None
