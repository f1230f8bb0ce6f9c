"""Finding a model's commonest n-grams in a store's tables.

In counts of text, no n-gram is commoner than its context or any of its tokens. So the n-grams that
reach some count are found an order at a time, among the followers of those that reach it.
"""

import math
from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any

from ngramdb._util.arrays import Array
from ngramdb.db import bulk
from ngramdb.db.connection import allow_interrupts
from ngramdb.db.damage import COUNT, ID, checked_rows
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.results import NgramCount
from ngramdb.text.chunks import is_count_list
from ngramdb.text.symbols import START, START_ID

# Given some tokens, it returns a mask for each place of an n-gram of those that may stand there.
Allowed = Callable[[list[str]], list[Array]]
_RARE = 40  # so many n-grams reach a lower count that one scan of the table is quicker
_TOKENS_PER_TEXT = 500  # with fewer, it is quicker too than asking whether each text is a list


def commonest_ngrams(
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
