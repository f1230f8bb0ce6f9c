"""A store equals one built afresh from its sources, whatever changes led to them."""

import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from helpers import UNTUNED, build, counts, new_path, sentences, write
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from reference import ngram_counts

import ngramdb
from ngramdb._util.sorter import KeyedRows, Sorter


def expected_counts(texts, order, model="default"):
    """Return the reference's counts of the texts, keyed as `helpers.counts` keys a store's."""
    return {(model, *ngram): count for ngram, count in ngram_counts(texts, order).items()}


@given(st.lists(sentences, min_size=1, max_size=3), st.integers(1, 10), st.randoms())
def test_adding_shuffled_pieces_equals_adding_all_at_once(pieces, order, chance):
    texts = [words for piece in pieces for words in piece]
    store = ngramdb.open_or_create(new_path(), order=order)
    for piece in chance.sample(pieces, len(pieces)):
        store.add(chance.sample(piece, len(piece)))
    assert counts(store) == counts(build(texts, order=order)) == expected_counts(texts, order)
    assert store.check().ok


@given(sentences, sentences, st.integers(1, 5))
def test_a_tiny_memory_budget_gives_the_same_counts(first, second, order):
    store = ngramdb.open_or_create(new_path(), order=order)
    store.add(first, memory="1K")
    store.add(second, memory="1K", name="second")
    assert counts(store) == expected_counts(first + second, order)
    assert store.check().ok
    store.remove("second", memory="1K")
    assert counts(store) == expected_counts(first, order)
    assert store.check(memory="1K").ok


def test_the_sorter_spills_and_merges_large_keys():
    chance = np.random.default_rng(0)
    keys = chance.choice([1, 7, 2**21, 2**31 - 1], (6, 300_000)).astype(np.int32)
    values = chance.integers(-(2**40), 2**40, (1, 300_000))
    sorter, totals = Sorter(1000, "."), {}
    for start in range(0, 300_000, 500):
        sorter.add(KeyedRows(keys, values)[start : start + 500])
    for key, value in zip(map(tuple, keys.T.tolist()), values[0].tolist(), strict=True):
        totals[key] = totals.get(key, 0) + value
    merged = KeyedRows.join(list(sorter.blocks()))
    pairs = zip(map(tuple, merged.keys.T.tolist()), merged.values[0].tolist(), strict=True)
    assert list(pairs) == sorted(totals.items())


def test_tokens_are_kept_as_they_are_spelled():
    words = ['"', "\\", "\\u0000", "\x01\x7f", "\u2028", "😀", "\uffff", "1e3", "null", "[1]"]
    store = ngramdb.create("s.db", tokenizer="verbatim", order=1)
    store.add(" ".join(words))
    assert counts(store) == expected_counts([words], 1) and store.check().ok


def test_a_process_pool_gives_the_same_counts():
    texts = [[f"w{i * j % 50}" for j in range(9)] for i in range(300)]
    for n in range(3):
        write(f"in/{n}.txt", "\n".join(map(" ".join, texts[n::3])))
    store = ngramdb.open_or_create("s.db")
    with ProcessPoolExecutor(2) as processes:
        store.ingest("in", executor=processes, memory="100K")
    assert counts(store) == expected_counts(texts, 3)


names = st.sampled_from(["x.txt", "y.txt", "z.txt"])
bodies = sentences | st.sampled_from([[["a", "b"]], [["b", "a"], ["c"]]])


class Lifetime(RuleBasedStateMachine):
    """Random ingests, syncs, removals and merges, each checked against a fresh build.

    `files` maps the name of each file in the folder to its sentences. `held` maps (model, name) to
    the sentences that the store should hold.
    """

    def __init__(self):
        super().__init__()
        self.store = ngramdb.create(new_path())
        self.folder = new_path("files")
        self.files, self.held = {}, {}

    def put(self, name, body):
        """Write sentences to a file in the folder, record them in `files`, and return the path."""
        self.files[name] = body
        return write(self.folder / name, "\n".join(map(" ".join, body)))

    @rule(name=names, body=bodies, model=st.sampled_from(["default", "other"]))
    def add_or_update(self, name, body, model):
        self.store.ingest(self.put(name, body), model=model, update=(model, name) in self.held)
        self.held[model, name] = body

    @precondition(lambda self: self.files)
    @rule(data=st.data(), new=names)
    def rename_and_sync(self, data, new):
        old = data.draw(st.sampled_from(sorted(self.files)))
        shutil.move(self.folder / old, self.folder / new)
        self.files[new] = self.files.pop(old)
        self.sync()

    @rule(name=names, body=bodies, gone=names)
    def edit_and_sync(self, name, body, gone):
        if self.files.pop(gone, None):
            (self.folder / gone).unlink()
        self.put(name, body)
        self.sync()

    def sync(self):
        self.store.ingest(self.folder, sync=True, max_removed="100%")
        self.held = {key: body for key, body in self.held.items() if key[0] != "default"}
        self.held |= {("default", name): body for name, body in self.files.items()}

    @precondition(lambda self: self.held)
    @rule(data=st.data())
    def remove(self, data):
        model, name = data.draw(st.sampled_from(sorted(self.held)))
        assert self.store.remove(self.folder / name, model=model).removed == 1
        del self.held[model, name]

    @rule(name=names, body=bodies)
    def merge(self, name, body):
        with ngramdb.open_or_create(new_path()) as other:
            other.add("\n".join(map(" ".join, body)), model="other", name=str(self.folder / name))
            self.store.merge(other, update=True)
        self.held["other", name] = body

    @invariant()
    def equals_a_fresh_build(self):
        fresh = ngramdb.create(new_path())
        reference = {}
        for model in {model for model, _ in self.held}:
            distinct = {str(b): b for (owner, _), b in self.held.items() if owner == model}
            texts = [words for body in distinct.values() for words in body]
            fresh.add(texts, model=model)
            reference |= expected_counts(texts, 3, model)
            ours, theirs = (s.info(model).models[0] for s in (self.store, fresh))
            assert ours == replace(theirs, documents=len(distinct))
            for smoothing in UNTUNED:
                ours, theirs = (s.model(model, smoothing=smoothing) for s in (self.store, fresh))
                for context in "<s>", "a", "<s> a", "b a":
                    words = ["a", "b", "t", "zz", "</s>"]
                    assert [ours.prob(w, context) for w in words] == [
                        theirs.prob(w, context) for w in words
                    ]
        assert counts(self.store) == reference
        assert context_summaries(self.store) == context_summaries(fresh)
        assert len(self.store.sources()) == len(self.held)
        assert self.store.check().problems == []
        fresh.close()

    def teardown(self):
        self.store.close()


def context_summaries(store):
    """Return a store's summary rows for the contexts of bigrams, with names in place of ids."""
    query = (
        "SELECT m.name, t.text, c.* FROM _contexts_2 c, _models m, _tokens t "
        "WHERE m.id = model AND t.id = t1"
    )
    return sorted(row[:2] + row[4:] for row in store.sql(query))


TestLifetime = Lifetime.TestCase
TestLifetime.settings = settings(stateful_step_count=8, max_examples=settings().max_examples // 2)
