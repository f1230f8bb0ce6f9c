"""Lookups in SQL, on a read-only connection."""

import json
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import sqlalchemy as sa

from ngramdb._util.arrays import Array, distinct, group_numbers, group_starts, narrowed, paired
from ngramdb._util.open_stores import declare_closed, declare_open
from ngramdb.counting.rows import Rows
from ngramdb.counting.windows import continuing
from ngramdb.results import SavedParameters
from ngramdb.smoothing.counts import LARGEST_TALLIED, CountsOfCounts, Level
from ngramdb.storage import bulk
from ngramdb.storage.connection import Connection, own_files, patiently
from ngramdb.storage.layout import schema
from ngramdb.storage.layout.format import read_settings
from ngramdb.storage.lookup.base import Followers, Lookup, ModelRow, last_with_prefix, summaries
from ngramdb.tokens.symbols import NO_ID, START_ID, STOP_ID, UNKNOWN_ID


class Snapshot(Lookup):
    """A connection that sees one commit from `begin` to `end`, and keeps its cache if it can."""

    def __init__(self, connection: Connection, path: str) -> None:
        self.connection = connection
        self.driver = connection.driver
        self.path = path
        self.revision = -1

    def begin(self) -> None:
        self.driver.execute("BEGIN")
        revision = self._revision() if self.revision >= 0 else None
        if revision != self.revision:
            self.settings = read_settings(self.connection, self.path)
            rows = self.connection.core.execute(sa.select(schema.models).order_by("name"))
            self.models = {row.name: ModelRow(*row) for row in rows}
            self.cache = {}
            self._from_text: dict[int, bool] = {}
            self.revision = self._revision()
            declare_open(self, own_files(self.path))

    def end(self) -> None:
        self.driver.rollback()

    def close(self) -> None:
        declare_closed(self)
        self.connection.close()

    def _revision(self) -> int:
        rows = patiently(lambda: self.driver.execute("SELECT revision FROM _settings").fetchall())
        return int(rows[0][0])

    def ids(self, tokens: Sequence[str]) -> Array:
        return bulk.token_ids(self.driver, tokens)

    def texts(self, ids: Array) -> list[str]:
        return bulk.token_texts(self.driver, ids)

    def vocabulary(
        self, models: Sequence[int], prefix: str = "", limit: int | None = None
    ) -> Array:
        known = (
            f"id IN ({UNKNOWN_ID}, {STOP_ID}) OR EXISTS "
            f"(SELECT 1 FROM _grams_1 WHERE model IN ({_listed(models)}) AND t1 = id)"
        )
        if self.settings.fixed_vocab or len(models) == len(self.models):
            known = f"id != {START_ID}"
        cursor = self.driver.execute(
            f"SELECT id FROM _tokens WHERE text BETWEEN ? AND ? AND ({known}) "
            "ORDER BY text LIMIT ?",
            (prefix, last_with_prefix(prefix), -1 if limit is None else limit),
        )
        return np.fromiter((token for (token,) in cursor), np.int32)

    def vocab_size(self, models: Sequence[int]) -> int:
        if len(models) == 1 or self.settings.fixed_vocab:
            return next(row.vocab_size for row in self.models.values() if row.id == models[0])
        words = f"SELECT count(*) FROM _tokens WHERE id > {STOP_ID}"
        if len(models) < len(self.models):
            words = (
                "SELECT count(DISTINCT t1) FROM _grams_1 "
                f"WHERE model IN ({_listed(models)}) AND t1 > {STOP_ID}"
            )
        return int(self.driver.execute(words).fetchone()[0]) + 2

    def unigrams(self, models: Sequence[int], ids: Array) -> Array:
        places, (counts,) = bulk.find(self.driver, schema.grams[1], models, ids[None], ["raw"])
        pooled = np.zeros(len(ids), np.int64)
        np.add.at(pooled, places, counts)
        return pooled

    def counts_of_counts(self, model: int) -> CountsOfCounts:
        tallies = np.zeros((2, self.settings.order, LARGEST_TALLIED + 2), np.int64)
        for rows in bulk.scan(self.driver, schema.counts_of_counts, model):
            n, adjusted, count = rows.keys
            tallies[adjusted, n - 1, count] = rows.values[0]
        return CountsOfCounts(*tallies.tolist())

    def saved_parameters(self, model: ModelRow) -> list[SavedParameters]:
        rows = self.driver.execute(
            "SELECT smoothing, n, json, revision FROM _parameters WHERE model = ? ORDER BY 1, 2",
            [model.id],
        )
        return [
            SavedParameters(smoothing, order, json.loads(text), revision != model.revision)
            for smoothing, order, text, revision in rows
        ]

    def levels(self, model: int, windows: Array, raw_from: int) -> list[Level]:
        levels: list[Level] = []
        ngrams: Array = np.empty(0)  # the distinct n-grams of the level below
        ranks: Array = np.empty(0)  # each window's place among them
        continues = continuing(windows) & (windows[-2:][0] != START_ID)
        for n in range(1, len(windows) + 1):
            kind = schema.count_column(n < raw_from)
            asked = ~(short := windows[-n] == NO_ID)
            if levels:
                # A context or n-gram is absent if its prefix or suffix is, so few are asked for.
                below = levels[-1]
                asked &= below.total > 0
                if below.order >= raw_from or self._counted_from_text(model):
                    asked &= ~continues | np.roll(below.count > 0, 1)
            places = np.flatnonzero(asked)
            # Ranking by the first token and the rank of the rest takes one sort at any order.
            suffixes = [ranks.take(places)] if levels else []
            keys, inverse = distinct(np.stack([windows[-n].take(places), *suffixes]))
            ngrams = np.vstack([keys[:1], ngrams.take(keys[1], axis=1)]) if levels else keys
            possible = np.ones(ngrams.shape[1], bool)
            if levels:
                possible[inverse[below.count.take(places) == 0]] = False
            figures = self._figures(model, ngrams, kind, possible)
            # The last column is for the windows that were not asked about.
            figures = np.pad(narrowed(figures), [(0, 0), (0, 1)])
            ranks = np.full(len(short), -1, np.int32)
            ranks[places] = inverse
            levels.append(Level(n, short, *figures.take(ranks, axis=1)))
        return levels

    def _figures(self, model: int, ngrams: Array, kind: str, possible: Array) -> Array:
        """The count of each sorted n-gram, and its context's total, followers, once and twice."""
        n, starts = len(ngrams), group_starts(ngrams[:-1])
        contexts = ngrams[:-1].take(starts, axis=1)
        parents = group_numbers(starts, ngrams.shape[1])
        columns = [f"{kind}_{figure}" for figure in schema.SUMMARY]
        summed = bulk.get(self.driver, schema.contexts[n], model, contexts, columns)

        counts = np.zeros(ngrams.shape[1], np.int64)
        wanted = np.flatnonzero(possible & (summed[0] > 0).take(parents))
        keys = ngrams.take(wanted, axis=1)
        counts[wanted] = bulk.get(self.driver, schema.grams[n], model, keys, [kind])[0]

        # A context without a summary has few followers, and reading them gives the counts too.
        rest = np.flatnonzero(summed[0] == 0)
        seen = self.followers(model, contexts.take(rest, axis=1), kind == "adjusted")
        owners = rest.take(seen.places)
        starts = group_starts(owners[None])
        summed[:, owners[starts]] = summaries(seen.counts, starts)
        if len(owners):
            held, sought = paired(owners, seen.ids), paired(parents, ngrams[-1])
            rows = np.searchsorted(held[:-1], sought)
            counts += seen.counts.take(rows) * (held.take(rows) == sought)
        return np.vstack([counts, summed.take(parents, axis=1)])

    def _counted_from_text(self, model: int) -> bool:
        """Whether every n-gram has a left neighbour, which a count file doesn't promise."""
        if model not in self._from_text:
            tallies = self.counts_of_counts(model)
            pairs = zip(tallies.raw[:-1], tallies.adjusted, strict=False)
            self._from_text[model] = all(sum(raw) == sum(adjusted) for raw, adjusted in pairs)
        return self._from_text[model]

    def levels_of(self, model: int, ngram: tuple[int, ...], raw_from: int) -> list[Level]:
        levels = []
        rows = self.driver.execute(_single_query(len(ngram), raw_from), (model, *ngram))
        for n, count, total, followers, once, twice in rows:
            levels.append(Level(n, False, count or 0, total, followers, once, twice))
        return levels

    def followers(self, model: int, contexts: Array, adjusted: bool) -> Followers:
        n = len(contexts) + 1
        columns = [f"t{n}", schema.count_column(adjusted)]
        places, (ids, counts) = bulk.find(self.driver, schema.grams[n], [model], contexts, columns)
        return Followers(places, ids, counts)

    def commonest_followers(
        self, model: int, context: tuple[int, ...], adjusted: bool, limit: int
    ) -> tuple[Array, Array]:
        n, kind = len(context) + 1, schema.count_column(adjusted)
        cursor = self.driver.execute(
            f"SELECT group_concat(t{n}), group_concat({kind}) FROM (SELECT t{n}, {kind} "
            f"FROM _grams_{n} WHERE {_key(range(2, n + 1))} ORDER BY {kind} DESC LIMIT {limit})",
            (model, *context),
        )
        ids, counts = bulk.integers(cursor.fetchone())
        return ids, counts

    def ngrams(self, model: int, n: int) -> Iterator[Rows]:
        """All n-grams of one order with their raw and adjusted counts, in key order."""
        return bulk.scan(self.driver, schema.grams[n], model)


def _listed(models: Sequence[int]) -> str:
    return ",".join(map(str, models))


def _key(variables: Sequence[int]) -> str:
    """A condition on the model, which is variable 1, and the leading tokens."""
    return " AND ".join(["model = ?1", *(f"t{i} = ?{v}" for i, v in enumerate(variables, 1))])


@cache
def _single_query(order: int, raw_from: int) -> str:
    """A row for each order, with the fields of its Level."""
    selects = []
    for n in range(1, order + 1):
        kind = schema.count_column(n < raw_from)
        variables = range(order - n + 2, order + 2)
        count = f"{n}, (SELECT {kind} FROM _grams_{n} WHERE {_key(variables)})"
        context = _key(variables[:-1])
        summary = ", ".join(f"{kind}_{figure}" for figure in schema.SUMMARY)
        sums = ", ".join(f"coalesce(sum({kind}{test}), 0)" for test in ("", ">0", "=1", "=2"))
        selects.append(
            f"SELECT * FROM (SELECT {count}, {summary} FROM _contexts_{n} WHERE {context} "
            f"UNION ALL SELECT {count}, {sums} FROM _grams_{n} WHERE {context} LIMIT 1)"
        )
    return " UNION ALL ".join(selects)
