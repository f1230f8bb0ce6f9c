"""Counts in memory, beside a plain dictionary."""

import numpy as np
from helpers import build, sentences
from hypothesis import given
from reference import ngram_counts

from ngramdb.db.database import Database
from ngramdb.lm.memory_counts import CountTrie


@given(sentences, sentences)
def test_counts_totals_and_followers(train, test):
    expected = ngram_counts(train, 3)
    with Database(build(train).path).snapshot() as snapshot:
        trie = CountTrie(snapshot, model=1, order=3, raw_from=1)
        trie.load()
        for ngram in (n for n in ngram_counts(train + test, 3) if snapshot.ids(n).all()):
            ids = snapshot.ids(ngram)
            followers = {key[-1]: n for key, n in expected.items() if key[:-1] == ngram[:-1]}
            figures = [expected[ngram], sum(followers.values()), len(followers)]
            for level in (
                trie.ngram_levels(1, tuple(ids.tolist()), 1)[-1],
                trie.levels(1, ids[:, None], 1)[-1],
            ):
                assert np.ravel([level.count, level.total, level.followers]).tolist() == figures
            found = trie.followers(1, ids[:-1, None], False)
            assert dict(zip(snapshot.texts(found.ids), found.counts, strict=True)) == followers
