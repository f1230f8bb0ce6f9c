"""The part of a store's public face that reads its kept text."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from ngramdb import limits
from ngramdb._util.arguments import checks_keywords, one_of, whole_number
from ngramdb.errors import require
from ngramdb.inputs.texts import Texts, documents_of, growing_batches
from ngramdb.messages import option
from ngramdb.results import Collocation, Keyword, Match, NgramCount, Overlap, ProgressCallback
from ngramdb.search import collocations, concordance, keywords, overlap
from ngramdb.search.measures import MEASURES
from ngramdb.search.pattern import Pattern
from ngramdb.search.segments import SegmentCache, TextScan
from ngramdb.settings import DEFAULT_MEMORY, MAX_ORDER, Resources
from ngramdb.storage.database import Database
from ngramdb.tokens.tokenizer import Text


class Searching:
    """`Store` has these methods. Text that counts once is found once, under its first name.

    What a search has unpacked is kept for the next, in up to three eighths of its `memory`.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._segments = SegmentCache()

    @checks_keywords
    def search(
        self,
        pattern: Text,
        k: int = 20,
        *,
        width: int = 8,
        count: bool = False,
        top: bool = False,
        model: str | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
    ) -> list[Match] | list[NgramCount] | int:
        r"""Find a word, a phrase or a pattern of any length in the kept text.

        Args:
            pattern: `*` alone is any one token, `win*` is any that starts so, `\*` is the
                character, and `<s>` and `</s>` anchor.
            k: How many results.
            width: How many tokens of context on either side.
            count: Give the number of matches instead.
            top: Give the commonest matches instead.
            model: Only this model's text. By default every model's.
            jobs, memory, progress: As for `ingest`.

        Returns:
            Concordance lines in order of source name and position; or a number; or n-grams.

        Raises:
            ParameterError: The pattern is empty, only wildcards, or longer than 100 tokens.
            ModelError: There is no such model.
        """
        require(
            not (count and top), f"give {option('count', True)} or {option('top', True)}, not both"
        )
        k, width = whole_number(k, "k"), _span(width, "width", 0)
        with self._scan(jobs, memory, progress) as scan:
            read, models = Pattern.of(pattern, scan), scan.models(model)
            if count:
                return concordance.count_matches(scan, read, models)
            if top:
                return concordance.commonest_matches(scan, read, models, k)
            return concordance.concordance(scan, read, models, k, width)

    @checks_keywords
    def overlap(
        self,
        texts: Texts,
        n: int = 13,
        *,
        model: str | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
    ) -> Iterator[Overlap]:
        """Find how much of each document the store holds, wherever its lines are broken.

        Args:
            texts: A string, strings or token lists, or a `Path` or `Corpus` of files and rows.
            n: The length of the runs to look for. A shorter document is looked for whole.
            model, jobs, memory, progress: As for `search`.

        Returns:
            A lazy iterator with a result for each document, in order.

        Raises:
            InputError: A file can't be read.
            ModelError: There is no such model.
        """
        n, documents = _span(n, "n", 1), documents_of(texts)

        def results(batch: list[Text]) -> list[Overlap]:
            with self._scan(jobs, memory, progress) as scan:
                return overlap.overlaps(scan, batch, n, scan.models(model))

        size = overlap.OVERLAP_BATCH_CHARS
        return chain.from_iterable(map(results, growing_batches(documents, size, first=size)))

    @checks_keywords
    def collocations(
        self,
        word: str | None = None,
        k: int = 20,
        *,
        window: int = 4,
        measure: str = "logdice",
        min_count: int = 5,
        model: str | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
    ) -> list[Collocation]:
        """Find the words that keep a word company or, without one, the closest adjacent pairs.

        Args:
            word: One token.
            k: How many results.
            window: How many places on either side of the word count.
            measure: `logdice`, `pmi` or `log-likelihood`.
            min_count: How often the two must occur together.
            model, jobs, memory, progress: As for `search`.

        Returns:
            The best first, without markers and punctuation.

        Raises:
            ParameterError: `word` is not one token, or an option is invalid.
            ModelError: There is no such model.
        """
        one_of(measure, "measure", MEASURES)
        k, window = whole_number(k, "k"), _span(window, "window", 1)
        min_count = whole_number(min_count, "min_count", 0)
        with self._scan(jobs, memory, progress) as scan:
            if word is None:
                return collocations.pairs(scan, scan.models(model), measure, min_count, k)
            return collocations.collocates(
                scan, word, scan.models(model), window, measure, min_count, k
            )

    @checks_keywords
    def keywords(
        self,
        model: str,
        k: int = 20,
        *,
        against: str | None = None,
        order: int = 1,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
    ) -> list[Keyword]:
        """Find what is typical of one model's text.

        Args:
            model: The model.
            k: How many results.
            against: The model to compare it with. By default all the others together.
            order: The length of the n-grams, up to 10 whatever the store's order.
            jobs, memory, progress: As for `search`.

        Returns:
            The n-grams that are commoner there, by log-likelihood, without markers and punctuation.

        Raises:
            ModelError: There is no such model, or no text to compare it with.
        """
        require(model, f"name the model whose keywords are wanted, with {option('model')}")
        require(
            whole_number(order, "order") <= MAX_ORDER,
            f"{option('order')} must be at most {MAX_ORDER}",
        )
        with self._scan(jobs, memory, progress) as scan:
            return keywords.keywords(scan, model, against, order, whole_number(k, "k"))

    @contextmanager
    def _scan(
        self, jobs: int | None, memory: int | str, progress: ProgressCallback | None
    ) -> Iterator[TextScan]:
        with self._database.snapshot() as snapshot:
            yield TextScan(snapshot, self._segments, Resources.of(memory, jobs), progress)


def _span(value: int, name: str, least: int) -> int:
    most = limits.MAX_PATTERN_TOKENS
    require(whole_number(value, name, least) <= most, f"{option(name)} must be at most {most}")
    return int(value)
