"""A trie of counts, in memory and on disk, beside a plain dictionary."""

import math

import numpy as np
from helpers import build, sentences
from hypothesis import given
from hypothesis import strategies as st
from reference import ngram_counts

import ngramdb
from ngramdb._util.spool import Workspace
from ngramdb.db.counts import StoredCounts
from ngramdb.db.database import Database
from ngramdb.lm.count_trie import CountTrie
from ngramdb.settings import Resources


@given(sentences, sentences, st.sampled_from([0, 200, math.inf]))
def test_counts_totals_and_followers(train, test, room):
    expected = ngram_counts(train, 3)
    with Database(build(train).path).snapshot() as snapshot:
        trie = CountTrie(StoredCounts(snapshot, 1), 3, Workspace(Resources.of("1K"), room))
        for ngram in (n for n in ngram_counts(train + test, 3) if snapshot.ids(n).all()):
            ids = snapshot.ids(ngram)
            followers = {key[-1]: n for key, n in expected.items() if key[:-1] == ngram[:-1]}
            figures = [expected[ngram], sum(followers.values()), len(followers)]
            for level in trie.ngram_levels(tuple(ids.tolist()))[-1], trie.levels(ids[:, None])[-1]:
                assert np.ravel([level.count, level.total, level.followers]).tolist() == figures
            found = trie.followers(ids[:-1, None])
            assert dict(zip(snapshot.texts(found.ids), found.counts, strict=True)) == followers


def test_a_context_may_have_very_many_different_counts(tmp_path):
    counts = {f"w{n}": n * 1000 for n in range(1, 70_000)}
    path = tmp_path / "huge.counts"
    path.write_text("".join(f"{word}\t{count}\n" for word, count in counts.items()))
    with ngramdb.create(tmp_path / "huge.db", order=1) as store:
        store.ingest(path, format="counts")
        lm = store.model(smoothing="mle", preload=True)
    for word in "w1", "w65536", "w69999":
        assert lm.prob(word) == counts[word] / sum(counts.values())
