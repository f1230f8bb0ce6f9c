"""`Model`, the public face of a language model. It documents the API, and hands the work on.

A method imports what only it needs, so that a command on a model file starts quickly.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar, Unpack

from ngramdb._util.arguments import split_options, whole_number
from ngramdb._util.outfiles import not_an_input
from ngramdb.batch.jobs import AddColumn
from ngramdb.errors import option, require
from ngramdb.files.corpus import Item, Texts, as_many
from ngramdb.lm import probability
from ngramdb.lm.adapting import DocumentScorer
from ngramdb.lm.handles import FileModel, ModelHandle
from ngramdb.lm.score import score_batch
from ngramdb.lm.smoothing.cache import CacheParameters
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
    Bindings,
    OutputOptions,
    RescoringOptions,
    ResourceOptions,
    Resources,
    SamplingOptions,
    ScoreWritingOptions,
    ScoringOptions,
    StrPath,
    Words,
)
from ngramdb.text.tokenizer import Text

if TYPE_CHECKING:
    import sqlalchemy

    from ngramdb.apps.scoring import Scoring
    from ngramdb.lm.stored import StoredModel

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

        stored = self._stored()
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
        from ngramdb.apps.search.scan import Scope
        from ngramdb.apps.search.top import top

        stored = self._stored()
        scope = Scope.of(stored.database, None, None, where, parameters, **resources)
        return top(scope, stored.spec, k, order, after, before, words_only, stopwords)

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
        require(not self._adapts, f"only a model without {option('adapt', True)} can be explained")
        with self._handle.open() as model:
            return probability.explain(model, word, context)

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
        self, texts: Texts, *, per_token: bool = False, **options: Unpack[ScoringOptions]
    ) -> Iterator[Score]:
        """Score many texts lazily, far faster than a loop over `score`."""
        return self._scoring(texts, **options).scores(as_many(texts), per_token)

    def filter(
        self,
        texts: Iterable[Filtered] | os.PathLike[str],
        max_perplexity: float | None = None,
        *,
        min_perplexity: float | None = None,
        best: int | str | None = None,
        max_unknown: float | None = None,
        **options: Unpack[ScoringOptions],
    ) -> Iterator[Filtered]:
        """Keep the texts whose perplexity lies within some limits, or the best of them, in order.

        Args:
            best: Keep this many, or a share such as `10%`: those with the lowest perplexity, or
                with `against` the highest difference. The texts are then read twice.
            max_unknown: A text with more than this share of its letters in unknown tokens counts as
                infinitely perplexing, and is never among the best. The default is 0.5. Given alone,
                it drops those texts.
        """
        limits = min_perplexity, max_perplexity, max_unknown, best
        return self._scoring(texts, **options).within(*limits).passing(texts)

    def filter_scores(
        self,
        texts: Texts,
        max_perplexity: float | None = None,
        *,
        min_perplexity: float | None = None,
        max_unknown: float | None = None,
        per_token: bool = False,
        **options: Unpack[ScoringOptions],
    ) -> Iterator[Score | None]:
        """Give each text's score lazily, or None for a text that `filter` would drop."""
        limits = min_perplexity, max_perplexity, max_unknown
        return self._scoring(texts, **options).within(*limits).passing_scores(texts, per_token)

    def write_scores(
        self,
        texts: Texts,
        out: StrPath,
        *,
        min_perplexity: float | None = None,
        max_perplexity: float | None = None,
        best: int | str | None = None,
        max_unknown: float | None = None,
        **options: Unpack[ScoreWritingOptions],
    ) -> Written:
        """Write the records that `filter` would keep to a new table, with their `perplexity` added.

        Args:
            out: A `.parquet`, `.jsonl`, `.json`, `.csv` or `.tsv` file. Or a folder, which exists
                or ends in a slash, to get an output for each file. Finished ones are then skipped,
                and a file that fails doesn't stop the others.
        """
        output, others = split_options(options, OutputOptions)
        limits = min_perplexity, max_perplexity, max_unknown, best
        return self._scoring(texts, **others).within(*limits).write(texts, out, **output)

    def perplexity(self, texts: Texts, **resources: Unpack[ResourceOptions]) -> Perplexity:
        """Work out the perplexity of a whole corpus, of any size."""
        from ngramdb.lm.score import adapted_perplexity, perplexity

        budget, progress = Resources.split(**resources)
        measure = adapted_perplexity if self._adapts else perplexity
        return measure(self._handle, texts, budget, progress)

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
            return tune(self._stored(), texts, Plan("tune", note), progress, save, force)
        require(save is None, f"give either {option('save')} or {option('adapt', True)}, not both")
        return tune_adapting(self._stored(), texts, Plan("tune", note), progress, force)

    def reset_tuning(self, *, note: str | None = None) -> None:
        """Drop the parameters that were saved for this model, estimator and order."""
        from ngramdb.db.log import Plan
        from ngramdb.lm.tune import reset_tuning

        reset_tuning(self._stored(), self._adapts, Plan("tune", note))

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

        return compare(self._stored(), texts, plot, progress)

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
        from ngramdb.apps.suggesting import suggest

        require(isinstance(text, str), "suggest takes text as it was typed, not a list of tokens")
        place = len(text) if caret is None else whole_number(caret, "caret", 0, len(text))
        return suggest(self._handle, text, place, whole_number(k, "k"))

    def correct(self, text: str) -> Correction:
        """Mend spelling in context, and leave all else as typed. The tokens must be words."""
        return next(self.correct_many([text]))

    def correct_many(self, texts: Texts) -> Iterator[Correction]:
        """Mend the spelling of many texts lazily, faster than a loop over `correct`."""
        from ngramdb.apps.spelling.correct import corrections

        yield from corrections(self._handle, texts)

    def write_corrections(
        self, texts: Texts, out: StrPath, **options: Unpack[OutputOptions]
    ) -> Written:
        """Write records as `write_scores` does, with their `corrected` text added."""
        from ngramdb.apps.spelling.correct import write_corrections

        return write_corrections(self._handle, texts, out, **options)

    def rescore(
        self, nbest: Texts, group: str | None = None, **options: Unpack[RescoringOptions]
    ) -> list[Hypothesis] | ErrorRates:
        """Choose each group's best hypothesis, by score + weight × ln P + bonus × words.

        The groups come in the order in which they first appear, and the first row wins a tie.

        Args:
            nbest: A `Path` or `Corpus` of tables, or records with those columns in `kept`. If the
                text column holds lists, each item is a hypothesis, and the row is its group.
            group: The column that says which utterance a row is for. Kaldi's lines need none.
        """
        from ngramdb.apps.rescoring import Rescoring

        return Rescoring(self._scoring(nbest), nbest, group, **options).best()

    def write_best(
        self,
        nbest: Texts,
        out: StrPath,
        group: str | None = None,
        *,
        add_column: AddColumn = (),
        progress: ProgressCallback | None = None,
        **options: Unpack[RescoringOptions],
    ) -> Written | ErrorRates:
        """Write the rows that `rescore` chooses to a new table, with their `total` added.

        If `out` ends in `.txt`, it gets Kaldi's lines of a group and its best text. With
        `references`, the error rates are returned, and with `tune` the tuned weights choose.
        """
        from ngramdb.apps.rescoring import Rescoring

        rescoring = Rescoring(self._scoring(nbest), nbest, group, **options)
        return rescoring.write(out, add_column, progress)

    def generate(self, n: int = 1, **sampling: Unpack[SamplingOptions]) -> list[Sample]:
        """Sample `n` random sentences from the model."""
        from ngramdb.lm.generate import sampler

        return sampler(self._handle, **sampling)(whole_number(n, "n"))

    def samples(self, **sampling: Unpack[SamplingOptions]) -> Iterator[Sample]:
        """Yield the sentences that `generate` would give, one at a time and without end."""
        from ngramdb.lm.generate import sampler

        draw = sampler(self._handle, **sampling)
        return iter(lambda: draw(1)[0], None)

    def export(
        self,
        out: StrPath,
        format: str | None = None,
        *,
        min_count: int | Iterable[int] = (),
        max_ngrams: int | None = None,
        max_size: int | str | None = None,
        prune: float | None = None,
        quantize: int | None = None,
        vocab: Words | None = None,
        case: str | None = None,
        **resources: Unpack[ResourceOptions],
    ) -> None:
        """Write the model for other tools. A mixture becomes one back-off model.

        Args:
            out: The file, which is compressed if its extension says so.
            format: `arpa`, `kenlm` (a probing binary), `kenlm-trie`, `counts` or `vocab`. By
                default `arpa`, unless `out` ends in `.counts` or `.vocab`. A binary gets the
                tokenizer's settings in `out + ".json"`.
            min_count: For each order, drop the n-grams that are rarer than this. Unigrams all stay.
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
        from ngramdb.modelfiles.export_options import Pruning, export_format
        from ngramdb.modelfiles.exporting import Shaping, export
        from ngramdb.modelfiles.lexicon import Respelling

        limits = Pruning.of(min_count, max_ngrams, max_size, prune)
        (budget, progress), format = Resources.split(**resources), export_format(out, format)
        shaping = Shaping(Respelling.of(case, vocab), limits, quantize)
        lexicon = [os.fspath(vocab)] if isinstance(vocab, str | os.PathLike) else []
        guards = [self._handle.guard(), not_an_input(lexicon)]
        export(self._handle.contents, out, guards, format, shaping, budget, progress)

    def _scoring(self, texts: Texts, **options: Unpack[ScoringOptions]) -> "Scoring":
        from ngramdb.apps.scoring import Scoring

        return Scoring.of(self._handle, self._adapts, texts, **options)

    def _stored(self) -> "StoredModel":
        from ngramdb.lm.stored import in_store  # a model file needs none of the store's modules

        return in_store(self._handle)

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
