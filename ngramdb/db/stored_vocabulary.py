"""The tokens of some of a store's models, looked up in its tables or copied from them."""

import json
import operator
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.db import bulk, schema
from ngramdb.db.damage import damaged
from ngramdb.db.lookup import LONGEST_CACHED_LIST, ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.modelfiles.hashing import WordTable, field_keys
from ngramdb.text.symbols import NO_ID, RESERVED, START_ID, STOP_ID, UNKNOWN_ID
from ngramdb.text.tokenizer import Tokenizer
from ngramdb.text.vocabulary import OOV, Vocabulary, last_with_prefix, outermost, with_prefix

_WORDS_AT_ONCE = 100_000
_END = b"\xff"  # of a word, since UTF-8 never has this byte
_IMPOSSIBLE = "the tokens don't fit a model's unigrams or its vocabulary size"


class StoredVocabulary(Vocabulary):
    """The union of the vocabularies of some of a store's models, under the store's ids."""

    def __init__(self, snapshot: Snapshot, rows: Sequence[ModelRow]) -> None:
        self._snapshot, self._driver, self._rows = snapshot, snapshot.driver, rows
        self._filled = [row for row in rows if row.tokens or row.imported_order]
        # The store forgets the tokens that no model holds, unless they are its fixed vocabulary.
        self._has_all = len(rows) == len(snapshot.models) or (
            snapshot.settings.fixed_vocab and not all(row.imported_order for row in rows)
        )
        self._size = rows[0].vocab_size if len(rows) == 1 else self._size_of_union()
        if any(row.vocab_size > self._size for row in self._filled):
            raise damaged(_IMPOSSIBLE)
        self._first, self._with_any = lru_cache(64)(self._listed), lru_cache(16)(self._matching)

    def __len__(self) -> int:
        return self._size

    def encode(self, tokens: Sequence[str]) -> Array:
        ids = self._snapshot.ids(tokens)
        ids[(ids == NO_ID) | ((ids > STOP_ID) & ~self._holds(ids))] = OOV
        return ids

    def decode(self, ids: Array) -> list[str]:
        return self._snapshot.texts(ids)

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        if limit is not None and limit <= LONGEST_CACHED_LIST:
            return self._first(prefix, limit)
        ids = self._listed(prefix, -1 if limit is None else limit)
        if not prefix and limit is None:
            self._check_whole(ids)
        return ids

    def starting_with_any(self, prefixes: tuple[str, ...]) -> Array:
        return self._with_any(outermost(prefixes))

    def _listed(self, prefix: str, limit: int) -> Array:
        last = last_with_prefix(prefix) if prefix else b""  # SQLite sorts blobs after all text
        held = (f"EXISTS (SELECT 1 {rows} AND t1 = id)" for rows in _unigram_rows(self._rows))
        known = ["true"] if self._has_all else [f"id IN ({UNKNOWN_ID}, {STOP_ID})", *held]
        return self._select_ids(
            "SELECT group_concat(id) FROM (SELECT id FROM _tokens WHERE text BETWEEN ? AND ? "
            f"AND id != {START_ID} AND ({' OR '.join(known)}) ORDER BY text LIMIT ?)",
            (prefix, last, limit),
        )

    def _matching(self, prefixes: tuple[str, ...]) -> Array:
        ids = self._select_ids(
            "SELECT group_concat(t.id) FROM json_each(?) CROSS JOIN _tokens AS t "
            f"ON text BETWEEN value AND value || ? WHERE t.id > {STOP_ID}",
            (json.dumps(prefixes), last_with_prefix("")),
        )
        return ids[self._holds(ids)]

    def _select_ids(self, query: str, arguments: Sequence[object]) -> Array:
        (ids,) = bulk.integers(self._driver.execute(query, arguments).fetchone())
        return bulk.checked_ids(ids).astype(np.int32)

    def _check_whole(self, ids: Array) -> None:
        """Raise DamageError unless the whole vocabulary has room for all of the models' tokens.

        Callers size their arrays by it, and index them by the ids in n-grams.
        """
        largest = ids.max(initial=0)
        if not STOP_ID <= largest <= bulk.last_token_id(self._driver) or any(
            row.vocab_size > len(ids)
            or bulk.last_unigram_id(self._driver, _unigram_table(row), row.id) > largest
            for row in self._filled
        ):
            raise damaged(_IMPOSSIBLE)

    def _holds(self, ids: Array) -> Array:
        """Return whether any of the models has each of the store's ids."""
        held = np.full(len(ids), self._has_all)
        if not self._has_all:
            for table, models in _by_unigram_table(self._rows).items():
                held[bulk.find(self._driver, table, models, ids[None], [])[0]] = True
        return held

    def _size_of_union(self) -> int:
        if self._has_all:
            # New tokens never fill the gaps among the ids, so an addition needs no new count.
            last, kept = bulk.last_token_id(self._driver), self._snapshot.while_growing
            if "gaps" not in kept:
                kept["gaps"] = last - self._count("_tokens")
            return int(last - kept["gaps"] - 1)  # without <s>
        # Only the smaller models are read, as a personal one beside a large one may be.
        largest, *others = sorted(self._rows, key=lambda row: -row.vocab_size)
        ids = " UNION ".join(f"SELECT DISTINCT t1 AS id {each}" for each in _unigram_rows(others))
        is_new = (
            f"id > {STOP_ID} AND NOT EXISTS (SELECT 1 {_unigram_rows([largest])[0]} AND t1 = id)"
        )
        return max(largest.vocab_size, 2) + self._count(f"({ids}) WHERE {is_new}")

    def _count(self, rows: str) -> int:
        return int(self._driver.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])


class CopiedVocabulary(Vocabulary):
    """A store's vocabulary under the same ids, packed into one string and a table of hashes."""

    def __init__(self, stored: Vocabulary) -> None:
        self.ids, self._size = stored.ids, len(stored)
        ids = np.append(np.int32(START_ID), self.ids)
        # Spare buckets speed a small table, and only bloat one that no cache could hold.
        self._table = WordTable(len(ids), 4 if len(ids) < 200_000 else 1.5)
        self._starts, self._text = np.zeros(ids.max() + 1, np.int64), bytearray()
        for start in range(0, len(ids), _WORDS_AT_ONCE):
            some = ids[start : start + _WORDS_AT_ONCE]
            words = [word.encode() for word in stored.decode(some)]
            if any(map(operator.ge, words[1:], words[2:])):
                raise damaged("a token is repeated or out of order")
            text = _END.join([*words, b""])
            lengths = np.fromiter(map(len, words), np.int64, len(words))
            starts = np.cumsum(lengths + 1) - lengths - 1
            self._table.add(field_keys(text, starts, lengths), some)
            self._starts[some] = len(self._text) + starts
            self._text += text
        if self.encode(list(RESERVED)).tolist() != list(RESERVED.values()):
            raise damaged("a reserved token is missing")

    def __len__(self) -> int:
        return self._size

    def encode(self, tokens: Sequence[str]) -> Array:
        return self._table.encode(tokens)

    def encode_one(self, token: str) -> int:
        return self._table.id_of(token.encode())

    def encode_text(self, tokenizer: Tokenizer, text: str) -> tuple[Array, Array]:
        return self._table.encode_text(tokenizer, text)

    def decode(self, ids: Array) -> list[str]:
        text, find = self._text, self._text.index
        return [text[start : find(_END, start)].decode() for start in self._starts[ids].tolist()]

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        return with_prefix(self.ids, self._text_of, prefix)[:limit]

    def _text_of(self, id: int) -> str:
        start = self._starts.item(id)
        return self._text[start : self._text.index(_END, start)].decode()


def _unigram_table(row: ModelRow) -> schema.Table:
    return schema.arpa[1] if row.imported_order else schema.grams[1]


def _by_unigram_table(rows: Sequence[ModelRow]) -> dict[schema.Table, list[int]]:
    tables = defaultdict(list)
    for row in rows:
        tables[_unigram_table(row)].append(row.id)
    return tables


def _unigram_rows(rows: Sequence[ModelRow]) -> list[str]:
    """Return SQL from FROM onwards that selects some models' unigrams, for each table."""
    return [
        f"FROM {table.name} WHERE model IN ({','.join(map(str, ids))})"
        for table, ids in _by_unigram_table(rows).items()
    ]
