"""Reading a model's counts from a store's tables: of given n-grams, the commonest, or all.

In counts of text, no n-gram is commoner than its context or any of its tokens. So the n-grams that
reach some count are found an order at a time, among the followers of those that reach it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, compress
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, distinct, group_numbers, group_starts, narrowed, paired
from ngramdb._util.sorter import KeyedRows
from ngramdb.db import bulk, schema
from ngramdb.db.connection import allow_interrupts
from ngramdb.db.damage import COUNT, ID, checked_rows, damaged
from ngramdb.db.lookup import LONGEST_CACHED_LIST, Followers, Lookup, ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.lm.smoothing.estimator import Level, summaries
from ngramdb.results import NgramCount
from ngramdb.settings import MAX_ORDER
from ngramdb.text.chunks import is_count_list
from ngramdb.text.symbols import NO_ID, START, START_ID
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


# Given some tokens, it returns a mask for each place of an n-gram of those that may stand there.
Allowed = Callable[[list[str]], list[Array]]

_RARE = 40  # so many n-grams reach a lower count that one scan of the table is quicker
_TOKENS_PER_TEXT = 500  # with fewer, it is quicker too than asking whether each text is a list


def commonest(
    snapshot: Snapshot,
    model: ModelRow,
    n: int,
    given: dict[int, int],
    allowed: Allowed | None,
    k: int,
) -> list[NgramCount]:
    """Return a model's `k` commonest n-grams that have the `given` id at each place, from 0.

    Ties go by their text.
    """
    allow_interrupts(snapshot.driver)
    least = int(model.tokens / (5000 if allowed else 1000) / math.sqrt(k))  # guesses the k-th count
    if not given and least >= _RARE and is_only_text(snapshot, model):
        while least >= _RARE:
            tests = _tests(common_tokens(snapshot, model, least), allowed) if allowed else [""] * n
            if len(found := _listed(snapshot, _by_context(model, tests, least), n, k)) == k:
                return found
            least //= 5
    tests = [f" AND t{place + 1} = {id}" for place, id in given.items()]
    if allowed:
        tokens = snapshot.driver.execute("SELECT id, text FROM _tokens")
        tests += _tests(checked_rows(tokens, "a token", ID, str), allowed)
    rows = f"FROM _grams_{n} WHERE model = {model.id}{''.join(tests)} AND raw >="
    # Finding the k-th count first spares most rows the join with their texts. Most n-grams are
    # rare, and testing their tokens would take longer than a second scan.
    for floor in (5, 0) if allowed else (0,):
        query = f"SELECT raw {rows} {floor} ORDER BY raw DESC LIMIT 1 OFFSET {k - 1}"
        if kth := checked_rows(snapshot.driver.execute(query), "an n-gram", COUNT):
            break
    return _listed(snapshot, f"SELECT * {rows} {kth[0][0] if kth else 0}", n, k)


def _tests(tokens: list[Any], allowed: Allowed) -> list[str]:
    """Return SQL that keeps tokens out of each place, given rows that start with id and text."""
    tests = []
    for place, mask in enumerate(allowed([row[1] for row in tokens]), 1):
        ids = (str(row[0]) for row in compress(tokens, (~mask).tolist()))
        tests.append(f" AND t{place} NOT IN ({','.join(ids)})")
    return tests


def _by_context(model: ModelRow, tests: list[str], least: int) -> str:
    """Return SQL for the n-grams of a text that reach a count, and pass a test at each place."""
    rows = f"WHERE model = {model.id} AND raw >= {least}"
    unigrams = f"SELECT t1, raw FROM _grams_1 {rows} UNION SELECT {START_ID}, 0"
    steps, key = [f"common_1 AS (SELECT * FROM ({unigrams}) WHERE true{tests[0]})"], "t1"
    for n, test in enumerate(tests[1:], 2):
        followers = f"_grams_{n} {rows}{test} AND ({key}) IN (SELECT {key} FROM common_{n - 1})"
        steps.append(f"common_{n} AS (SELECT * FROM {followers})")
        key += f", t{n}"
    return f"WITH {', '.join(steps)} SELECT * FROM common_{len(tests)} WHERE raw"


def _listed(snapshot: Snapshot, query: str, n: int, k: int) -> list[NgramCount]:
    """Return the k commonest of the n-grams that a query gives."""
    places = range(1, n + 1)
    texts = ", ".join(f"(SELECT text FROM _tokens WHERE id = t{i}) AS w{i}" for i in places)
    order = ", ".join(f"w{i}" for i in places)
    rows = snapshot.driver.execute(
        f"SELECT raw, {texts} FROM ({query}) ORDER BY raw DESC, {order} LIMIT ?", [k]
    )
    found = checked_rows(rows, "an n-gram", COUNT, *[str] * n)
    return [NgramCount(" ".join(tokens), count) for count, *tokens in found]


def is_only_text(snapshot: Snapshot, model: ModelRow) -> bool:
    """Return True if a model is known to hold no count list, whose counts may be anything."""
    texts = f"SELECT id FROM _texts WHERE model = {model.id}"
    ((number,),) = snapshot.driver.execute(f"SELECT count(*) FROM ({texts})").fetchall()
    if model.imported_order or number > 1 + model.tokens // _TOKENS_PER_TEXT:
        return False
    query = f"SELECT substr(data, 1, 1024) FROM _chunks WHERE position = 0 AND text IN ({texts})"
    heads = checked_rows(snapshot.driver.execute(query), "a piece of kept text", bytes)
    return not any(is_count_list(head) for (head,) in heads)


def common_tokens(snapshot: Snapshot, model: ModelRow, least: int) -> list[tuple[int, str, int]]:
    """Return the id, text and count of `<s>`, and of each token that reaches a count."""
    rows = snapshot.driver.execute(
        "SELECT id, text, raw FROM _grams_1 CROSS JOIN _tokens ON id = t1 "
        "WHERE model = ? AND raw >= ?",
        (model.id, least),
    )
    return [(START_ID, START, model.sentences), *checked_rows(rows, "a token", ID, str, COUNT)]


def common_bigrams(snapshot: Snapshot, model: ModelRow, least: int) -> Iterator[Array]:
    """Yield the bigrams that reach a count, in blocks, as rows of two ids and the count."""
    allow_interrupts(snapshot.driver)
    query = (
        "SELECT group_concat(t1), group_concat(t2), group_concat(raw) FROM _grams_2 "
        "WHERE model = ? AND t1 >= ? AND t1 < ? AND raw >= ?"
    )
    for bits in range(ID[-1].bit_length()):  # earlier tokens are commoner, and have more followers
        found = snapshot.driver.execute(query, (model.id, 1 << bits, 2 << bits, least))
        yield bulk.integers(found.fetchone())
