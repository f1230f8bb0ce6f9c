"""Reading counts and tokens from a store's tables, as of one commit."""

import json
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property, lru_cache, partial
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np
from cachetools import FIFOCache

from ngramdb._util.arrays import Array, distinct, group_numbers, group_starts, narrowed, paired
from ngramdb._util.open_stores import declare_closed, declare_open, own_files
from ngramdb._util.sorter import Rows
from ngramdb.db import bulk, schema
from ngramdb.db.connection import Connection, retry_while_busy
from ngramdb.db.damage import COUNT, checked_row, checked_rows, damaged
from ngramdb.db.format import format_version, read_settings
from ngramdb.db.lookup import LONGEST_CACHED_LIST, Followers, Lookup, ModelRow, filling_cache
from ngramdb.db.models import Mixtures, read_mixtures, read_models, read_parameters
from ngramdb.db.schema import Table
from ngramdb.lm.smoothing.estimator import LARGEST_TALLIED, CountsOfCounts, Level, summaries
from ngramdb.results import SavedParameters
from ngramdb.settings import MAX_ORDER
from ngramdb.text import tokenizer_of
from ngramdb.text.symbols import NO_ID, RESERVED, START, START_ID, STOP_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.text.tokenizer import Tokenizer
from ngramdb.text.vocabulary import OOV, Vocabulary, WordList, last_with_prefix, outermost
from ngramdb.text.windows import continuing

Derived = TypeVar("Derived")

_CACHED_ITEMS = 24
_VARIABLES = [f"v{n}" for n in range(MAX_ORDER + 1)]
_IMPOSSIBLE_COUNTS = "an n-gram's count doesn't fit the total of its context"
_IMPOSSIBLE_VOCABULARY = "the tokens don't fit a model's unigrams or its vocabulary size"


_CACHED_TEXTS = 50_000

Shared = dict[tuple[type, int], Any]  # by the kind of value, and a model's id
_WHOLE_STORE = 0  # in place of that id


class Snapshot(Lookup):
    """A connection that sees a single commit from `begin` to the end of its transaction.

    It can be reused, and keeps its caches from one use to the next, unless the store has changed.
    """

    def __init__(self, connection: Connection, path: str, shared: Shared | None = None) -> None:
        self.shared = {} if shared is None else shared  # with the store's other snapshots
        self.connection = connection
        self.driver = connection.driver
        self.path = path
        self.revision, self._additions = -1, range(0)
        self._texts: dict[int, str] = {}  # of tokens, by id
        self.file_format = schema.FORMAT_VERSION

    def begin(self, additions: range) -> None:
        """Start reading the latest commit, and drop whatever it makes stale in the caches.

        `additions` are the revisions at which counts only grew. The settings, the tokens' texts
        and the commonest followers outlast those.
        """
        self.driver.execute("BEGIN")
        self._additions = additions
        if is_first := self.revision < 0:  # the file may not be a store at all
            self._read_settings()
        query = "SELECT revision FROM main._settings"
        rows = retry_while_busy(lambda: self.driver.execute(query).fetchall())
        if not is_first and rows == [(self.revision,)]:
            return
        (revision,) = checked_row(rows, f"the settings of {self.path}", COUNT)
        if not (is_first or self._only_grew(self.revision, revision)):
            self._read_settings()
            for name in "_common_lists", "_unused_ids":
                vars(self).pop(name, None)
            self._texts.clear()
        self.models = read_models(self.connection)
        ids = {_WHOLE_STORE, *(row.id for row in self.models.values())}
        for key in [key for key in list(self.shared) if key[1] not in ids]:
            self.shared.pop(key, None)
        self._cache: FIFOCache[Hashable, Any] = FIFOCache(_CACHED_ITEMS)
        self._from_text, self.last_id = cache(self._counted_from_text), cache(self._last_id)
        self.revision = revision
        declare_open(self, own_files(self.path))

    @property
    def is_outdated(self) -> bool:
        """Whether the file has an older format, which this connection sees as the latest."""
        return self.file_format < schema.FORMAT_VERSION

    def drop_overlay(self) -> None:
        """Let the connection see an older format as the file has it."""
        if self.is_outdated:
            query = "SELECT type, name FROM sqlite_temp_master WHERE type != 'index'"
            for kind, name in self.driver.execute(query).fetchall():
                self.driver.execute(f"DROP {kind} temp.{name}")

    def _read_settings(self) -> None:
        """Read the settings, after laying what migrating would change over an older format."""
        self.drop_overlay()
        self.file_format = format_version(self.connection, self.path)
        if self.is_outdated:
            from ngramdb.db.migrating import Overlay

            revision = self.driver.execute("SELECT revision FROM _settings").fetchall()
            made_at, overlay = self.shared.get((Overlay, _WHOLE_STORE), (None, None))
            if made_at != revision:
                overlay = Overlay.of(self.connection, self.path, self.file_format)
                self.shared[Overlay, _WHOLE_STORE] = revision, overlay
            overlay.lay_over(self.connection)
        self.settings = read_settings(self.connection, self.path)

    def only_grew_since(self, revision: int) -> bool:
        """Return True if the commits after a revision are known to have only added text."""
        return self._only_grew(revision, self.revision)

    def _only_grew(self, earlier: int, later: int) -> bool:
        return earlier + 1 in self._additions and later in self._additions

    def close(self) -> None:
        declare_closed(self)
        self.connection.close()

    def cached(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        """Return the value cached under `key`, calling `build` to make it if there is none.

        A value lasts until the store changes, or until it is the oldest of too many.
        """
        try:
            derived: Derived = self._cache[key]
            return derived
        except KeyError:
            pass  # not built here, or an error in `build` would seem to follow from this one
        derived = build()
        with filling_cache:
            self._cache[key] = derived
        return derived

    def lasting(self, model: ModelRow) -> dict[object, Any]:
        """Return a cache that all snapshots of the store share, until a model changes."""
        row, kept = self.shared.get((ModelRow, model.id), (None, {}))
        if row and row.revision > model.revision:  # this snapshot is behind another
            return {}
        if row != model:
            kept.clear()  # old models may linger in cycles, and must not keep their copies
            row, kept = self.shared[ModelRow, model.id] = model, {}
        return cast(dict[object, Any], kept)

    @property
    def is_live(self) -> bool:
        """Whether the store has a write-ahead log, which a backup lacks until it is written."""
        return self.driver.execute("PRAGMA journal_mode").fetchall() == [("wal",)]

    @property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_of(self.settings)

    def restricted(self, tokens: list[str]) -> list[str]:
        """Return the tokens as they would be counted, with `<unk>` for each unknown one."""
        tokens = self.tokenizer.counted(tokens)
        if not self.settings.fixed_vocab:
            return tokens
        pairs = zip(tokens, self.ids(tokens), strict=True)
        return [token if id else UNKNOWN for token, id in pairs]

    def ids(self, tokens: Sequence[str]) -> Array:
        """Return the id of each token, or NO_ID for one that the store lacks."""
        return bulk.token_ids(self.driver, tokens)

    def texts(self, ids: Array) -> list[str]:
        """Return the token that has each id."""
        if len(ids) > _CACHED_TEXTS // 10:
            return bulk.token_texts(self.driver, ids)
        if len(self._texts) > _CACHED_TEXTS:
            self._texts.clear()
        texts, wanted = self._texts, ids.tolist()
        if new := [id for id in wanted if id not in texts]:
            texts.update(zip(new, bulk.token_texts(self.driver, np.array(new)), strict=True))
        return [texts[id] for id in wanted]

    def vocabulary(
        self, models: Sequence[int], prefix: str = "", limit: int | None = None
    ) -> Array:
        """Return the ids of the tokens of any of the models that start with `prefix`.

        They are in text order. With a `limit`, only the first so many are returned.
        """
        last = last_with_prefix(prefix) if prefix else b""  # SQLite sorts blobs after all text
        known = ["true"]
        if not self._hold_every_token(models):
            held = (f"EXISTS (SELECT 1 {rows} AND t1 = id)" for rows in self._unigram_rows(models))
            known = [f"id IN ({UNKNOWN_ID}, {STOP_ID})", *held]
        lists = self.driver.execute(
            "SELECT group_concat(id) FROM (SELECT id FROM _tokens WHERE text BETWEEN ? AND ? "
            f"AND id != {START_ID} AND ({' OR '.join(known)}) ORDER BY text LIMIT ?)",
            (prefix, last, -1 if limit is None else limit),
        ).fetchone()
        ids = _parsed_ids(lists)
        if not prefix and limit is None:
            self._check_vocabulary(models, ids)
        return ids

    def _check_vocabulary(self, models: Sequence[int], ids: Array) -> None:
        """Raise DamageError unless a whole vocabulary has room for all of the models' tokens.

        Callers size their arrays by the vocabulary, and index them by the ids in n-grams.
        """
        largest = ids.max(initial=0)
        if not STOP_ID <= largest <= bulk.last_token_id(self.driver) or any(
            row.vocab_size > len(ids) or self.last_id(row.id) > largest
            for row in self._filled(models)
        ):
            raise damaged(_IMPOSSIBLE_VOCABULARY)

    def _filled(self, models: Sequence[int]) -> list[ModelRow]:
        """Return the rows of those of the models that have n-grams."""
        rows = self.models.values()
        return [row for row in rows if row.id in models and (row.tokens or row.imported_order)]

    def vocabulary_with_any(self, models: Sequence[int], prefixes: Sequence[str]) -> Array:
        """Return the ids of the models' tokens that start with any prefix, prefix by prefix."""
        lists = self.driver.execute(
            "SELECT group_concat(t.id) FROM json_each(?) CROSS JOIN _tokens AS t "
            f"ON text BETWEEN value AND value || ? WHERE t.id > {STOP_ID}",
            (json.dumps(prefixes), last_with_prefix("")),
        ).fetchone()
        ids = _parsed_ids(lists)
        return ids[self.holds(models, ids)]

    def vocab_size(self, models: Sequence[int]) -> int:
        """Return the size of the union of the models' vocabularies."""
        if len(models) == 1:
            return next(row.vocab_size for row in self.models.values() if row.id == models[0])
        if self._hold_every_token(models):
            size = bulk.last_token_id(self.driver) - self._unused_ids - 1  # without <s>
        else:  # only the smaller models are read, as a personal one beside a large one may be
            rows = [row for row in self.models.values() if row.id in models]
            largest = max(rows, key=lambda row: row.vocab_size)
            (own,) = self._unigram_rows([largest.id])
            others = self._unigram_rows([row.id for row in rows if row is not largest])
            ids = " UNION ".join(f"SELECT DISTINCT t1 AS id {each}" for each in others)
            is_new = f"id > {STOP_ID} AND NOT EXISTS (SELECT 1 {own} AND t1 = id)"
            query = f"SELECT count(*) FROM ({ids}) WHERE {is_new}"
            size = max(largest.vocab_size, 2) + int(self.driver.execute(query).fetchone()[0])
        if any(row.vocab_size > size for row in self._filled(models)):
            raise damaged(_IMPOSSIBLE_VOCABULARY)
        return size

    @cached_property
    def _unused_ids(self) -> int:
        """Return how many ids below the last have no token. New tokens never fill those gaps."""
        (tokens,) = self.driver.execute("SELECT count(*) FROM _tokens").fetchone()
        return bulk.last_token_id(self.driver) - int(tokens)

    def holds(self, models: Sequence[int], ids: Array) -> Array:
        """Return whether each of the store's ids is in the vocabulary of any of the models."""
        held = np.full(len(ids), self._hold_every_token(models))
        if not held.all():
            for table, its_models in self._unigram_tables(models).items():
                held[bulk.find(self.driver, table, its_models, ids[None], [])[0]] = True
        return held

    def _hold_every_token(self, models: Sequence[int]) -> bool:
        """Return True if the models together are known to hold every token of the store.

        The store forgets tokens that no model holds, unless they are its fixed vocabulary.
        """
        if len(models) == len(self.models):
            return True
        return self.settings.fixed_vocab and schema.grams[1] in self._unigram_tables(models)

    def _unigram_tables(self, models: Sequence[int]) -> dict[Table, list[int]]:
        """Group models by the table that has their unigrams: that of counts, or of imports."""
        imported = {row.id for row in self.models.values() if row.imported_order}
        tables = defaultdict(list)
        for model in models:
            tables[schema.arpa[1] if model in imported else schema.grams[1]].append(model)
        return tables

    def _unigram_rows(self, models: Sequence[int]) -> list[str]:
        """Return SQL from FROM onwards that selects the models' unigrams, for each table."""
        return [
            f"FROM {table.name} WHERE model IN ({','.join(map(str, ids))})"
            for table, ids in self._unigram_tables(models).items()
        ]

    def unigrams(self, models: Sequence[int], ids: Array) -> Array:
        """Return the raw count of each token, added up over the models."""
        places, (counts,) = bulk.find(self.driver, schema.grams[1], models, ids[None], ["raw"])
        pooled = np.zeros(len(ids), np.int64)
        np.add.at(pooled, places, counts)
        return pooled

    def counts_of_counts(self, model: int) -> CountsOfCounts:
        """Return how many of a model's n-grams of each order have each small count."""
        tallies = [
            [[0] * (LARGEST_TALLIED + 2) for _ in range(self.settings.order)] for _ in schema.KINDS
        ]
        query = "SELECT n, adjusted, count, ngrams FROM _counts_of_counts WHERE model = ?"
        rows = self.driver.execute(query, [model])
        columns = range(1, self.settings.order + 1), range(2), range(LARGEST_TALLIED + 2), COUNT
        for n, adjusted, count, ngrams in checked_rows(rows, "_counts_of_counts", *columns):
            tallies[adjusted][n - 1][count] = ngrams
        return CountsOfCounts(*tallies)

    @property
    def mixtures(self) -> Mixtures:
        """Return the weights of each saved mixture."""
        return self.cached("mixtures", partial(read_mixtures, self.connection))

    def saved_parameters(self, model: ModelRow) -> list[SavedParameters]:
        """Return the parameters that were tuned for a model, for each estimator and order."""
        return read_parameters(self.connection, model)

    def levels(self, model: int | Array, windows: Array, raw_from: int) -> list[Level]:
        """Return the levels as `Lookup.levels` does. `model` may be an id for each window."""
        levels: list[Level] = []
        ngrams: Array = np.empty(0)  # the distinct n-grams of the level below, after their model
        ranks: Array = np.empty(0)  # each window's place among them
        models = np.broadcast_to(np.asarray(model, np.int32), windows.shape[1])
        continues = continuing(windows) & (windows[-2:][0] != START_ID)
        continues[1:] &= models[1:] == models[:-1]
        for n in range(1, len(windows) + 1):
            kind = schema.KINDS[n < raw_from]
            short = windows[-n] == NO_ID
            asked = ~short
            if levels:
                # A context or n-gram is absent if its prefix or suffix is, so few are asked for.
                below = levels[-1]
                asked &= below.total > 0
                if below.order >= raw_from or (isinstance(model, int) and self._from_text(model)):
                    asked &= ~continues | np.roll(below.count > 0, 1)
            places = np.flatnonzero(asked)
            # Ranking by the first token and the rank of the rest takes one sort at any order.
            suffixes = [ranks.take(places)] if levels else []
            keys, inverse = distinct(
                np.stack([models.take(places), windows[-n].take(places), *suffixes])
            )
            ngrams = np.vstack([keys[:2], ngrams[1:].take(keys[2], axis=1)]) if levels else keys
            possible = np.ones(ngrams.shape[1], bool)
            if levels:
                possible[inverse[below.count.take(places) == 0]] = False
            figures = self._counts_and_summaries(ngrams, kind, possible)
            # The last column is for the windows that were not asked about.
            figures = np.hstack([narrowed(figures), np.zeros((len(figures), 1), np.int32)])
            ranks = np.full(len(short), -1, np.int32)
            ranks[places] = inverse
            levels.append(Level(n, short, *figures.take(ranks, axis=1)))
        return levels

    def _counts_and_summaries(self, ngrams: Array, kind: str, possible: Array) -> Array:
        """Return the count of each n-gram, and its context's total, followers, once and twice.

        The n-grams are sorted, and start with their model's id. `kind` is "raw" or "adjusted".
        N-grams that are not `possible` are known to be absent, and need not be looked up.
        """
        n = len(ngrams) - 1
        starts = group_starts(ngrams[:-1])
        contexts = ngrams[:-1].take(starts, axis=1)
        parents = group_numbers(starts, ngrams.shape[1])
        columns = [f"{kind}_{figure}" for figure in schema.SUMMARY]
        summed = bulk.get(self.driver, schema.contexts[n], None, contexts, columns)

        counts = np.zeros(ngrams.shape[1], np.int64)
        wanted = np.flatnonzero(possible & (summed[0] > 0).take(parents))
        keys = ngrams.take(wanted, axis=1)
        counts[wanted] = bulk.get(self.driver, schema.grams[n], None, keys, [kind])[0]

        # A context without a summary has few followers, and reading them gives the counts too.
        rest = np.flatnonzero(summed[0] == 0)
        keys = contexts.take(rest, axis=1)
        places, (ids, seen) = bulk.find(self.driver, schema.grams[n], None, keys, [f"t{n}", kind])
        owners = rest.take(places)
        starts = group_starts(owners[None])
        summed[:, owners[starts]] = summaries(seen, starts)
        if len(owners):
            held, sought = paired(owners, ids), paired(parents, ngrams[-1])
            rows = np.searchsorted(held[:-1], sought)
            counts += seen.take(rows) * (held.take(rows) == sought)
        figures = np.vstack([counts, summed.take(parents, axis=1)])
        if (counts > figures[1]).any() or (summed[2] + summed[3] > summed[1]).any():
            raise damaged(_IMPOSSIBLE_COUNTS)
        return figures

    def _counted_from_text(self, model: int) -> bool:
        """Return whether each of a model's shorter n-grams has a left neighbour, as in real text.

        A count file doesn't promise that.
        """
        tallies = self.counts_of_counts(model)
        pairs = zip(tallies.raw[:-1], tallies.adjusted, strict=False)
        return all(sum(raw) == sum(adjusted) for raw, adjusted in pairs)

    def ngram_levels(self, model: int, ngram: tuple[int, ...], raw_from: int) -> list[Level]:
        levels = []
        arguments = dict(zip(_VARIABLES, (model, *ngram), strict=False))
        rows = self.driver.execute(_ngram_levels_query(len(ngram), raw_from), arguments).fetchall()
        for n, count, total, followers, once, twice in rows:
            count = count or 0
            # Checked in line, since `checked_rows` would slow every single query.
            if not (
                type(count) is type(total) is type(followers) is type(once) is type(twice) is int
                and 0 <= count <= total >= followers >= once + twice >= 0
            ):
                raise damaged(_IMPOSSIBLE_COUNTS)
            levels.append(Level(n, False, count, total, followers, once, twice))
        return levels

    def counts_after(
        self, model: int, contexts: Sequence[tuple[int, ...]], adjusted: Sequence[bool], ids: Array
    ) -> Array:
        if not (contexts and len(ids)):
            return np.zeros((len(contexts), len(ids)), np.int64)
        lists = ", ".join(
            f"group_concat(coalesce((SELECT {schema.KINDS[kind]} FROM _grams_{len(context) + 1} "
            f"WHERE model = ? {''.join(f'AND t{n + 1} = ? ' for n in range(len(context)))}"
            f"AND t{len(context) + 1} = value), 0))"
            for context, kind in zip(contexts, adjusted, strict=True)
        )
        arguments = [*chain.from_iterable((model, *each) for each in contexts), str(ids.tolist())]
        found = self.driver.execute(f"SELECT {lists} FROM json_each(?)", arguments).fetchone()
        return bulk.integers(found)

    def followers(self, model: int, contexts: Array, adjusted: bool) -> Followers:
        n = len(contexts) + 1
        columns = [f"t{n}", schema.KINDS[adjusted]]
        places, (ids, counts) = bulk.find(self.driver, schema.grams[n], [model], contexts, columns)
        return Followers(places, bulk.checked_ids(ids, self.last_id(model)), counts)

    def commonest_followers(
        self, model: int, context: tuple[int, ...], adjusted: bool, limit: int
    ) -> tuple[Array, Array]:
        n, kind = len(context) + 1, schema.KINDS[adjusted]
        lists = self.driver.execute(
            f"SELECT group_concat(t{n}), group_concat({kind}) FROM (SELECT t{n}, {kind} "
            f"FROM _grams_{n} WHERE {_key_condition(range(1, n))} "
            f"ORDER BY {kind} DESC LIMIT {limit})",
            dict(zip(_VARIABLES, (model, *context), strict=False)),
        ).fetchone()
        ids, counts = bulk.integers(lists)
        return bulk.checked_ids(ids), counts

    def ngrams(self, model: int, n: int, adjusted: bool) -> Iterator[Rows]:
        """Yield a model's n-grams of one order in key order, with their counts.

        Raise DamageError for rows that are out of order, too few or too many, or have a stray id.
        """
        counts = schema.KINDS if adjusted else ["raw"]
        missing = self.counts_of_counts(model).ngrams[n - 1]
        for rows in bulk.scan(self.driver, schema.grams[n], model, counts):
            missing -= len(rows)
            yield rows
        if missing:
            raise damaged(f"_grams_{n} doesn't have as many rows as _counts_of_counts records")

    def _last_id(self, model: int) -> int:
        """Return the largest token id that a counted or imported model's n-grams may hold."""
        (table,) = self._unigram_tables([model])
        return bulk.last_unigram_id(self.driver, table, model)


def _parsed_ids(lists: Sequence[str | None]) -> Array:
    """Return the token ids that a query has joined with `group_concat`."""
    return bulk.checked_ids(bulk.integers(lists)[0]).astype(np.int32)


def _key_condition(variables: Sequence[int]) -> str:
    """Return SQL that matches the model to variable 0, and the first tokens to `variables`."""
    tokens = (f"t{place} = :{_VARIABLES[v]}" for place, v in enumerate(variables, 1))
    return " AND ".join([f"model = :{_VARIABLES[0]}", *tokens])


@cache
def _ngram_levels_query(order: int, raw_from: int) -> str:
    """Return SQL that gives a row for each order of one n-gram, with the fields of its Level."""
    selects = []
    for n in range(1, order + 1):
        kind = schema.KINDS[n < raw_from]
        variables = range(order - n + 1, order + 1)
        count = f"{n}, (SELECT {kind} FROM _grams_{n} WHERE {_key_condition(variables)})"
        context = _key_condition(variables[:-1])
        summary = ", ".join(f"{kind}_{figure}" for figure in schema.SUMMARY)
        sums = ", ".join(f"coalesce(sum({kind}{test}), 0)" for test in ("", ">0", "=1", "=2"))
        selects.append(
            f"SELECT * FROM (SELECT {count}, {summary} FROM _contexts_{n} WHERE {context} "
            f"UNION ALL SELECT {count}, {sums} FROM _grams_{n} WHERE {context} LIMIT 1)"
        )
    return " UNION ALL ".join(selects)


class StoredVocabulary(Vocabulary):
    """The union of the vocabularies of some of a store's models, under the store's ids."""

    def __init__(self, snapshot: Snapshot, models: Sequence[int]) -> None:
        self._snapshot, self._models = snapshot, models
        self._size = snapshot.vocab_size(models)
        self._first = lru_cache(64)(partial(snapshot.vocabulary, models))
        self._with_any = lru_cache(16)(partial(snapshot.vocabulary_with_any, models))

    def __len__(self) -> int:
        return self._size

    def encode(self, tokens: Sequence[str]) -> Array:
        ids = self._snapshot.ids(tokens)
        if len(self._models) < len(self._snapshot.models):  # all of them would hold every token
            ids[(ids > STOP_ID) & ~self._snapshot.holds(self._models, ids)] = NO_ID
        ids[ids == NO_ID] = OOV
        return ids

    def decode(self, ids: Array) -> list[str]:
        return self._snapshot.texts(ids)

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        if limit is not None and limit <= LONGEST_CACHED_LIST:
            return self._first(prefix, limit)
        return self._snapshot.vocabulary(self._models, prefix, limit)

    def starting_with_any(self, prefixes: tuple[str, ...]) -> Array:
        return self._with_any(outermost(prefixes))

    def in_memory(self) -> WordList:
        """Return a copy that has the same ids, and needs nothing more from the store."""
        words = self.decode(self.ids)
        if any(map(operator.ge, words, words[1:])) or not RESERVED.keys() <= {START, *words}:
            raise damaged("a token is missing, repeated or out of order")
        return WordList(words, self.ids.tolist())
