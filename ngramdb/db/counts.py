"""Reading a model's counts from a store's tables: of given n-grams, of followers, or all."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain

import numpy as np

from ngramdb._util.arrays import Array, distinct, group_numbers, group_starts, narrowed, paired
from ngramdb._util.sorter import KeyedRows
from ngramdb.db import bulk, schema
from ngramdb.db.damage import damaged
from ngramdb.db.lookup import LONGEST_CACHED_LIST, Followers, Lookup
from ngramdb.db.snapshot import Snapshot
from ngramdb.lm.smoothing.estimator import Level, summaries
from ngramdb.settings import MAX_ORDER
from ngramdb.text.symbols import NO_ID, START_ID
from ngramdb.text.windows import Ngram, continuing

_VARIABLES = [f"v{n}" for n in range(MAX_ORDER + 1)]  # a model's id, and then an n-gram's tokens
_IMPOSSIBLE = "an n-gram's count doesn't fit the total of its context"


class StoredCounts(Lookup):
    """One model's counts in a snapshot. The orders below `raw_from` have adjusted counts."""

    def __init__(self, snapshot: Snapshot, model: int, raw_from: int = 1) -> None:
        self._snapshot, self._driver = snapshot, snapshot.driver
        self._model, self.raw_from = model, raw_from

    def kind(self, n: int) -> str:
        """Return the name of the column that has the counts of order n."""
        return schema.KINDS[n < self.raw_from]

    def levels(self, windows: Array, models: Array | None = None) -> list[Level]:
        """Return the levels as `Lookup.levels` does. `models` may give a model for each window."""
        self._snapshot.windows_looked_up += windows.shape[1]
        is_own = models is None
        if models is None:
            models = np.broadcast_to(np.int32(self._model), windows.shape[1])
        levels: list[Level] = []
        ngrams: Array = np.empty(0)  # the distinct n-grams of the level below, after their model
        ranks: Array = np.empty(0)  # each window's place among them
        continues = continuing(windows) & (windows[-2:][0] != START_ID)
        continues[1:] &= models[1:] == models[:-1]
        for n in range(1, len(windows) + 1):
            short = windows[-n] == NO_ID
            asked = ~short
            if levels:
                # A context or n-gram is absent if its prefix or suffix is, so few are asked for.
                below = levels[-1]
                asked &= below.total > 0
                if below.order >= self.raw_from or (is_own and self._is_from_text):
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
            figures = narrowed(self._counts_and_summaries(ngrams, possible))
            # The last column is for the windows that were not asked about.
            figures = np.hstack([figures, np.zeros((len(figures), 1), np.int32)])
            ranks = np.full(len(short), -1, np.int32)
            ranks[places] = inverse
            levels.append(Level(n, short, *figures.take(ranks, axis=1)))
        return levels

    def ngram_levels(self, ngram: Ngram) -> list[Level]:
        levels, query = [], _ngram_levels_query(len(ngram), self.raw_from)
        rows = self._driver.execute(query, self._variables(ngram)).fetchall()
        for n, count, total, followers, once, twice in rows:
            count = count or 0
            # Checked in line, since `checked_rows` would slow every single query.
            if not (
                type(count) is type(total) is type(followers) is type(once) is type(twice) is int
                and 0 <= count <= total >= followers >= once + twice >= 0
            ):
                raise damaged(_IMPOSSIBLE)
            levels.append(Level(n, False, count, total, followers, once, twice))
        return levels

    def counts_after(self, contexts: Sequence[Ngram], ids: Array) -> Array:
        if not (contexts and len(ids)):
            return np.zeros((len(contexts), len(ids)), np.int64)
        lists = ", ".join(
            f"group_concat(coalesce((SELECT {self.kind(n)} FROM _grams_{n} WHERE model = ? "
            f"{''.join(f'AND t{place} = ? ' for place in range(1, n))}AND t{n} = value), 0))"
            for n in (len(context) + 1 for context in contexts)
        )
        arguments = [*chain(*((self._model, *each) for each in contexts)), str(ids.tolist())]
        found = self._driver.execute(f"SELECT {lists} FROM json_each(?)", arguments).fetchone()
        return bulk.integers(found)

    def followers(self, contexts: Array) -> Followers:
        n = len(contexts) + 1
        table, columns = schema.grams[n], [f"t{n}", self.kind(n)]
        if contexts.shape[1] == 1:  # as in sampling, which this makes a quarter faster
            lists = ", ".join(f"group_concat({column})" for column in columns)
            query = f"SELECT {lists} FROM {table.name} WHERE {_key_condition(range(1, n))}"
            found = self._driver.execute(query, self._variables(tuple(contexts[:, 0].tolist())))
            ids, counts = bulk.integers(found.fetchone())
            places = np.zeros(len(ids), np.int64)
        else:
            places, (ids, counts) = bulk.find(self._driver, table, [self._model], contexts, columns)
        return Followers(places, bulk.checked_ids(ids, self.last_id), counts)

    def commonest(self, context: Ngram, level: Level, width: int) -> tuple[Array, int]:
        """Return common followers as `Lookup.commonest` does, from a list that outlasts additions.

        It is reused, with a higher bound, until the context's total has grown by a quarter of that.
        """
        n, kind, lists = level.order, self.kind(level.order), self._snapshot.while_growing
        key = self._model, context, kind, width
        with suppress(KeyError):
            ids, ceiling, total = lists[key]
            if (growth := level.total - total) <= ceiling // 4:
                return ids, ceiling + growth
        found = self._driver.execute(
            f"SELECT group_concat(t{n}), group_concat({kind}) FROM (SELECT t{n}, {kind} "
            f"FROM _grams_{n} WHERE {_key_condition(range(1, n))} "
            f"ORDER BY {kind} DESC LIMIT {width})",
            self._variables(context),
        )
        ids, counts = bulk.integers(found.fetchone())
        ids, ceiling = bulk.checked_ids(ids), int(counts.min()) if level.followers > width else 0
        if width <= LONGEST_CACHED_LIST:
            lists[key] = ids, ceiling, level.total
        return ids, ceiling

    def pooled(self, models: Sequence[int], ids: Array) -> Array:
        """Return the raw count of each token, added up over several models."""
        places, (counts,) = bulk.find(self._driver, schema.grams[1], models, ids[None], ["raw"])
        pooled = np.zeros(len(ids), np.int64)
        np.add.at(pooled, places, counts)
        return pooled

    def ngrams(self, n: int, kinds: list[str], jobs: int) -> Iterator[KeyedRows]:
        """Yield all the n-grams of one order in key order, with some kinds of count.

        Raise DamageError for rows that are out of order, too few or too many, or have a stray id.
        """
        missing, lend = self.sizes[n - 1], self._snapshot.pinned()

        def fetch(query: str, arguments: Sequence[int]) -> Array:
            with lend() as snapshot:
                return bulk.integers(snapshot.driver.execute(query, arguments).fetchone())

        for rows in bulk.scan(self._driver, schema.grams[n], self._model, kinds, fetch, jobs):
            missing -= len(rows)
            yield rows
        if missing:
            raise damaged(f"_grams_{n} doesn't have as many rows as _counts_of_counts records")

    @cached_property
    def sizes(self) -> list[int]:
        """Return the number of n-grams of each order."""
        return self._snapshot.counts_of_counts(self._model).ngrams

    @cached_property
    def last_id(self) -> int:
        """Return the largest token id that the model's n-grams may hold."""
        return bulk.last_unigram_id(self._driver, schema.grams[1], self._model)

    @cached_property
    def _is_from_text(self) -> bool:
        """Return whether each shorter n-gram has a left neighbour, which a count list may lack."""
        tallies = self._snapshot.counts_of_counts(self._model)
        pairs = zip(tallies.raw[:-1], tallies.adjusted, strict=False)
        return all(sum(raw) == sum(adjusted) for raw, adjusted in pairs)

    def _variables(self, ngram: Ngram) -> dict[str, int]:
        return dict(zip(_VARIABLES, (self._model, *ngram), strict=False))

    def _counts_and_summaries(self, ngrams: Array, possible: Array) -> Array:
        """Return the count of each n-gram, and its context's total, followers, once and twice.

        The n-grams are sorted, and start with their model's id. Those that are not `possible` are
        known to be absent, and need not be looked up.
        """
        n, driver = len(ngrams) - 1, self._driver
        kind, starts = self.kind(n), group_starts(ngrams[:-1])
        contexts = ngrams[:-1].take(starts, axis=1)
        parents = group_numbers(starts, ngrams.shape[1])
        columns = [f"{kind}_{figure}" for figure in schema.SUMMARY]
        summed = bulk.get(driver, schema.contexts[n], None, contexts, columns)

        counts = np.zeros(ngrams.shape[1], np.int64)
        wanted = np.flatnonzero(possible & (summed[0] > 0).take(parents))
        keys = ngrams.take(wanted, axis=1)
        counts[wanted] = bulk.get(driver, schema.grams[n], None, keys, [kind])[0]

        # A context without a summary has few followers, and reading them gives the counts too.
        rest = np.flatnonzero(summed[0] == 0)
        keys = contexts.take(rest, axis=1)
        places, (ids, seen) = bulk.find(driver, schema.grams[n], None, keys, [f"t{n}", kind])
        owners = rest.take(places)
        starts = group_starts(owners[None])
        summed[:, owners[starts]] = summaries(seen, starts)
        if len(owners):
            held, sought = paired(owners, ids), paired(parents, ngrams[-1])
            rows = np.searchsorted(held[:-1], sought)
            counts += seen.take(rows) * (held.take(rows) == sought)
        figures = np.vstack([counts, summed.take(parents, axis=1)])
        if (counts > figures[1]).any() or (summed[2] + summed[3] > summed[1]).any():
            raise damaged(_IMPOSSIBLE)
        return figures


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
