"""`Store`, the public face of a store. It documents the API, and hands the work on."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import tee
from typing import Self

from ngramdb._util.arguments import checks_keywords
from ngramdb._util.workers import start_workers
from ngramdb.apps.documents import chosen_documents, list_documents, write_documents
from ngramdb.apps.search import counts
from ngramdb.batch.jobs import AddColumn
from ngramdb.batch.running import run
from ngramdb.batch.store_tasks import classifying, classifying_job
from ngramdb.batch.writing import write
from ngramdb.db import maintenance
from ngramdb.db.condition import Condition
from ngramdb.db.connection import exists
from ngramdb.db.database import Database, store_guard
from ngramdb.db.describe import store_info
from ngramdb.db.log import Plan, read_log
from ngramdb.db.requested import RequestedSettings
from ngramdb.db.sources import list_sources
from ngramdb.db.user_sql import Bindings, QueryResult
from ngramdb.documents.incoming import GivenFields
from ngramdb.errors import StoreError, option, require
from ngramdb.files.corpus import Corpus, Texts, documents_of, vocabulary_of
from ngramdb.files.finding import Paths, as_paths
from ngramdb.files.options import ColumnNames, ReadOptions, given_options
from ngramdb.ingest import adding, checking, importing, merging, removing, restoring
from ngramdb.lm import classify
from ngramdb.lm.handles import FixedHandle, LiveHandle, StoreOrigin
from ngramdb.lm.probability import sql_functions
from ngramdb.lm.spec import Mix, ModelSpec, model_named, parts_of
from ngramdb.model import Model
from ngramdb.results import (
    Accuracy,
    Changes,
    Classification,
    Compaction,
    Document,
    LogEntry,
    ProgressCallback,
    Source,
    SourceChange,
    StoreInfo,
    Upgrade,
    Verdict,
    Written,
)
from ngramdb.searches import Searches
from ngramdb.settings import DEFAULT_MEMORY, Settings, StrPath
from ngramdb.text.basic_tokenizers import Verbatim, Whitespace
from ngramdb.text.tokenizer import Text

Vocab = StrPath | Iterable[str]


class Store(Searches):
    """One SQLite file of models. Get one from `create`, `open` or `open_or_create`.

    Any method raises `StoreError` if the file can't be used, and `DamageError` if it is damaged.
    A write is one transaction: if it raises, the store is as it was.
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
        """Close the file. The store and its live models can't be used afterwards."""
        self._database.close()

    @property
    def path(self) -> str:
        """Return the absolute path of the store's file."""
        return self._database.path

    @checks_keywords
    def ingest(
        self,
        paths: Paths,
        *,
        model: str | None = None,
        name: str | None = None,
        update: bool = False,
        sync: bool = False,
        dask: str | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
        errors: str | None = None,
        exclude: str | Iterable[str] = (),
        executor: Executor | None = None,
        format: str | None = None,
        include: str | Iterable[str] = (),
        jobs: int | None = None,
        label_column: str | int | None = None,
        label_from: str | None = None,
        language: str | None = None,
        memory: int | str = DEFAULT_MEMORY,
        no_header: bool | None = None,
        progress: ProgressCallback | None = None,
        spill_dir: StrPath | None = None,
        split: str | None = None,
        text_column: ColumnNames = (),
        keep: ColumnNames = (),
        fields: StrPath | None = None,
        max_removed: int | str | None = None,
        dry_run: bool = False,
        note: str | None = None,
        readmit: bool = False,
    ) -> Changes:
        """Count the text of some files. Each becomes a source, named by its absolute path.

        With `update` or `sync`, a reading option that is left out has the value that it last had
        for these paths. An empty string stands for no columns, or no table of fields.

        Args:
            paths: A file, a folder or `-` for standard input, or several of them.
            model: The model that gets the text. By default `default`, or one for each label.
            name: A name to stand for the one path given, so that it survives a move.
            update: Replace the text of sources that have changed.
            sync: Update, and also remove the sources whose files have vanished from `paths`.
            max_removed: Refuse a sync that would lose more documents than this number, or than a
                share such as `10%` of those under `paths`. Without it, one that would lose over
                half of the words is refused.
            readmit: Let the removed documents in these files come back.
            dry_run: Write nothing, and return what the write would, with its `planned` sources.
            note: A remark for the log.
            keep: The columns to keep as each row's fields. A `key=value` folder is a column too.
            fields: A table with the fields of each file, whose column `file` says which.
            delimiter, encoding, errors, exclude, format, include, label_column, label_from,
            language, no_header, split, text_column: How to read, as for `ngramdb.read`.
            dask: The address of a Dask scheduler, to read and count there.
            executor: Any other executor to read and count on.
            jobs: How many threads read and count. By default the cores, up to 4.
            memory: The budget, in bytes or as a size such as `2G`.
            progress: Is called with each `Progress`, perhaps from another thread.
            spill_dir: The folder for temporary files.

        Returns:
            What happened to each source, and how much was newly counted.

        Raises:
            InputError: A file can't be read.
            SourceError: A source has changed, and `update` is off. Or too much would go.
            ParameterError: An option is invalid.
        """
        given = given_options(locals())
        require(
            isinstance(fields, str | os.PathLike | None),
            f"{option('fields')} is the path of a table here; add takes mappings",
        )
        with start_workers(dask, executor, jobs, memory, progress, spill_dir) as workers:
            mode = adding.IngestMode(model, update, sync, max_removed, readmit)
            plan = Plan("ingest", note, dry_run)
            return adding.ingest(self._database, paths, name, given, mode, plan, workers)

    @checks_keywords
    def add(
        self,
        texts: Texts,
        *,
        model: str | None = None,
        name: str | None = None,
        update: bool = False,
        dask: str | None = None,
        executor: Executor | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        spill_dir: StrPath | None = None,
        fields: GivenFields | None = None,
        split: str = "lines",
        language: str = "en",
        note: str | None = None,
    ) -> Changes:
        """Count some texts, and record them as one source.

        Args:
            texts: A string, or an iterable of strings, token lists or records. Each is a document.
            model: The model that gets them. By default a record's label, or else `default`.
            name: The source's name, which makes a repeat of this call harmless. The texts count
                even if another source has them.
            update: Replace the text that has this name.
            fields: One mapping of names to values for all the texts, or one for each. A record's
                kept columns are fields too.
            split, language: How to find the sentences, as for `ngramdb.read`.
            note, dask, executor, jobs, memory, progress, spill_dir: As for `ingest`.

        Returns:
            What happened to the source, and how much was newly counted.

        Raises:
            InputError: Something in `texts` is not text.
            SourceError: The name holds other text, and `update` is off.
        """
        options, mode = ReadOptions.of(locals()), adding.IngestMode(model, update)
        with start_workers(dask, executor, jobs, memory, progress, spill_dir) as workers:
            plan = Plan("add", note)
            return adding.add(self._database, texts, fields, options, name, mode, plan, workers)

    @checks_keywords
    def import_arpa(
        self,
        path: StrPath,
        *,
        model: str | None = None,
        name: str | None = None,
        update: bool = False,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        spill_dir: StrPath | None = None,
        note: str | None = None,
    ) -> Changes:
        """Keep an ARPA file or a KenLM trie as a read-only model, to query with SQL and to mix.

        A store that this creates gets the file's order and the `verbatim` tokenizer, unless
        `open_or_create` was given others.

        Args:
            path: The file, which may be compressed.
            model: The name of the model that it becomes. By default `default`.
            name: The source's name, in place of the file's absolute path.
            update: Replace the model, if it was imported from another file or a changed one.
            note, memory, progress, spill_dir: As for `ingest`.

        Returns:
            What happened to the source.

        Raises:
            InputError: The file is not a whole ARPA file or trie.
            ModelError: The model has counts, or the store's fixed vocabulary lacks some words.
            SourceError: The model holds another file, and `update` is off.
        """
        with start_workers(None, None, 2, memory, progress, spill_dir) as workers:
            plan = Plan("import", note)
            return importing.import_arpa(self._database, path, model, name, update, plan, workers)

    @checks_keywords
    def remove(
        self,
        names: Paths = (),
        *,
        model: str | None = None,
        all: bool = False,
        dask: str | None = None,
        executor: Executor | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        spill_dir: StrPath | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        dry_run: bool = False,
        note: str | None = None,
    ) -> Changes:
        """Remove sources or documents, and subtract exactly their counts. No file is needed.

        Args:
            names: Sources' names, their paths, or folders above them. A source's own name removes
                only that source, and `notes/` always means the folder.
            model: The model to take them from. By default, every one that has them.
            all: Take out the whole model instead, with its tuned parameters. If `model` is a saved
                mixture, drop only that.
            where, parameters: Take out only the documents that meet this condition, as for
                `documents`. They then stay out of the whole store.
            dry_run, note, dask, executor, jobs, memory, progress, spill_dir: As for `ingest`.

        Returns:
            How many sources and documents were removed.

        Raises:
            SourceError: A name matches no source, or a document can't be taken out exactly.
            QueryError: The condition is wrong.
            ModelError: There is no such model.
        """
        given, condition = as_paths(names), Condition.of(where, parameters)
        require(
            bool(given or condition) != all,
            f"name the sources to remove or give {option('where')}, or else pass "
            f"{option('all', True)}, but not both",
        )
        database, plan = self._database, Plan("remove", note, dry_run)
        with start_workers(dask, executor, jobs, memory, progress, spill_dir) as workers:
            if condition:
                return removing.remove_documents(database, given, model, condition, plan, workers)
            return removing.remove(database, given, model, plan, workers)

    @checks_keywords
    def merge(
        self,
        others: "Store | StrPath | Iterable[Store | StrPath]",
        *,
        update: bool = False,
        dask: str | None = None,
        executor: Executor | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        spill_dir: StrPath | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        dry_run: bool = False,
        note: str | None = None,
        readmit: bool = False,
    ) -> Changes:
        """Add the sources of other stores to this one, with the tuning of any model that is new.

        Their text is rebuilt under any settings that `open_or_create` was given for this store, or
        that `create` was given if the store is still empty.

        Args:
            others: Stores, or their paths.
            update: Replace the text of sources that differ there.
            where, parameters: Take only the documents that meet this condition, as for `documents`.
                They join any that an earlier merge took from the same source.
            readmit: Let the removed documents in those stores come back.
            dry_run, note, dask, executor, jobs, memory, progress, spill_dir: As for `ingest`.

        Returns:
            What happened to each source, and how much was newly counted.

        Raises:
            ParameterError: A store has other settings than this one, and no rebuild was asked for.
            SourceError: A source differs, and `update` is off. Or it lacks what a rebuild needs.
        """
        given = [others] if isinstance(others, Store | str | os.PathLike) else others
        paths = [other.path if isinstance(other, Store) else other for other in given]
        condition, plan = Condition.of(where, parameters), Plan("merge", note, dry_run)
        with start_workers(dask, executor, jobs, memory, progress, spill_dir) as workers:
            return merging.merge(self._database, paths, condition, update, readmit, plan, workers)

    @checks_keywords
    def restore(
        self,
        backup: "Store | StrPath",
        *,
        dry_run: bool = False,
        note: str | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        spill_dir: StrPath | None = None,
        force: bool = False,
        readmit: bool = False,
    ) -> Changes:
        """Make the store hold a backup's sources, documents and tuning. Readers and the log go on.

        Args:
            backup: A store with the same settings, or its path. It is only read.
            force: Go ahead even if it shares no source with the store.
            readmit: Let the documents that were removed since then come back.
            dry_run, note, jobs, memory, progress, spill_dir: As for `ingest`.

        Returns:
            What happened to each source. `withheld` is how many removed documents stayed out.

        Raises:
            DamageError: The backup is damaged.
            ParameterError: It has other settings.
            SourceError: It shares no source with the store, and `force` is off.
        """
        path = backup.path if isinstance(backup, Store) else backup
        with start_workers(None, None, jobs, memory, progress, spill_dir) as workers:
            plan = Plan("restore", note, dry_run)
            return restoring.restore(self._database, path, force, readmit, plan, workers)

    @checks_keywords
    def compact(self, *, note: str | None = None) -> Compaction:
        """Shrink the file in place, and clear it of removed text, fields and source names.

        Args:
            note: A remark for the log.

        Returns:
            The file's size before and after.

        Raises:
            StoreError: A reader stays on an earlier commit, so traces may remain.
        """
        return maintenance.compact(self._database, note)

    @checks_keywords
    def log(self, revision: int | None = None, k: int = 20) -> list[LogEntry] | list[SourceChange]:
        """List the commits that changed the store, or the sources that one of them changed.

        Args:
            revision: Give all the sources of this commit.
            k: How many commits to give.

        Returns:
            The commits, newest first; or the sources, by name.

        Raises:
            ParameterError: The log has no such revision.
        """
        with self._database.snapshot() as snapshot:
            return read_log(snapshot, revision, k)

    def sources(self, model: str | None = None) -> list[Source]:
        """List the sources that the store holds.

        Args:
            model: Only this model's sources.

        Returns:
            The sources, by model and name.

        Raises:
            ModelError: There is no such model.
        """
        with self._database.snapshot() as snapshot:
            return list_sources(
                snapshot, None if model is None else model_named(snapshot, model).name
            )

    @checks_keywords
    def documents(
        self,
        k: int = 20,
        *,
        model: str | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        max_chars: int | None = None,
    ) -> list[Document]:
        """List the store's documents: its text files, table rows and added strings.

        Args:
            k: How many to give.
            model: Only this model's documents.
            where: An SQL condition on the columns of the view `documents`, and on each field by
                its name, such as `year < 1900 AND author = ?`.
            parameters: The values of the condition's placeholders.
            max_chars: Cut each text to this length.

        Returns:
            The first documents by model, source and number, with their fields and text.

        Raises:
            QueryError: The condition is wrong.
            ModelError: There is no such model.
        """
        condition = Condition.of(where, parameters)
        with self._database.snapshot_for(condition) as snapshot:
            selection = chosen_documents(snapshot, model, condition)
            return list_documents(snapshot, selection, k, max_chars)

    @checks_keywords
    def write_documents(
        self,
        out: StrPath,
        *,
        model: str | None = None,
        where: str | None = None,
        parameters: Bindings = (),
        progress: ProgressCallback | None = None,
    ) -> Written:
        """Write documents to a table with a column for each field, or to a plain text file.

        Args:
            out: The file, whose extension is `.txt` or a table's.
            model, where, parameters: Which documents to write, as for `documents`.
            progress: As for `ingest`.

        Returns:
            How many documents matched, and how many were written. Duplicates are written once.

        Raises:
            QueryError: The condition is wrong.
            InputError: The format can't hold a text or a field.
        """
        condition, guard = Condition.of(where, parameters), store_guard(self._database)
        with self._database.snapshot_for(condition) as snapshot:
            selection = chosen_documents(snapshot, model, condition)
            return write_documents(snapshot, selection, out, guard, progress)

    def info(self, model: str | None = None) -> StoreInfo:
        """Describe the store's settings and models.

        Args:
            model: Only this model, or those of this saved mixture.

        Returns:
            The settings, and each model's size, discounts and tuned parameters.

        Raises:
            ModelError: There is no such model.
        """
        with self._database.snapshot() as snapshot:
            chosen = snapshot.models.values() if model is None else parts_of(snapshot, model)
            return store_info(snapshot, chosen)

    def tokenize(self, text: Text) -> list[str]:
        """Split a text into tokens, as the store would when counting it.

        Args:
            text: A string or a token list.

        Returns:
            The tokens that would be counted, without the last `</s>`.

        Raises:
            InputError: It is not text.
        """
        with self._database.snapshot() as snapshot:
            return counts.tokenize(snapshot, text)

    @checks_keywords
    def model(
        self,
        name: str | None = None,
        *,
        mix: Mix | None = None,
        preload: bool = False,
        delta: float | None = None,
        lambdas: Sequence[float] | None = None,
        order: int | None = None,
        smoothing: str | None = None,
        uniform_weight: float | None = None,
        vocab_size: int | None = None,
        adapt: bool = False,
        skip_missing: bool = False,
    ) -> Model:
        """Choose a model, and the estimator that turns its counts into probabilities.

        Args:
            name: The model, or a saved mixture. By default `default`, or else the only one.
            mix: Several models instead: weights by name, or names to weigh equally.
            preload: Hold the present commit in memory, which pays off for millions of tokens.
                `count`, `top`, `info`, `export`, `tune`, `compare` and `novel` use the store.
            delta: What `add-delta` adds to every count.
            lambdas: The weights of `interpolated`, from the unigram up.
            order: A lower order than the store's.
            smoothing: The estimator's name. By default `kneser-ney`, or `interpolated` for a list
                of counts that was cut off.
            uniform_weight: The weight of the uniform distribution, which goes with `lambdas`.
            vocab_size: A vocabulary size to use in place of the real one, as textbook exercises do.
                Probabilities then don't sum to 1.
            adapt: Learn from the document being read: a text file, a table row, a string, or the
                context of `predict` or `prob`. Scores, perplexities and `tune` follow it too.
            skip_missing: Leave out the models of `mix` for as long as they have no text, and
                rescale the others' weights. The heaviest, or the first of equals, must have text.

        Returns:
            A `Model` that sees each later commit, unless it is preloaded.

        Raises:
            ModelError: There is no such model.
            ParameterError: An option is invalid, or doesn't suit the estimator.
        """
        spec = ModelSpec.of(name, mix, locals())
        origin = StoreOrigin(self._database, spec)
        return Model(FixedHandle(origin, preload) if preload else LiveHandle(origin), adapt)

    @checks_keywords
    def classify(
        self,
        text: Text,
        *,
        prior: str = "documents",
        delta: float | None = None,
        lambdas: Sequence[float] | None = None,
        order: int | None = None,
        smoothing: str | None = None,
        uniform_weight: float | None = None,
        vocab_size: int | None = None,
    ) -> Classification:
        """Rank the models, as classes, for one document.

        Args:
            text: A string or a token list.
            prior: `documents` weighs a class by its share of them, and `uniform` doesn't.
            delta, lambdas, order, smoothing, uniform_weight, vocab_size: As for `model`.

        Returns:
            The best label, and every class's score.

        Raises:
            ModelError: Fewer than two models have text.
        """
        task = classifying(self._database.snapshot, ModelSpec.of(None, None, locals()), prior)
        return next(run(task, [text]))

    @checks_keywords
    def classify_many(
        self,
        texts: Texts,
        *,
        prior: str = "documents",
        delta: float | None = None,
        lambdas: Sequence[float] | None = None,
        order: int | None = None,
        smoothing: str | None = None,
        uniform_weight: float | None = None,
        vocab_size: int | None = None,
    ) -> Iterator[Classification]:
        """Classify many documents, far faster than a loop over `classify`.

        Args:
            texts: Strings or token lists, or a `Path` or `Corpus` of files and table rows.
            prior: As for `classify`.
            delta, lambdas, order, smoothing, uniform_weight, vocab_size: As for `model`.

        Returns:
            A lazy iterator with a ranking for each document, in order.

        Raises:
            ModelError: Fewer than two models have text.
            InputError: A file can't be read.
        """
        task = classifying(self._database.snapshot, ModelSpec.of(None, None, locals()), prior)
        return run(task, documents_of(texts))

    @checks_keywords
    def write_classes(
        self,
        texts: Texts,
        out: StrPath,
        *,
        add_column: AddColumn = (),
        prior: str = "documents",
        delta: float | None = None,
        lambdas: Sequence[float] | None = None,
        order: int | None = None,
        smoothing: str | None = None,
        uniform_weight: float | None = None,
        vocab_size: int | None = None,
        dask: str | None = None,
        progress: ProgressCallback | None = None,
        force: bool = False,
    ) -> Written:
        """Write documents to a new table, whole and in order, with their `predicted` class added.

        Args:
            texts, out, add_column, dask, progress, force: As for `Model.write_scores`.
            prior: As for `classify`.
            delta, lambdas, order, smoothing, uniform_weight, vocab_size: As for `model`.

        Returns:
            How many documents were written.

        Raises:
            ModelError: Fewer than two models have text.
        """
        job = classifying_job(self._database, ModelSpec.of(None, None, locals()), prior, add_column)
        return write(job, texts, out, store_guard(self._database), 1, dask, progress, force)

    @checks_keywords
    def accuracy(
        self,
        labelled: Corpus | Iterable[tuple[Text, str]],
        *,
        prior: str = "documents",
        delta: float | None = None,
        lambdas: Sequence[float] | None = None,
        order: int | None = None,
        smoothing: str | None = None,
        uniform_weight: float | None = None,
        vocab_size: int | None = None,
    ) -> Accuracy:
        """Measure how well the store's models classify documents whose labels are known.

        Args:
            labelled: A `Corpus` with labels, or pairs of a text and its label.
            prior: As for `classify`.
            delta, lambdas, order, smoothing, uniform_weight, vocab_size: As for `model`.

        Returns:
            The accuracy, each class's precision and recall, and the confusion matrix.

        Raises:
            ModelError: Fewer than two models have text.
            InputError: There are no labelled documents.
        """
        task = classifying(self._database.snapshot, ModelSpec.of(None, None, locals()), prior)
        pairs, copies = tee(classify.labelled_documents(labelled))
        results = run(task, (text for text, _ in copies))
        return classify.accuracy(zip((label for _, label in pairs), results, strict=True))

    @checks_keywords
    def sql(
        self,
        query: str,
        parameters: Bindings = (),
        *,
        model: str | None = None,
        mix: Mix | None = None,
        delta: float | None = None,
        lambdas: Sequence[float] | None = None,
        order: int | None = None,
        smoothing: str | None = None,
        uniform_weight: float | None = None,
        vocab_size: int | None = None,
    ) -> QueryResult:
        """Run a read-only query, which may call `prob(word, context)` and `score(text)`.

        Args:
            query: One SQL statement.
            parameters: The values of its placeholders.
            model, mix: The model behind those two functions. The views always show every model.
            delta, lambdas, order, smoothing, uniform_weight, vocab_size: As for `model`.

        Returns:
            A lazy iterator of rows, all from one commit.

        Raises:
            QueryError: The query is invalid, or tries to write.
        """
        spec = ModelSpec.of(model, mix, locals())
        return QueryResult(self._database, query, parameters, sql_functions(spec))

    @checks_keywords
    def check(
        self,
        *,
        dask: str | None = None,
        executor: Executor | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        progress: ProgressCallback | None = None,
        spill_dir: StrPath | None = None,
    ) -> Verdict:
        """Verify the file, and recompute every count from the kept text.

        Args:
            dask, executor, jobs, memory, progress, spill_dir: As for `ingest`.

        Returns:
            Whether all is well, and the problems found. Damage is reported here, not raised.

        Raises:
            ParameterError: An option is invalid.
        """
        with start_workers(dask, executor, jobs, memory, progress, spill_dir) as workers:
            return checking.check(self._database, workers)

    def backup(self, out: StrPath) -> None:
        """Write a compact single-file copy, which can be queried from any read-only place.

        Args:
            out: The copy's path. A file that is there is replaced, once the copy is whole.

        Raises:
            ParameterError: `out` is the store itself, or one of its sources.
        """
        maintenance.backup(self._database, out)

    def upgrade(self, *, tokens_only: bool = False, note: str | None = None) -> Upgrade:
        """Migrate the store to the latest format, as `ngramdb.upgrade` does.

        Args:
            tokens_only: Never keep wording.
            note: A remark for the log.

        Returns:
            The format before and after.
        """
        return upgrade(self.path, tokens_only=tokens_only, note=note)


def create(
    path: StrPath,
    *,
    order: int = 3,
    tokenizer: str = "words",
    lowercase: bool = False,
    vocab: Vocab | None = None,
    tokens_only: bool = False,
) -> Store:
    """Create an empty store. Its settings can't be changed later.

    Args:
        path: Where the file goes.
        order: The longest n-gram to count, from 1 to 10.
        tokenizer: What reads all its text and queries: `words`, `whitespace`, `verbatim`, `chars`,
            `hf:NAME` or `spm:PATH`. The last two are saved in the store.
        lowercase: Read all text in lower case.
        vocab: A file with one token a line, or the tokens. Any other becomes `<unk>`.
        tokens_only: Keep the documents' tokens, but not their wording. `vocab` implies it.

    Returns:
        The open store.

    Raises:
        StoreError: The file exists, or can't be written.
        ParameterError: A setting is invalid.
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
    """Open an existing store.

    Args:
        path: Its file.

    Returns:
        The open store.

    Raises:
        StoreError: The file is missing, is no store, or has a newer format.
    """
    database = Database(path)
    database.verify()
    return Store(database)


def open_or_create(
    path: StrPath,
    *,
    order: int | None = None,
    tokenizer: str | None = None,
    lowercase: bool | None = None,
    vocab: Vocab | None = None,
    tokens_only: bool | None = None,
) -> Store:
    """Open a store, or let its first successful write create it. That is the fastest way to build.

    Args:
        path: Its file.
        order, tokenizer, lowercase, vocab, tokens_only: As for `create`. None accepts what the
            store has.

    Returns:
        The store, whose file may not exist yet.

    Raises:
        StoreError: The file is no store, or has a newer format.
        ParameterError: The store has other settings than those given.
    """
    database = Database(path, _requested(path, order, tokenizer, lowercase, vocab, tokens_only))
    if database.exists:
        database.verify()
    return Store(database)


def upgrade(path: StrPath, *, tokens_only: bool = False, note: str | None = None) -> Upgrade:
    """Migrate a store of an older format, in one transaction. Its first write does that too.

    Args:
        path: Its file.
        tokens_only: Never keep wording. Otherwise a store whose format had no room for it keeps
            that of all text that is read from now on.
        note: A remark for the log.

    Returns:
        The format before and after.

    Raises:
        StoreError: The file is no store, has a newer format, or can't be written.
    """
    return maintenance.upgrade(os.path.realpath(path), tokens_only, note)


def _requested(
    path: StrPath,
    order: int | None,
    tokenizer: str | None,
    lowercase: bool | None,
    vocab: Vocab | None,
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
