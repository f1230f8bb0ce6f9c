"""The methods of `Store` that read the kept text. They document the API, and hand the work on."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial

from ngramdb._util.arguments import checks_keywords
from ngramdb.apps.search.collocations import collocations
from ngramdb.apps.search.concordance import Page
from ngramdb.apps.search.frequencies import NgramFilter, Stopwords
from ngramdb.apps.search.keywords import keywords
from ngramdb.apps.search.overlap import Matching
from ngramdb.apps.search.pattern import Sought
from ngramdb.apps.search.scan import Models, OpenScan, SearchCache, open_scan
from ngramdb.apps.search.searching import Found, Search
from ngramdb.batch.jobs import AddColumn
from ngramdb.batch.running import run
from ngramdb.batch.store_tasks import overlapping, overlapping_job
from ngramdb.batch.writing import write
from ngramdb.db.condition import Condition
from ngramdb.db.database import Database, store_guard
from ngramdb.db.user_sql import Bindings
from ngramdb.files.corpus import Texts, documents_of
from ngramdb.results import (
    Collocation,
    Keyword,
    Overlap,
    ProgressCallback,
    Written,
)
from ngramdb.settings import DEFAULT_MEMORY, Resources, StrPath
from ngramdb.text.tokenizer import Text


class Searches:
    """The searches of a store. Text that is counted once is found once, under its first name.

    What one search has unpacked is kept for the next, in up to three eighths of its `memory`.
    """

    _database: Database

    @checks_keywords
    def search(
        self,
        pattern: Text,
        k: int | None = None,
        *,
        width: int = 8,
        count: bool = False,
        top: bool = False,
        model: Models = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        regex: bool = False,
        ignore_case: bool = False,
        near: str | None = None,
        window: int = 4,
        sort: str | None = None,
        seed: int | None = None,
        skip: int = 0,
        all: bool = False,
        around: int | None = None,
        by: str | None = None,
        out: StrPath | None = None,
        plot: StrPath | None = None,
    ) -> Found:
        r"""Find a word, a phrase or a pattern of any length in the kept text.

        Args:
            pattern: `*` alone is any one token, and a star at a word's start or end is any
                characters. `\*` is the character, and `<s>` and `</s>` anchor.
            k, skip: How many results to give, after passing over how many. By default that is 20,
                or all of them for `out`.
            width: How many tokens of context on either side.
            count: Give the number of matches instead.
            top: Give the commonest matches instead.
            model: Only the text of this model, or of these. By default every model's.
            where, parameters: Only the documents that meet this condition, as for `documents`.
            regex: Each part of the pattern between spaces is a regular expression for one token.
            ignore_case: Match in any letter case.
            near, window: Only matches that have this pattern so close, in their sentence.
            sort, seed: Order all the matches by `left`, `right` or `match`, or at `random`.
            all: Give every result. Concordance lines then come from an iterator.
            around: Give so many characters of the document as the context in `original`.
            by: Give the frequency for each value of this field or SQL expression instead.
            out: Write the results to this table instead.
            plot: With `by`, also draw a chart in this file.
            jobs, memory, progress: As for `ingest`.

        Returns:
            Concordance lines, by default in order of source name and position; or else a number,
            n-grams, frequencies, or what was written.

        Raises:
            ParameterError: The pattern is empty, only wildcards, longer than 100 tokens, or a
                regular expression that is wrong or too slow.
            QueryError: `where` or `by` is wrong.
            ModelError: There is no such model.
        """
        condition = Condition.of(where, parameters)
        grouping = None if by is None else Condition.grouping(by)
        sought = Sought(pattern, regex, ignore_case, near, window)
        k = 20 if k is None and not out else k
        page = Page(None if all else k, skip, sort, seed, width, around)
        open_scan = self._scan(model, condition, jobs, memory, progress, grouping)
        search = Search(sought, page, count, top, grouping, out, plot)
        return search.run(open_scan, store_guard(self._database))

    @checks_keywords
    def overlap(
        self,
        texts: Texts,
        n: int = 13,
        *,
        model: Models = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        loose: bool = False,
        min_tokens: int | None = None,
        match_unknown: bool = False,
    ) -> Iterator[Overlap]:
        """Find how much of each document the store holds, wherever its lines are broken.

        Args:
            texts: A string, strings or token lists, or a `Path` or `Corpus` of files and rows.
            n: The length of the runs to look for.
            loose: Compare words alone, whatever their case and the punctuation between them.
            min_tokens: A shorter document, text column or list item, on either side, is looked
                for whole if it has this many tokens. By default that is 8, and one of `texts` may
                have any length.
            match_unknown: Let each word that the store doesn't know match any other such word.
            model, where, parameters, jobs, memory, progress: As for `search`.

        Returns:
            A lazy iterator with a result for each document, in order.

        Raises:
            InputError: A file can't be read.
            ModelError: There is no such model.
        """
        scan = self._scan(model, Condition.of(where, parameters), jobs, memory, progress)
        matching = Matching(n, loose, min_tokens, match_unknown)
        return run(overlapping(scan, matching), documents_of(texts))

    @checks_keywords
    def write_overlap(
        self,
        texts: Texts,
        out: StrPath,
        n: int = 13,
        *,
        add_column: AddColumn = (),
        max_share: float | None = None,
        loose: bool = False,
        min_tokens: int | None = None,
        model: Models = None,
        where: str | None = None,
        parameters: Bindings = (),
        dask: str | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        match_unknown: bool = False,
        force: bool = False,
    ) -> Written:
        """Write documents to a new table, whole and in order, with their share added as `overlap`.

        Args:
            texts, out, add_column, dask, progress, force: As for `Model.write_scores`.
            max_share: Keep only the documents whose share is at most this. 0 decontaminates.
                It implies `match_unknown`, so that an unknown word can't hide a quotation.
            n, loose, min_tokens, match_unknown, model, where, parameters, jobs, memory: As for
                `overlap`.

        Returns:
            How many documents were read and written, and the percentiles of their shares.

        Raises:
            ModelError: There is no such model.
        """
        scan = self._scan(model, Condition.of(where, parameters), jobs, memory, None)
        matching = Matching(n, loose, min_tokens, match_unknown or max_share is not None)
        job = overlapping_job(scan, matching, add_column, max_share)
        return write(job, texts, out, store_guard(self._database), 1, dask, progress, force)

    @checks_keywords
    def collocations(
        self,
        word: str | None = None,
        k: int = 20,
        *,
        window: int = 4,
        measure: str = "logdice",
        min_count: int = 5,
        model: Models = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        side: str = "both",
        regex: bool = False,
        ignore_case: bool = False,
        words_only: bool = False,
        stopwords: Stopwords = None,
    ) -> list[Collocation]:
        """Find the words that often occur near a pattern or, given none, the closest word pairs.

        Args:
            word: A word, or any pattern of `search`.
            k: How many results to give.
            window, side: How many places count, on the `left` or `right` of a match or on `both`.
            measure: `logdice`, `pmi` or `log-likelihood`.
            min_count: How often the two must occur together.
            ignore_case: Add up the spellings of each word, and match the pattern in any case.
            words_only, stopwords: As for `Model.top`. Punctuation and markers are never listed.
            model, where, parameters, regex, jobs, memory, progress: As for `search`.

        Returns:
            The best first, without markers and punctuation.

        Raises:
            ParameterError: The pattern or an option is invalid.
            ModelError: There is no such model.
        """
        with self._scan(model, Condition.of(where, parameters), jobs, memory, progress)() as scan:
            filter = NgramFilter.of(True, stopwords, scan.snapshot.tokenizer)
            return collocations(
                scan, word, k, window, side, measure, min_count, regex, ignore_case, filter
            )

    @checks_keywords
    def keywords(
        self,
        model: Models = None,
        k: int = 20,
        *,
        against: StrPath | None = None,
        order: int = 1,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        ignore_case: bool = False,
        against_where: str | None = None,
        words_only: bool = False,
        stopwords: Stopwords = None,
    ) -> list[Keyword]:
        """Find the words or n-grams that are typical of one model's text, or of some documents.

        Args:
            model: The model, or several.
            k: How many results to give.
            against: The model to compare it with, which may hold a count list, or the `Path` of
                such a list. By default the text of all the other models.
            ignore_case: Add up the spellings of each word.
            where, parameters: Take the documents that meet this condition, as for `documents`. By
                default they are compared with the other documents of `model`, or of the store.
            against_where: Compare with the documents that meet this condition, in `against`, or
                else in `model` or the store. Named `parameters` serve both conditions.
            words_only, stopwords: As for `Model.top`. Punctuation and markers are never listed.
            order: The length of the n-grams, up to 10 whatever the store's order.
            jobs, memory, progress: As for `search`.

        Returns:
            The n-grams that are commoner there, by log-likelihood, without markers and punctuation.

        Raises:
            ModelError: There is no such model, or no text to compare it with.
        """
        named = parameters if against_where and isinstance(parameters, Mapping) else ()
        condition = None if where is None and named else Condition.of(where, parameters)
        rival = Condition.of(against_where, named)
        with self._scan(model, condition, jobs, memory, progress, rival)() as scan:
            filter = NgramFilter.of(True, stopwords, scan.snapshot.tokenizer)
            return keywords(scan, model, against, rival, order, k, ignore_case, filter)

    @cached_property
    def _search_cache(self) -> SearchCache:
        return SearchCache()

    def _scan(
        self,
        model: Models,
        condition: Condition | None,
        jobs: int | None,
        memory: int | str,
        progress: ProgressCallback | None,
        other_sql: Condition | None = None,
    ) -> OpenScan:
        """Return a function that lends a reader of the kept text, as of the latest commit."""
        resources = Resources.of(memory, jobs)
        arguments = self._database, model, condition, self._search_cache, resources, progress
        return partial(open_scan, *arguments, runs_sql=bool(condition or other_sql))
