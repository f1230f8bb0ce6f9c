"""`Store`, the public face of a store. It documents the API, and hands the work on.

A method imports what only it needs, so that a short command starts quickly.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import tee
from typing import TYPE_CHECKING, Any, Self, Unpack

from ngramdb._util.arguments import split_options
from ngramdb._util.workers import start_workers
from ngramdb.db.connection import exists
from ngramdb.db.database import Database
from ngramdb.db.describe import store_info
from ngramdb.db.log import Plan, read_log
from ngramdb.db.requested import RequestedSettings
from ngramdb.db.sources import list_sources
from ngramdb.db.user_sql import Condition, QueryResult
from ngramdb.errors import StoreError, option, require
from ngramdb.files.corpus import Corpus, Texts, vocabulary_of
from ngramdb.files.finding import as_paths
from ngramdb.files.options import given_options
from ngramdb.lm.spec import ModelSpec, model_named, parts_of
from ngramdb.lm.sql_functions import sql_functions
from ngramdb.lm.stored import PreloadedModel, StoredModel
from ngramdb.model import Model
from ngramdb.results import (
    Accuracy,
    Changes,
    Classification,
    Collocation,
    Compaction,
    Document,
    Frequency,
    Keyword,
    LogEntry,
    Match,
    NgramCount,
    Overlap,
    ProgressCallback,
    Source,
    SourceChange,
    StoreInfo,
    Upgrade,
    Verdict,
    Written,
)
from ngramdb.settings import (
    DEFAULT_MEMORY,
    Bindings,
    ClassWritingOptions,
    EstimatorOptions,
    IngestOptions,
    Mix,
    Models,
    OutputOptions,
    Paths,
    ReadingOptions,
    ResourceOptions,
    Settings,
    StrPath,
    Words,
    WorkerOptions,
)
from ngramdb.text.tokenizer import Text, Verbatim, Whitespace

if TYPE_CHECKING:
    import sqlalchemy

    from ngramdb.apps.documents import ChosenDocuments
    from ngramdb.apps.search.scan import Scope, SearchCache


class Store:
    """One SQLite file of models. Get one from `create`, `open` or `open_or_create`.

    A write is one transaction: if it raises, the store is as it was. It takes a `note` for the
    log, and a `dry_run` writes nothing and returns what the write would. `where` is an SQL
    condition on the columns of the view `documents` and on each field by its name, such as
    `year < 1900 AND author = ?`, and `parameters` has the values of its placeholders.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def __repr__(self) -> str:
        try:
            with self._database.snapshot() as snapshot:
                settings, models = snapshot.settings, len(snapshot.models)
        except StoreError:
            return f"<Store: {self.path}, not open>"
        return (
            f"<Store: {self.path}, order {settings.order}, {settings.tokenizer}, {models} model(s)>"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file, as a `with` block does. The store's live models then stop working."""
        self._database.close()

    @property
    def path(self) -> str:
        """Return the absolute path of the store's file."""
        return self._database.path

    def ingest(
        self,
        paths: Paths,
        *,
        model: str | None = None,
        name: str | None = None,
        update: bool = False,
        sync: bool = False,
        max_removed: int | str | None = None,
        readmit: bool = False,
        fields: StrPath | None = None,
        fields_key: str | int | None = None,
        dry_run: bool = False,
        note: str | None = None,
        **options: Unpack[IngestOptions],
    ) -> Changes:
        """Count the text of some files. Each becomes a source, named by its absolute path.

        With `update` or `sync`, a reading option that is left out has the value that it last had
        for these paths. An empty string stands for no columns, or no table of fields.

        Args:
            paths: A file, a folder or `-` for standard input, or several of them. A mapping gives
                each path a `name` of its own, whose inner `key=value` folders can be kept.
            model: The model that gets the text. By default `default`, or one for each label.
            name: A name to stand for the one path given, so that it survives a move.
            update: Replace the text of sources that have changed, which is otherwise refused.
            sync: Update, and also remove the sources whose files have vanished from `paths`.
            max_removed: Refuse a sync that would lose more documents than this number, or than a
                share such as `10%` of those under `paths`. Without it, one that would lose over
                half of the words is refused.
            readmit: Let the removed documents in these files come back.
            fields: A table with the fields of each file.
            fields_key: Its column that names the files, by default `file`.
        """
        from ngramdb.ingest import adding

        require(
            isinstance(fields, str | os.PathLike | None),
            f"{option('fields')} is the path of a table here; add takes mappings",
        )
        reading, work = split_options(options, ReadingOptions)
        given = given_options(reading | {"fields": fields, "fields_key": fields_key})
        with start_workers(**work) as workers:
            mode = adding.IngestMode(model, update, sync, max_removed, readmit)
            plan = Plan("ingest", note, dry_run)
            return adding.ingest(self._database, paths, name, given, mode, plan, workers)

    def add(
        self,
        texts: Texts,
        *,
        model: str | None = None,
        name: str | None = None,
        update: bool = False,
        fields: Mapping[str, Any] | Iterable[Mapping[str, Any] | None] | None = None,
        split: str | None = None,
        language: str = "en",
        note: str | None = None,
        **work: Unpack[WorkerOptions],
    ) -> Changes:
        """Count some texts, and record them as one source. Each text is a document.

        Args:
            model: The model that gets them. By default a record's label, or else `default`.
            name: The source's name, which makes a repeat of this call harmless. The texts count
                even if another source has them.
            update: Replace the text that has this name.
            fields: One mapping of names to values for all the texts, or one for each. A record's
                kept columns are fields too.
            split, language: As in `ReadingOptions`. A name that the store has keeps its `split`.
        """
        from ngramdb.ingest import adding

        given = given_options({"split": split, "language": language})
        with start_workers(**work) as workers:
            mode, plan = adding.IngestMode(model, update), Plan("add", note)
            return adding.add(self._database, texts, fields, given, name, mode, plan, workers)

    def import_arpa(
        self,
        path: StrPath,
        *,
        model: str | None = None,
        name: str | None = None,
        update: bool = False,
        note: str | None = None,
        **resources: Unpack[ResourceOptions],
    ) -> Changes:
        """Keep an ARPA file or a KenLM trie as a read-only model, to query with SQL and to mix.

        A store that this creates gets the file's order and the `verbatim` tokenizer, unless
        `open_or_create` was given others.

        Args:
            model: The name of the model that it becomes. By default `default`.
            name: The source's name, in place of the file's absolute path.
            update: Replace the model, if it was imported from another file or a changed one.
        """
        from ngramdb.ingest import importing

        with start_workers(**resources) as workers:
            plan = Plan("import", note)
            return importing.import_arpa(self._database, path, model, name, update, plan, workers)

    def remove(
        self,
        names: Paths = (),
        *,
        model: str | None = None,
        all: bool = False,
        where: str | None = None,
        parameters: Bindings = (),
        expect: int | None = None,
        unchanged_since: int | None = None,
        dry_run: bool = False,
        note: str | None = None,
        **work: Unpack[WorkerOptions],
    ) -> Changes:
        """Remove sources or documents, and subtract exactly their counts. No file is needed.

        Args:
            names: Sources' names, their paths, or folders above them. A source's own name removes
                only that source, and `notes/` always means the folder.
            model: The model to take them from. By default, every one that has them.
            all: Take out the whole model instead, with its tuned parameters. If `model` is a saved
                mixture, drop only that.
            where: Take out only these documents, which then stay out of the whole store.
            expect: Refuse unless this many documents would go, as a dry run gave them.
            unchanged_since: Refuse if a source that would lose any has changed after this revision
                of the log. With `expect`, that takes just the documents that the dry run did.
        """
        from ngramdb.ingest import removing

        given, condition = as_paths(names), Condition.of(where, parameters)
        require(
            bool(given or condition) != all,
            f"name the sources to remove or give {option('where')}, or else pass "
            f"{option('all', True)}, but not both",
        )
        database = self._database
        plan = Plan("remove", note, dry_run, expect=expect, unchanged_since=unchanged_since)
        with start_workers(**work) as workers:
            if condition:
                return removing.remove_documents(database, given, model, condition, plan, workers)
            return removing.remove(database, given, model, plan, workers)

    def merge(
        self,
        others: "Store | StrPath | Iterable[Store | StrPath]",
        *,
        update: bool = False,
        where: str | None = None,
        parameters: Bindings = (),
        readmit: bool = False,
        dry_run: bool = False,
        note: str | None = None,
        **work: Unpack[WorkerOptions],
    ) -> Changes:
        """Add the sources of other stores to this one, with the tuning of any model that is new.

        Their text is rebuilt under any settings that `open_or_create` was given for this store, or
        that `create` was given if the store is still empty. The other settings must match.

        Args:
            update: Replace the text of sources that differ there.
            where: Take only these documents. They join any that an earlier merge took from the
                same source.
            readmit: Let the removed documents in those stores come back.
        """
        from ngramdb.ingest import merging

        given = [others] if isinstance(others, Store | str | os.PathLike) else others
        paths = [other.path if isinstance(other, Store) else other for other in given]
        condition, plan = Condition.of(where, parameters), Plan("merge", note, dry_run)
        with start_workers(**work) as workers:
            return merging.merge(self._database, paths, condition, update, readmit, plan, workers)

    def restore(
        self,
        backup: "Store | StrPath",
        *,
        force: bool = False,
        readmit: bool = False,
        dry_run: bool = False,
        note: str | None = None,
        **resources: Unpack[ResourceOptions],
    ) -> Changes:
        """Make the store hold a backup's sources, documents and tuning. Readers and the log go on.

        Args:
            backup: A store with the same settings. It is only read.
            force: Go ahead even if it shares no source with the store.
            readmit: Let the documents that were removed since then come back.
        """
        from ngramdb.ingest import restoring

        path = backup.path if isinstance(backup, Store) else backup
        with start_workers(**resources) as workers:
            plan = Plan("restore", note, dry_run)
            return restoring.restore(self._database, path, force, readmit, plan, workers)

    def check(self, **work: Unpack[WorkerOptions]) -> Verdict:
        """Verify the file, and count the kept text again. Damage is reported, and not raised."""
        from ngramdb.ingest import checking

        with start_workers(**work) as workers:
            return checking.check(self._database, workers)

    def backup(self, out: StrPath) -> None:
        """Write a compact single-file copy, which can be queried from any read-only place."""
        from ngramdb.db import maintenance

        maintenance.backup(self._database, out)

    def compact(self, *, note: str | None = None) -> Compaction:
        """Shrink the file in place, and clear it of removed text, fields and source names.

        It raises `StoreError` if a reader stays on an earlier commit, so that traces may remain.
        """
        from ngramdb.db import maintenance

        return maintenance.compact(self._database, note)

    def upgrade(self, *, tokens_only: bool = False, note: str | None = None) -> Upgrade:
        """Migrate the store to the latest format, as `ngramdb.upgrade` does."""
        return upgrade(self.path, tokens_only=tokens_only, note=note)

    def log(self, revision: int | None = None, k: int = 20) -> list[LogEntry] | list[SourceChange]:
        """List the `k` newest commits, or the sources that one `revision` changed."""
        with self._database.snapshot() as snapshot:
            return read_log(snapshot, revision, k)

    def info(self, model: str | None = None) -> StoreInfo:
        """Describe the store's settings and models, or only one model or saved mixture."""
        with self._database.snapshot() as snapshot:
            chosen = snapshot.models.values() if model is None else parts_of(snapshot, model)
            return store_info(snapshot, chosen)

    def sources(self, model: str | None = None) -> list[Source]:
        """List the sources that the store or one model holds, by model and name."""
        with self._database.snapshot() as snapshot:
            return list_sources(
                snapshot, None if model is None else model_named(snapshot, model).name
            )

    def documents(
        self,
        k: int = 20,
        *,
        model: str | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        max_chars: int | None = None,
        skip: int = 0,
    ) -> list[Document]:
        """List `k` documents after the first `skip`, with up to `max_chars` of their text."""
        return self._listing(model, where, parameters).page(k, skip, max_chars)

    def count_documents(
        self, *, model: str | None = None, where: str | None = None, parameters: Bindings = ()
    ) -> int:
        """Return how many documents `documents` has to list."""
        return self._listing(model, where, parameters).count()

    def field_names(self) -> list[str]:
        """List the documents' fields, by the names that they have in a condition."""
        from ngramdb.db.evaluation import field_names

        with self._database.snapshot() as snapshot:
            return field_names(snapshot)

    def write_documents(
        self,
        out: StrPath,
        *,
        model: str | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        progress: ProgressCallback | None = None,
    ) -> Written:
        """Write documents to a `.txt` file, or to a table with a column for each field.

        Duplicates are written once.
        """
        return self._listing(model, where, parameters).write(out, progress)

    def tokenize(self, text: Text) -> list[str]:
        """Split a text into the tokens that the store would count, without the last `</s>`."""
        from ngramdb.lm.raw_counts import tokenize

        with self._database.snapshot() as snapshot:
            return tokenize(snapshot, text)

    def model(
        self,
        name: str | None = None,
        *,
        mix: Mix | None = None,
        skip_missing: bool = False,
        preload: bool = False,
        adapt: bool = False,
        **estimator: Unpack[EstimatorOptions],
    ) -> Model:
        """Choose a model, and the estimator that turns its counts into probabilities.

        Args:
            name: The model, or a saved mixture. By default `default`, or else the only one.
            mix: Several models instead: weights by name, or names to weigh equally.
            skip_missing: Leave out the models of `mix` for as long as they have no text, and
                rescale the others' weights. The heaviest, or the first of equals, must have text.
            preload: Hold the present commit in memory, and see no later one. `count`, `top`,
                `info`, `export`, `tune`, `compare` and `novel` still use the store.
            adapt: Learn from the document being read: a text file, a table row, a string, or the
                context of `predict` or `prob`. Scores, perplexities and `tune` follow it too.
        """
        spec = ModelSpec.of(name, mix, skip_missing, **estimator)
        return Model((PreloadedModel if preload else StoredModel)(self._database, spec), adapt)

    def sql(
        self,
        query: str,
        parameters: Bindings = (),
        *,
        model: str | None = None,
        mix: Mix | None = None,
        **estimator: Unpack[EstimatorOptions],
    ) -> QueryResult:
        """Run one read-only statement, and give its rows lazily, all from one commit.

        It may call `prob(word, context)` and `score(text)`. `model`, `mix` and the estimator choose
        the model for those two alone: the views always show every model.
        """
        functions = sql_functions(ModelSpec.of(model, mix, False, **estimator))
        return QueryResult(self._database, query, parameters, functions)

    def engine(
        self,
        *,
        model: str | None = None,
        mix: Mix | None = None,
        **estimator: Unpack[EstimatorOptions],
    ) -> "sqlalchemy.Engine":
        """Return a read-only SQLAlchemy engine, for pandas, Polars and notebooks.

        Each statement sees the latest commit, and may call `prob` and `score` as in `sql`. A
        connection may make temporary tables, to join with the views.
        """
        from ngramdb.db.engine import read_only_engine

        functions = sql_functions(ModelSpec.of(model, mix, False, **estimator))
        return read_only_engine(self._database, functions)

    def classify(
        self, text: Text, *, prior: str = "documents", **estimator: Unpack[EstimatorOptions]
    ) -> Classification:
        """Rank the models, as classes, for one document. At least two must have text.

        Args:
            prior: `documents` weighs a class by its share of them, and `uniform` doesn't.
        """
        return next(self.classify_many([text], prior=prior, **estimator))

    def classify_many(
        self, texts: Texts, *, prior: str = "documents", **estimator: Unpack[EstimatorOptions]
    ) -> Iterator[Classification]:
        """Classify many documents lazily, far faster than a loop over `classify`."""
        from ngramdb.apps.classifying import classifications

        return classifications(self._database, ModelSpec.of(**estimator), prior, texts)

    def write_classes(
        self,
        texts: Texts,
        out: StrPath,
        *,
        prior: str = "documents",
        **options: Unpack[ClassWritingOptions],
    ) -> Written:
        """Write documents as `Model.write_scores` does, with their `predicted` class added."""
        from ngramdb.apps.classifying import write_classes

        output, estimator = split_options(options, OutputOptions)
        return write_classes(self._database, ModelSpec.of(**estimator), prior, texts, out, **output)

    def accuracy(
        self,
        labelled: Corpus | Iterable[tuple[Text, str]],
        *,
        prior: str = "documents",
        **estimator: Unpack[EstimatorOptions],
    ) -> Accuracy:
        """Measure how well a `Corpus` with labels, or pairs of text and label, are classified."""
        from ngramdb.lm import classify

        pairs, copies = tee(classify.labelled_documents(labelled))
        results = self.classify_many((text for text, _ in copies), prior=prior, **estimator)
        return classify.accuracy(zip((label for _, label in pairs), results, strict=True))

    def search(
        self,
        pattern: Text,
        k: int | None = None,
        *,
        model: Models = None,
        where: str | None = None,
        parameters: Bindings = (),
        regex: bool = False,
        ignore_case: bool = False,
        near: str | None = None,
        window: int = 4,
        width: int = 8,
        around: int | None = None,
        sort: str | None = None,
        seed: int | None = None,
        skip: int = 0,
        all: bool = False,
        count: bool = False,
        top: bool = False,
        by: str | None = None,
        out: StrPath | None = None,
        plot: StrPath | None = None,
        **resources: Unpack[ResourceOptions],
    ) -> list[Match] | Iterator[Match] | list[NgramCount] | list[Frequency] | Written | int:
        r"""Find a word, a phrase or a pattern in the kept text, and give concordance lines.

        Text that is counted once is found once. What one search has unpacked is kept for the next,
        in up to three eighths of its `memory`.

        Args:
            pattern: `*` alone is any one token, and a star at a word's start or end is any
                characters. `\*` is the character, and `<s>` and `</s>` anchor.
            k, skip: How many results to give, after passing over how many. By default that is 20,
                or all of them for `out`.
            model: Only the text of this model, or of these. By default every model's.
            regex: Each part of the pattern between spaces is a regular expression for one token.
            near, window: Only matches that have this pattern so close, in their sentence.
            width, around: The tokens of context on either side, or the characters of wording.
            sort, seed: Order all the matches by `left`, `right` or `match`, or at `random`.
            all: Give every result. Concordance lines then come from an iterator.
            count, top: Give the number of matches, or the commonest ones, instead.
            by, plot: Give the frequency for each value of this field or SQL expression instead,
                and draw a chart in this file.
            out: Write the results to this table instead.
        """
        from ngramdb.apps.search.concordance import Search

        page = k, skip, all, sort, seed, width, around
        search = Search(pattern, regex, ignore_case, near, window, *page, count, top, by, out, plot)
        return search.run(self._scope(model, where, parameters, **resources))

    def overlap(
        self,
        texts: Texts,
        n: int = 13,
        *,
        loose: bool = False,
        min_tokens: int | None = None,
        match_unknown: bool = False,
        model: Models = None,
        where: str | None = None,
        parameters: Bindings = (),
        **resources: Unpack[ResourceOptions],
    ) -> Iterator[Overlap]:
        """Find how much of each document the store holds, wherever its lines are broken.

        Args:
            n: The length of the runs to look for.
            loose: Compare words alone, whatever their case and the punctuation between them.
            min_tokens: A shorter document, text column or list item, on either side, is looked
                for whole if it has this many tokens. By default that is 8, and one of `texts` may
                have any length.
            match_unknown: Let each word that the store doesn't know match any other such word.
        """
        from ngramdb.apps.search.overlap import Matching

        scope = self._scope(model, where, parameters, **resources)
        return Matching(n, loose, min_tokens, match_unknown).overlaps(scope, texts)

    def write_overlap(
        self,
        texts: Texts,
        out: StrPath,
        n: int = 13,
        *,
        max_share: float | None = None,
        loose: bool = False,
        min_tokens: int | None = None,
        match_unknown: bool = False,
        model: Models = None,
        where: str | None = None,
        parameters: Bindings = (),
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        **output: Unpack[OutputOptions],
    ) -> Written:
        """Write documents as `Model.write_scores` does, with their share added as `overlap`.

        Args:
            max_share: Keep only the documents whose share is at most this. 0 decontaminates.
                It implies `match_unknown`, so that an unknown word can't hide a quotation.
        """
        from ngramdb.apps.search.overlap import Matching

        scope = self._scope(model, where, parameters, jobs=jobs, memory=memory)
        matching = Matching(n, loose, min_tokens, match_unknown or max_share is not None)
        return matching.write(scope, texts, out, max_share, **output)

    def collocations(
        self,
        word: str | None = None,
        k: int = 20,
        *,
        window: int = 4,
        side: str = "both",
        measure: str = "logdice",
        min_count: int = 5,
        regex: bool = False,
        ignore_case: bool = False,
        words_only: bool = False,
        stopwords: Words | None = None,
        model: Models = None,
        where: str | None = None,
        parameters: Bindings = (),
        **resources: Unpack[ResourceOptions],
    ) -> list[Collocation]:
        """Find the words that often occur near a pattern or, given none, the closest word pairs.

        Args:
            word: A word, or any pattern of `search`.
            window, side: How many places count, on the `left` or `right` of a match or on `both`.
            measure: `logdice`, `pmi` or `log-likelihood`.
            min_count: How often the two must occur together.
            ignore_case: Add up the spellings of each word, and match the pattern in any case.
            words_only, stopwords: As for `Model.top`. Punctuation and markers are never listed.
        """
        from ngramdb.apps.search.collocations import collocations

        scope = self._scope(model, where, parameters, **resources)
        measuring = window, side, measure, min_count
        return collocations(scope, word, k, *measuring, regex, ignore_case, stopwords)

    def keywords(
        self,
        model: Models = None,
        k: int = 20,
        *,
        order: int = 1,
        where: str | None = None,
        parameters: Bindings = (),
        against: StrPath | None = None,
        against_where: str | None = None,
        ignore_case: bool = False,
        words_only: bool = False,
        stopwords: Words | None = None,
        **resources: Unpack[ResourceOptions],
    ) -> list[Keyword]:
        """Find the n-grams that are typical of some models or documents, by log-likelihood.

        Args:
            order: The length of the n-grams, up to 10 whatever the store's order.
            where: Take these documents. By default they are compared with the other documents of
                `model`, or of the store.
            against: The model to compare with, which may hold a count list, or the `Path` of such
                a list. By default the text of all the other models.
            against_where: Compare with these documents, in `against`, or else in `model` or the
                store. Named `parameters` serve both conditions.
            ignore_case, words_only, stopwords: As for `collocations`.
        """
        from ngramdb.apps.search.keywords import keywords

        sides = where, parameters, against, against_where
        return keywords(self._scope(model, **resources), *sides, order, k, ignore_case, stopwords)

    def _listing(
        self, model: str | None, where: str | None, parameters: Bindings
    ) -> "ChosenDocuments":
        from ngramdb.apps.documents import ChosenDocuments

        return ChosenDocuments(self._database, model, Condition.of(where, parameters))

    @cached_property
    def _search_cache(self) -> "SearchCache":
        from ngramdb.apps.search.scan import SearchCache

        return SearchCache()

    def _scope(
        self, model: Models, where: str | None = None, parameters: Bindings = (), **resources: Any
    ) -> "Scope":
        from ngramdb.apps.search.scan import Scope

        return Scope.of(self._database, self._search_cache, model, where, parameters, **resources)


def create(
    path: StrPath,
    *,
    order: int = 3,
    tokenizer: str = "words",
    lowercase: bool = False,
    vocab: Words | None = None,
    tokens_only: bool = False,
) -> Store:
    """Create an empty store. Its settings can't be changed later.

    Args:
        order: The longest n-gram to count, from 1 to 10.
        tokenizer: What reads all its text and queries: `words`, `whitespace`, `verbatim`, `chars`,
            `hf:NAME` or `spm:PATH`. The last two are saved in the store.
        lowercase: Read all text in lower case.
        vocab: A file with one token a line, or the tokens. Any other becomes `<unk>`.
        tokens_only: Keep the documents' tokens, but not their wording. `vocab` implies it.
    """
    database = Database(path, _requested(path, order, tokenizer, lowercase, vocab, tokens_only))
    if not database.exists:
        with database.transaction(Plan("create")) as transaction:
            created = transaction.before is None
        if created:
            database.close()
            return open(path)
    raise StoreError(f"{database.path} already exists; open it, or choose another path")


def open(path: StrPath) -> Store:
    """Open an existing store."""
    database = Database(path)
    database.verify()
    return Store(database)


def open_or_create(
    path: StrPath,
    *,
    order: int | None = None,
    tokenizer: str | None = None,
    lowercase: bool | None = None,
    vocab: Words | None = None,
    tokens_only: bool | None = None,
) -> Store:
    """Open a store, or let its first successful write create it. That is the fastest way to build.

    A store that exists must have the settings that are given, which are those of `create`.
    """
    database = Database(path, _requested(path, order, tokenizer, lowercase, vocab, tokens_only))
    if database.exists:
        database.verify()
    return Store(database)


def upgrade(path: StrPath, *, tokens_only: bool = False, note: str | None = None) -> Upgrade:
    """Migrate a store of an older format, in one transaction. Its first write does that too.

    Args:
        tokens_only: Never keep wording. Otherwise a store whose format had no room for it keeps
            that of all text that is read from now on.
    """
    from ngramdb.db import maintenance

    return maintenance.upgrade(os.path.realpath(path), tokens_only, note)


def _requested(
    path: StrPath,
    order: int | None,
    tokenizer: str | None,
    lowercase: bool | None,
    vocab: Words | None,
    tokens_only: bool | None,
) -> RequestedSettings:
    """Return the settings that a caller asked for, with a vocabulary file already read."""
    # The store may have settings of its own, so a vocabulary is only split here, and not respelt.
    splitter = Verbatim(rules=1) if tokenizer == "verbatim" else Whitespace(rules=1)
    tokens = None if vocab is None else vocabulary_of(vocab, splitter)
    requested = RequestedSettings(order, tokenizer, lowercase, tokens, tokens_only=tokens_only)
    if not exists(os.path.realpath(path)):  # bad values are refused, and a tokenizer fetched, now
        settings, _ = requested.over(Settings())
        requested = replace(requested, tokenizer_data=settings.tokenizer_data)
    return requested
