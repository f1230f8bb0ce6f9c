"""`Model`, the public face of a language model. It documents the API, and hands the work on.

A method imports what only it needs, so that a command on a model file starts quickly.
"""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import tee
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from ngramdb._util.arguments import whole_number
from ngramdb._util.outfiles import Guard, not_an_input
from ngramdb._util.progress import ProgressMeter
from ngramdb.batch import tasks
from ngramdb.batch.jobs import AddColumn, passing, run, run_within
from ngramdb.errors import option, require
from ngramdb.files.corpus import Item, Texts, as_many, estimated_tokens
from ngramdb.lm import probability
from ngramdb.lm.adapting import DocumentScorer
from ngramdb.lm.handles import FileModel, ModelHandle
from ngramdb.lm.perplexity import adapted_perplexity, perplexity
from ngramdb.lm.score import score_batch
from ngramdb.lm.smoothing.cache import CacheParameters
from ngramdb.modelfiles.export_options import Pruning, export_format
from ngramdb.modelfiles.format import model_format
from ngramdb.results import (
    Comparison,
    Correction,
    ErrorRates,
    Explanation,
    Hypothesis,
    NgramCount,
    Perplexity,
    Prediction,
    ProgressCallback,
    Sample,
    Score,
    StoreInfo,
    Suggestion,
    TokenScore,
    Tuning,
    Written,
)
from ngramdb.settings import (
    DEFAULT_MEMORY,
    Bindings,
    ResourceOptions,
    Resources,
    SamplingOptions,
    StrPath,
    Words,
    threads,
)
from ngramdb.text.symbols import START, STOP
from ngramdb.text.tokenizer import Text

if TYPE_CHECKING:
    import sqlalchemy

    from ngramdb.apps.rescoring import Candidate

Filtered = TypeVar("Filtered", bound=Item)


class Model:
    """A language model. Get one from `Store.model`, or from `load` for a model file.

    Each call, and each batch of a lazy one, reads the store's latest commit, unless the model was
    preloaded. A `text` is a string, which is tokenised, or a list of tokens, which are normalised
    but not split again. `texts` is an iterable of texts or records, a `Path` or a `Corpus`. A lone
    string is one text, and never a path. An imported model or a model file has no counts, so what
    needs them raises `ModelError`.
    """

    def __init__(self, handle: ModelHandle, adapt: bool = False) -> None:
        self._handle, self._adapts = handle, adapt

    def __repr__(self) -> str:
        return f"<Model: {self._handle}{', adapting' if self._adapts else ''}>"

    @property
    def order(self) -> int:
        """Return the length of the longest n-gram that the model uses."""
        return self._handle.order()

    @property
    def smoothing(self) -> str:
        """Return the name of the model's estimator."""
        return self._handle.smoothing()

    @property
    def adapts(self) -> bool:
        """Return whether the model learns from the document that it is reading."""
        return self._adapts

    @property
    def vocab_size(self) -> int:
        """Return V, the number of tokens that the model can predict."""
        with self._handle.open() as model:
            return model.vocab_size

    def adapting(self) -> "Model":
        """Return a version of this model that adapts to documents, without loading it again."""
        return Model(self._handle, adapt=True)

    def vocabulary(self) -> list[str]:
        """List the tokens that can be predicted, `</s>` and `<unk>` included, in text order."""
        with self._handle.open() as model:
            return model.vocabulary.decode(model.vocabulary.ids)

    def info(self) -> StoreInfo:
        """Describe the model as `Store.info` does. A model file is shown as a store of format 0."""
        return self._handle.info()

    def count(self, ngram: Text) -> int:
        """Count how often an n-gram, of up to the store's order, occurs in the model's text."""
        from ngramdb.lm.raw_counts import count

        stored = self._handle.in_store()
        with stored.database.snapshot() as snapshot:
            return count(snapshot, stored.spec, ngram)

    def top(
        self,
        k: int = 10,
        *,
        order: int | None = None,
        after: Text = "",
        before: Text = "",
        where: str | None = None,
        parameters: Bindings = (),
        words_only: bool = False,
        stopwords: Words | None = None,
        **resources: Unpack[ResourceOptions],
    ) -> list[NgramCount]:
        """List the `k` commonest n-grams, with ties in text order.

        Args:
            order: Their length, up to 10 whatever the store's order. By default the model's order,
                or one more than the tokens given.
            after, before: The tokens that they must start with, and end with.
            where, parameters: Count in the documents that meet this condition, as in `Store`.
            words_only: Leave out the n-grams that hold punctuation or a marker.
            stopwords: Leave out those that start or end with one of these words, or of this file's.
        """
        from ngramdb.apps.search.top import top
        from ngramdb.db.condition import Condition

        stored, condition = self._handle.in_store(), Condition.of(where, parameters)
        wanted = k, order, after, before, condition, words_only, stopwords
        progress = resources.pop("progress", None)
        budget: dict[str, Any] = dict(resources)
        with stored.database.snapshot_for(condition) as snapshot:
            return top(snapshot, stored.spec, *wanted, Resources.of(**budget), progress)

    def prob(self, word: str | list[str], context: Text = "") -> float:
        """Work out the probability of one word after a context.

        Args:
            word: The token to predict. In a list, it is taken as it is, which a subword needs.
            context: Exactly the tokens before it. Write `<s>` for a sentence's start.
        """
        adapting = self._adapting_parameters()
        with self._handle.open() as model:
            return probability.prob(model, word, context, adapting)

    def explain(self, word: str | list[str], context: Text = "") -> Explanation:
        """Show how `prob` comes about, with each order's counts, weight and share."""
        from ngramdb.lm.probability import explain

        require(not self._adapts, f"only a model without {option('adapt', True)} can be explained")
        with self._handle.open() as model:
            return explain(model, word, context)

    def trace(self, tokens: Sequence[str], context: Sequence[str] = ()) -> list[TokenScore]:
        """Score tokens one after another, with no marker added and no adapting.

        Any string is a token here: an empty one is out of the vocabulary.
        """
        with self._handle.open() as model:
            return probability.trace(model, tokens, context)

    def score(
        self, text: Text, *, bos: bool = True, eos: bool = True, per_token: bool = False
    ) -> Score:
        """Work out the log10 probability and the perplexity of one text.

        Args:
            text: One sentence, or several on separate lines.
            bos, eos: Start each sentence with `<s>`, and score `</s>` after it.
            per_token: Give each token's score too.
        """
        adapting = self._adapting_parameters()
        adapter = DocumentScorer(adapting) if adapting else None
        with self._handle.open() as model:
            return score_batch(model, [text], bos, eos, per_token, adapter)[0]

    def score_many(
        self,
        texts: Texts,
        *,
        bos: bool = True,
        eos: bool = True,
        per_token: bool = False,
        jobs: int | None = None,
        against: str | None = None,
    ) -> Iterator[Score]:
        """Score many texts lazily, far faster than a loop over `score`.

        Args:
            against: Another model of the store, from which each score gets its `difference`.
        """
        many, jobs = as_many(texts), threads(jobs)

        def scores() -> Iterator[Score]:  # so that the model is untouched until one is asked for
            handle = self._for_job(many, jobs, against)
            task = tasks.scoring(handle, self._adapts, jobs, bos, eos, per_token)
            yield from run(task, many)

        return scores()

    def filter(
        self,
        texts: Iterable[Filtered] | os.PathLike[str],
        max_perplexity: float | None = None,
        *,
        bos: bool = True,
        eos: bool = True,
        jobs: int | None = None,
        min_perplexity: float | None = None,
        best: int | str | None = None,
        against: str | None = None,
        max_unknown: float | None = None,
    ) -> Iterator[Filtered]:
        """Keep the texts whose perplexity lies within some limits, or the best of them, in order.

        Args:
            best: Keep this many, or a share such as `10%`: those with the lowest perplexity, or
                with `against` the highest difference. The texts are then read twice.
            max_unknown: A text with more than this share of its letters in unknown tokens counts as
                infinitely perplexing, and is never among the best. The default is 0.5. Given alone,
                it drops those texts.
        """
        from ngramdb.batch.writing import best_items

        band = tasks.perplexity_band(
            self._handle, min_perplexity, max_perplexity, max_unknown, best
        )
        if best is not None:
            handle, is_contrast = self._for_job(texts, jobs, against), against is not None
            job = tasks.scoring_job(handle, self._adapts, bos, eos, (), band, best, is_contrast)
            return cast(Iterator[Filtered], best_items(job, as_many(texts), threads(jobs)))
        require(
            band, f"give {option('max_perplexity')}, {option('min_perplexity')} or {option('best')}"
        )
        require(against is None, f"{option('against')} filters nothing without {option('best')}")
        handle = self._for_job(texts, jobs)
        task = tasks.scoring(
            handle, self._adapts, threads(jobs), bos, eos, max_unknown=band.max_unknown
        )
        return cast(Iterator[Filtered], passing(task, as_many(texts), band))

    def _scores_within(
        self,
        texts: Texts,
        *,
        bos: bool,
        eos: bool,
        per_token: bool,
        against: str | None,
        jobs: int | None = None,
        min_perplexity: float | None = None,
        max_perplexity: float | None = None,
        max_unknown: float | None = None,
    ) -> Iterator[Score | None]:
        """Return each text's score, or None if `filter` would drop the text."""
        handle = self._for_job(texts, jobs, against)
        limits = min_perplexity, max_perplexity, max_unknown
        band = tasks.perplexity_band(self._handle, *limits, None)
        task = tasks.scoring(
            handle, self._adapts, threads(jobs), bos, eos, per_token, band.max_unknown
        )
        return run_within(task, as_many(texts), band)

    def write_scores(
        self,
        texts: Texts,
        out: StrPath,
        *,
        min_perplexity: float | None = None,
        max_perplexity: float | None = None,
        best: int | str | None = None,
        max_unknown: float | None = None,
        against: str | None = None,
        bos: bool = True,
        eos: bool = True,
        jobs: int | None = None,
        add_column: AddColumn = (),
        dask: str | None = None,
        force: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Written:
        """Write the records that `filter` would keep to a new table, with their `perplexity` added.

        Args:
            out: A `.parquet`, `.jsonl`, `.json`, `.csv` or `.tsv` file. Or a folder, which exists
                or ends in a slash, to get an output for each file. Finished ones are then skipped,
                and a file that fails doesn't stop the others.
        """
        from ngramdb.batch.writing import write

        band = tasks.perplexity_band(
            self._handle, min_perplexity, max_perplexity, max_unknown, best
        )
        handle, is_contrast = self._for_job(texts, jobs, against), against is not None
        job = tasks.scoring_job(handle, self._adapts, bos, eos, add_column, band, best, is_contrast)
        return write(job, texts, out, self._handle.guard(), threads(jobs), dask, progress, force)

    def perplexity(
        self, texts: Texts, *, progress: ProgressCallback | None = None, jobs: int | None = None
    ) -> Perplexity:
        """Work out the perplexity of a whole corpus, of any size."""
        if self._adapts:
            return adapted_perplexity(self._for_job(texts, jobs), texts, progress)
        return perplexity(self._for_job(texts, jobs), texts, threads(jobs), progress)

    def tune(
        self,
        texts: Texts,
        *,
        progress: ProgressCallback | None = None,
        note: str | None = None,
        save: str | None = None,
        force: bool = False,
    ) -> Tuning:
        """Fit the estimator's parameters to held-out text and save them, or weigh a mixture.

        If the model adapts, the parameters of its cache are fitted and saved instead.

        Args:
            save: Keep the mixture and its best weights in the store, under this name.
            force: Tune even if the text's longer sentences are mostly in the model.
        """
        from ngramdb.db.log import Plan
        from ngramdb.lm.tune import tune, tune_adapting

        if not self._adapts:
            return tune(self._handle.in_store(), texts, Plan("tune", note), progress, save, force)
        require(save is None, f"give either {option('save')} or {option('adapt', True)}, not both")
        return tune_adapting(self._handle.in_store(), texts, Plan("tune", note), progress, force)

    def reset_tuning(self, *, note: str | None = None) -> None:
        """Drop the parameters that were saved for this model, estimator and order."""
        from ngramdb.db.log import Plan
        from ngramdb.lm.tune import reset_tuning

        reset_tuning(self._handle.in_store(), self._adapts, Plan("tune", note))

    def selectable(self) -> "sqlalchemy.Subquery":
        """Return a SQLAlchemy subquery with `w1` … `wn` and `prob`, for every n-gram, seen or not.

        It is like the view `smoothed_n`, under this model's order, estimator and parameters, and
        compiles to plain SQL that follows later commits. A mixture, a model that adapts or has no
        counts, `good-turing` and `count-interpolated` have no such form, and raise `ModelError`.
        """
        from ngramdb.lm.selectable import selectable

        return selectable(self._handle, self._adapts)

    def compare(
        self, texts: Texts, *, plot: StrPath | None = None, progress: ProgressCallback | None = None
    ) -> list[Comparison]:
        """Rank every estimator, at every order up to this model's, by perplexity on held-out text.

        Args:
            plot: A PNG, JPEG, SVG or PDF file to draw the result in. It needs the `plot` extra.
        """
        from ngramdb.lm.compare import compare

        return compare(self._handle.in_store(), texts, plot, progress)

    def predict(
        self,
        context: Text = "",
        k: int = 10,
        *,
        prefix: str = "",
        fuzzy: bool = False,
        words_only: bool = False,
    ) -> list[Prediction]:
        """Find the `k` likeliest next tokens, exactly. They may hold `</s>`, but never `<unk>`.

        Args:
            context: The tokens so far. None at all means the start of a sentence.
            prefix: The letters that they must start with. Their probabilities are not rescaled.
            fuzzy: The prefix may be in the wrong case or, from three letters up, have a typo.
                Tokens that need a typo rank as if they were 300 times less likely.
            words_only: Leave out punctuation and `</s>`.
        """
        from ngramdb.lm.predict import predict

        k, adapting = whole_number(k, "k"), self._adapting_parameters()
        with self._handle.open() as model:
            return predict(model, context, k, prefix, fuzzy, words_only, adapting)

    def suggest(self, text: str, caret: int | None = None, k: int = 3) -> list[Suggestion]:
        """Suggest how to go on typing in an editor, with the right capitals and spaces.

        Args:
            caret: The place that is being typed at, in characters. By default the end.
        """
        from ngramdb.apps.suggestions.suggest import suggest

        require(isinstance(text, str), "suggest takes text as it was typed, not a list of tokens")
        place = len(text) if caret is None else whole_number(caret, "caret", 0, len(text))
        return suggest(self._handle, text, place, whole_number(k, "k"))

    def correct(self, text: str) -> Correction:
        """Mend spelling in context, and leave all else as typed. The tokens must be words."""
        return next(self.correct_many([text]))

    def correct_many(self, texts: Texts) -> Iterator[Correction]:
        """Mend the spelling of many texts lazily, faster than a loop over `correct`."""
        yield from run(tasks.correcting(self._handle), as_many(texts))

    def write_corrections(
        self,
        texts: Texts,
        out: StrPath,
        *,
        add_column: AddColumn = (),
        dask: str | None = None,
        progress: ProgressCallback | None = None,
        force: bool = False,
    ) -> Written:
        """Write records as `write_scores` does, with their `corrected` text added."""
        from ngramdb.batch.writing import write

        job = tasks.correcting_job(self._handle, add_column)
        return write(job, texts, out, self._handle.guard(), 1, dask, progress, force)

    def rescore(
        self,
        nbest: Texts,
        group: str | None = None,
        *,
        score_column: str | None = None,
        lm_weight: float = 1.0,
        word_bonus: float = 0.0,
        group_size: int | None = None,
        costs: StrPath | Sequence[StrPath] | None = None,
        references: StrPath | Mapping[Any, str] | Sequence[str] | None = None,
        tune: bool = False,
    ) -> list[Hypothesis] | ErrorRates:
        """Choose each group's best hypothesis, by score + weight × ln P + bonus × words.

        Args:
            nbest: A `Path` or `Corpus` of tables, or records with those columns in `kept`. If the
                text column holds lists, each item is a hypothesis, and the row is its group.
            group: The column that says which utterance a row is for. Kaldi's lines need none.
            score_column: The column with the recogniser's own score, where higher is better.
            lm_weight: The weight of the model's natural log probability.
            word_bonus: What each word adds. It may be negative.
            group_size: Take each so many rows for a group, in place of `group`.
            costs: A file with a cost for each `id`, where lower is better, in place of scores.
                The costs of several files are added up.
            references: The true texts, to give error rates instead. A file has the group's column
                and `text`, or a line for each group. A mapping or a list does too.
            tune: Find the weight and bonus that make the fewest errors against `references`.
        """
        from ngramdb.apps.error_rates import error_rates, require_references
        from ngramdb.apps.rescoring import Nbest, Weights, winners

        require_references(references, tune)
        listed = Nbest(as_many(nbest), group, group_size, score_column, costs)
        scored, weights = self._scored(listed.candidates(False)), Weights(lm_weight, word_bonus)
        if references is None:
            return [winner.hypothesis for winner in winners(scored, weights)]
        return error_rates(scored, listed, references, weights, tune)

    def write_best(
        self,
        nbest: Texts,
        out: StrPath,
        group: str | None = None,
        *,
        score_column: str | None = None,
        lm_weight: float = 1.0,
        word_bonus: float = 0.0,
        group_size: int | None = None,
        costs: StrPath | Sequence[StrPath] | None = None,
        references: StrPath | Mapping[Any, str] | Sequence[str] | None = None,
        tune: bool = False,
        add_column: AddColumn = (),
        progress: ProgressCallback | None = None,
    ) -> Written | ErrorRates:
        """Write the rows that `rescore` chooses to a new table, with their `total` added.

        If `out` ends in `.txt`, it gets Kaldi's lines of a group and its best text. With
        `references`, the error rates are returned, and with `tune` the tuned weights choose.
        """
        from ngramdb.apps.error_rates import error_rates, require_references
        from ngramdb.apps.rescoring import Nbest, Weights, is_transcript, winners, write_transcript
        from ngramdb.batch.writing import write_winners

        require_references(references, tune)
        listed = Nbest(as_many(nbest), group, group_size, score_column, costs)
        meter = ProgressMeter(progress, "scoring", None, "records")
        scored = self._scored(meter.counting(listed.candidates(True)))
        weights, rates = Weights(lm_weight, word_bonus), None
        if references is not None:
            measured, scored = tee(scored)
            rates = error_rates(measured, listed, references, weights, tune)
            weights = Weights(rates.lm_weight, rates.word_bonus)
        write = write_transcript if is_transcript(out) else write_winners
        guards = self._guards(*listed.cost_files, references)
        written = write(winners(scored, weights), listed.rows, out, guards, add_column)
        return rates or written

    def _scored(self, candidates: Iterable["Candidate"]) -> Iterator[tuple["Candidate", float]]:
        """Yield each hypothesis with its log10 probability, all under one commit of the model."""
        (empty,) = self.trace([STOP], [START])
        originals, copies = tee(candidates)
        with self._handle.pinned() as pinned:
            task = tasks.scoring(pinned, self._adapts, threads(None), bos=True, eos=True)
            for each, score in zip(originals, run(task, (c.text for c in copies)), strict=True):
                yield each, empty.log10_prob if score.log10_prob is None else score.log10_prob

    def generate(self, n: int = 1, **sampling: Unpack[SamplingOptions]) -> list[Sample]:
        """Sample `n` random sentences from the model."""
        return self._sampler(**sampling)(whole_number(n, "n"))

    def samples(self, **sampling: Unpack[SamplingOptions]) -> Iterator[Sample]:
        """Yield the sentences that `generate` would give, one at a time and without end."""
        draw = self._sampler(**sampling)
        return iter(lambda: draw(1)[0], None)

    def _sampler(
        self,
        prompt: Text = "",
        seed: int | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_tokens: int = 1,
        max_tokens: int = 100,
        novel: bool = False,
    ) -> Callable[[int], list[Sample]]:
        """Return a function that gives the next so many sentences."""
        from ngramdb.lm.generate import Sampling, generate

        sampling = Sampling(temperature, top_k, top_p, min_tokens, max_tokens, novel)
        chance = random.Random(seed)
        return lambda n: generate(self._handle, n, prompt, sampling, chance)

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
        quantize: int | None = None,
        vocab: Words | None = None,
        case: str | None = None,
    ) -> None:
        """Write the model for other tools. A mixture becomes one back-off model.

        Args:
            out: The file, which is compressed if its extension says so.
            format: `arpa`, `kenlm` (a probing binary), `kenlm-trie`, `counts` or `vocab`. By
                default `arpa`, unless `out` ends in `.counts` or `.vocab`. A binary gets the
                tokenizer's settings in `out + ".json"`.
            min_count: For each order, drop the n-grams that are rarer than this.
            max_ngrams: Drop the least useful n-grams until this many are left, over all orders.
            max_size: Drop the least useful n-grams until the file fits this size before
                compression, in bytes or as in `20M`.
            prune: Drop each n-gram whose loss raises the perplexity by less than this fraction,
                such as 1e-7. SRILM's `-prune` does the same.
            quantize: Give each probability and back-off of a trie this many bits, from 2 to 16.
            vocab: A decoder's lexicon, as a file or as words. The model gets exactly those words.
                Kaldi's `words.txt` will do.
            case: `lower` or `upper`, to respell the words before any lexicon is applied.
        """
        from ngramdb.modelfiles.exporting import Shaping, export
        from ngramdb.modelfiles.lexicon import Respelling

        limits = Pruning.of(min_count, max_ngrams, max_size, prune)
        resources, format = Resources.of(memory, 2, spill_dir), export_format(out, format)
        shaping = Shaping(Respelling.of(case, vocab), limits, quantize)
        export(
            self._handle.contents, out, self._guards(vocab), format, shaping, resources, progress
        )

    def _for_job(self, texts: Texts, jobs: int | None, against: str | None = None) -> ModelHandle:
        """Return the handle to score some texts with, given any model to compare with."""
        handle = self._handle if against is None else self._handle.against(against)
        return handle.for_job(estimated_tokens(texts), Resources.of(jobs=jobs))

    def _guards(self, *other_inputs: object) -> list[Guard]:
        """Return what keeps an output from replacing the model's files, or any that is read too."""
        paths = [os.fspath(each) for each in other_inputs if isinstance(each, str | os.PathLike)]
        return [self._handle.guard(), not_an_input(paths)]

    def _adapting_parameters(self) -> CacheParameters | None:
        """Return the parameters to adapt with, or None if the model doesn't adapt."""
        return self._handle.adapting_parameters() if self._adapts else None


def load(
    path: StrPath,
    tokenizer: str | None = None,
    lowercase: bool | None = None,
    *,
    lazy: bool = False,
    adapt: bool = False,
) -> Model:
    """Open an ARPA file, which may be compressed, or a KenLM probing binary or trie.

    A binary is mapped, not read, so it opens at once and processes share its memory.

    Args:
        tokenizer: How to read text. By default as `path + ".json"` records, or else `verbatim`.
        lowercase: Read all text in lower case. By default as recorded there, or else not.
        lazy: Put off loading until the first query. Exporting an ARPA file never loads it.
        adapt: As for `Store.model`.
    """
    file = FileModel(path, tokenizer, lowercase)
    if not lazy:
        file.open()
    return Model(file, adapt)


def is_model_file(path: StrPath) -> bool:
    """Tell from a file's content whether it is a model file, which `load` can open."""
    return model_format(path) is not None
