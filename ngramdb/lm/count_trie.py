"""A copy of one model's counts as a trie, which scores a large job far faster than the tables.

An estimator sees only an n-gram's count and its context's summary. Such a pair is called a case,
and there are about ten times fewer cases than n-grams. So a row need only point to its case, and
an estimator's formula is worked out just once for each.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from cachetools import FIFOCache

from ngramdb._util.arrays import Array, distinct, group_numbers, group_starts, log10s, ranges
from ngramdb._util.loops import loop, prefetch, u64
from ngramdb._util.progress import check_deadline
from ngramdb._util.spool import Column, Workspace
from ngramdb._util.threads import release_freed_blocks
from ngramdb._util.trie import TrieOrder, parents_of, rows_of, whole_contexts
from ngramdb.db.counts import StoredCounts
from ngramdb.db.lookup import LONGEST_CACHED_LIST, Followers, Lookup, filling_cache
from ngramdb.lm.smoothing.estimator import Estimator, Level, summaries
from ngramdb.text.symbols import NO_ID, START_ID, STOP_ID
from ngramdb.text.windows import Ngram, continuing

_FIGURES = "total", "followers", "once", "twice"
_SUMMARY = np.dtype([(name, np.int64) for name in _FIGURES])
_TERMS = np.dtype([("own", np.float64), ("backoff", np.float64)])
# The arrays for so many tokens stay in the processor's cache. A mapped page serves more at once.
_TOKENS_IN_MEMORY, _TOKENS_ON_DISK = 1 << 17, 1 << 19
_CACHED_LISTS = 2048
_AHEAD = 32  # tokens, for whose sake memory is fetched


class CountedOrder(TrieOrder):
    """The n-grams of one order with their cases.

    A context's cases are consecutive, from that of a count of 0. So a row has just its case's rank
    among them, and row 0, which stands for any absent n-gram, has the rank 0.
    """

    def __init__(self, workspace: Workspace, n: int, size: int, contexts: int) -> None:
        super().__init__(workspace, size, contexts)
        self.n, column = n, workspace.column
        self._first_cases = column(np.int32, contexts)  # by parent
        self._ranks = column(np.uint16, size=size)  # by row
        self.counts, self._summary_rows = column(np.int64), column(np.int32)  # by case
        self._summaries = column(_SUMMARY)

    def append(self, parents: Array, words: Array, counts: Array) -> None:
        """Add all the followers of some more contexts, in order."""
        self.append_rows(parents, words)
        starts = group_starts(parents[None])
        summed, of_contexts = distinct(summaries(counts, starts))
        of_rows, kinds = of_contexts.take(group_numbers(starts, len(words))), summed.shape[1]
        unseen = np.stack([np.arange(kinds), np.zeros(kinds, int)])
        (summary_rows, case_counts), cases = distinct(np.hstack([unseen, [of_rows, counts]]))
        ranks = cases[kinds:] - cases.take(of_rows)
        if ranks.max() > np.iinfo(self._ranks.dtype).max:  # which takes billions of tokens
            self._ranks = self._ranks.converted(np.int32)
        self._ranks.append(ranks)
        self._first_cases.put(parents.take(starts), cases.take(of_contexts) + len(self.counts))
        self.counts.append(case_counts)
        self._summary_rows.append(summary_rows + len(self._summaries))
        self._summaries.append(np.ascontiguousarray(summed.T).view(_SUMMARY).ravel())

    def append_unigrams(self, counts: Array) -> None:
        """Add a row for every id, as `append` would, but with far less memory for each."""
        case_counts, step = np.unique(counts), self._workspace.block_rows
        self._starts.append(np.array([len(counts)]))
        if len(case_counts) > np.iinfo(self._ranks.dtype).max:
            self._ranks = self._ranks.converted(np.int32)
        summed = np.zeros((len(_FIGURES), 1), np.int64)
        for start in range(0, len(counts), step):
            some = counts[start : start + step]
            self.words.append(start + np.arange(len(some)))
            self._ranks.append(case_counts.searchsorted(some))
            summed += summaries(some, np.zeros(1, int))
        self.counts.append(case_counts)
        self._summary_rows.append(0 * case_counts)
        self._summaries.append(summed.ravel().view(_SUMMARY))

    def cases(self, parents: Array, rows: Array) -> Array:
        """Return the case of each n-gram. A single parent may stand for all."""
        return np.asarray(self._first_cases.take(parents) + self._ranks.take(rows))

    def smooth(self, probabilities: Array, parents: Array, rows: Array, terms: Column) -> None:
        """Turn the probabilities of the order below into this one's, given each case's terms."""
        for places in self.nearby(parents):
            some, columns = probabilities[places], (self._first_cases.view(), self._ranks.view())
            _smooth(some, parents[places], rows[places], *columns, terms.view().view(np.float64))
            probabilities[places] = some

    def level(self, cases: Array, short: Array | bool) -> Level:
        """Return the counts and summaries of some cases."""
        summed = self._summaries.take(self._summary_rows.take(cases))
        return Level(self.n, short, self.counts.take(cases), *(summed[name] for name in _FIGURES))

    def level_of_one(self, parent: int, row: int) -> Level:
        """Return the level of one n-gram, as plain numbers."""
        case = self._first_cases.view().item(parent) + self._ranks.view().item(row)
        summary = self._summaries.view().item(self._summary_rows.view().item(case))
        return Level(self.n, False, self.counts.view().item(case), *summary)


class CountTrie(Lookup):
    """A model's counts up to an order, which need nothing more from the store."""

    def __init__(self, stored: StoredCounts, order: int, workspace: Workspace) -> None:
        self.workspace, self.orders = workspace, list[CountedOrder]()
        self._lists: FIFOCache[tuple[Ngram, int], tuple[Array, int]] = FIFOCache(_CACHED_LISTS)
        scans = [
            stored.ngrams(n, [stored.kind(n)], workspace.resources.jobs)
            for n in range(1, order + 1)
        ]
        counts = np.zeros(STOP_ID + 2, np.int64)  # by id, with a spare one for all higher ids
        for rows in scans[0]:
            counts.resize(max(len(counts), rows.keys[0, -1] + 2), refcheck=False)
            counts[rows.keys[0]] = rows.values[0]
        self._spare_id = len(counts) - 1
        self.orders.append(CountedOrder(workspace, 1, len(counts), 1))
        self.orders[0].append_unigrams(counts)
        del counts
        for n, scan in enumerate(scans[1:], 2):
            new = CountedOrder(workspace, n, stored.sizes[n - 1] + 1, len(self.orders[-1]))
            new.append(*np.zeros((3, 1), np.int64))  # row 0, and the case of an unseen context
            for rows in whole_contexts(scan, workspace.block_rows // 2):
                check_deadline()
                parents = parents_of(self.orders, self.within(rows.keys))
                new.append(parents, rows.keys[-1], rows.values[0])
            self.orders.append(new)
            release_freed_blocks()

    def levels(self, windows: Array) -> list[Level]:
        windows, first = self.within(windows), self.orders[0]
        # In running text, a window's context is the n-gram just found for the window before it.
        fresh, rows = np.flatnonzero(~continuing(windows)), windows[-1]
        levels = [first.level(first.cases(0 * rows, rows), np.zeros(len(rows), bool))]
        for n, order in enumerate(self.orders[1 : len(windows)], 2):
            parents = np.roll(rows, 1)
            parents[fresh] = rows_of(self.orders, windows[-n:-1].take(fresh, axis=1))
            rows = order.find(parents, windows[-1])
            levels.append(order.level(order.cases(parents, rows), windows[-n] == NO_ID))
        return levels

    def ngram_levels(self, ngram: Ngram) -> list[Level]:
        levels = [self.orders[0].level_of_one(0, min(ngram[-1], self._spare_id))]
        for order in self.orders[1 : len(ngram)]:
            parent = self._row_of(ngram[-order.n : -1])
            levels.append(order.level_of_one(parent, order.find_one(parent, ngram[-1])))
        return levels

    def counts_after(self, contexts: Sequence[Ngram], ids: Array) -> Array:
        counts = np.zeros((len(contexts), len(ids)), np.int64)
        for place, context in enumerate(contexts):
            order, parent = self.orders[len(context)], self._row_of(context)
            if span := order.followers_of_one(parent):
                words = order.words.view()[span.start : span.stop]
                found = words[:-1].searchsorted(ids.astype(np.int32))
                rows = (span.start + found) * (words.take(found) == ids)
                counts[place] = order.counts.take(order.cases(np.array([parent]), rows))
        return counts

    def commonest(self, context: Ngram, level: Level, width: int) -> tuple[Array, int]:
        with suppress(KeyError):
            return self._lists[context, width]
        _, ids, counts = self._followers_of(len(context) + 1, np.array([self._row_of(context)]))
        best = np.argsort(-counts)[:width]
        found = ids[best], int(counts[best[-1]]) if level.followers > width else 0
        if width <= LONGEST_CACHED_LIST:
            with filling_cache:
                self._lists[context, width] = found
        return found

    def followers(self, contexts: Array) -> Followers:
        return self._followers_of(len(contexts) + 1, rows_of(self.orders, self.within(contexts)))

    def _followers_of(self, n: int, parents: Array) -> Followers:
        order = self.orders[n - 1]
        starts, stops = (each.astype(int) for each in order.followers(parents))
        rows = ranges(starts, stops - starts)
        places = np.arange(len(parents)).repeat(stops - starts)
        counts = order.counts.take(order.cases(parents.take(places), rows))
        seen = np.flatnonzero(counts)
        return Followers(places.take(seen), order.words.take(rows.take(seen)), counts.take(seen))

    def within(self, ids: Array) -> Array:
        """Return ids that are rows of the unigrams, though the vocabulary may have higher ones."""
        return np.asarray(np.minimum(ids, self._spare_id))

    def _row_of(self, ngram: Ngram) -> int:
        row = min(ngram[0], self._spare_id) if ngram else 0
        for place in range(1, len(ngram)):
            row = self.orders[place].find_one(row, ngram[place])
        return row


class TextScorer:
    """Scores running text from a trie, with an estimator's two terms worked out for every case.

    It gives exactly what `Estimator.probability` would.
    """

    def __init__(self, trie: CountTrie, estimator: Estimator) -> None:
        self._trie = trie
        first, *self._terms = (self._terms_of(order, estimator) for order in trie.orders)
        self._unigrams = np.full(len(trie.orders[0]), 1 / estimator.vocab_size)
        for start in range(0, len(self._unigrams), _TOKENS_IN_MEMORY):
            some = self._unigrams[start : start + _TOKENS_IN_MEMORY]
            ids = start + np.arange(len(some))
            trie.orders[0].smooth(some, 0 * ids, ids, first)
        self._at_once = _TOKENS_ON_DISK if trie.workspace.has_spilled else _TOKENS_IN_MEMORY

    @classmethod
    def of(cls, trie: CountTrie, estimator: Estimator) -> "TextScorer | None":
        """Return a scorer if a case decides the terms, and a short context is an unseen one."""
        suits = estimator.backs_off and estimator.interpolates and not estimator.weighs_contexts
        return cls(trie, estimator) if suits else None

    def log10_probabilities(self, ids: Array, bos: bool) -> Array:
        """Return the log10 probability of each token of a text whose sentences end in `</s>`."""
        history = len(self._trie.orders) - 1
        ids = np.abs(np.concatenate([[STOP_ID] * history, ids], dtype=np.int32, casting="unsafe"))
        logs = np.empty(len(ids) - history)
        for start in range(0, len(logs), self._at_once):
            check_deadline()
            batch = ids[start : start + history + self._at_once]
            logs[start : start + self._at_once] = log10s(self._probabilities(batch, bos)[history:])
        return logs

    def _probabilities(self, ids: Array, bos: bool) -> Array:
        rows, parents = self._trie.within(ids), np.zeros(len(ids), int)
        probabilities, firsts = self._unigrams.take(rows), (ids[:-1] == STOP_ID).nonzero()[0] + 1
        for order, terms in zip(self._trie.orders[1:], self._terms, strict=True):
            parents[1:] = rows[:-1]
            parents[firsts] = START_ID if bos and order.n == 2 else 0
            rows = order.find(parents, ids)
            order.smooth(probabilities, parents, rows, terms)
        return probabilities

    def _terms_of(self, order: CountedOrder, estimator: Estimator) -> Column:
        workspace, size = self._trie.workspace, len(order.counts)
        column = workspace.column(_TERMS, size=size)
        for start in range(0, size, workspace.block_rows):
            cases = np.arange(start, min(start + workspace.block_rows, size))
            terms = np.empty(len(cases), _TERMS)
            terms["own"], terms["backoff"] = estimator.step(order.level(cases, False))
            column.append(terms)
        return column


@loop(microseconds=0.5)
def _smooth(
    probabilities: Array, parents: Array, rows: Array, firsts: Array, ranks: Array, terms: Array
) -> None:
    end = len(rows) - 1
    for i in range(len(rows)):
        near, far = u64(min(i + _AHEAD, end)), u64(min(i + 2 * _AHEAD, end))
        prefetch(ranks, rows[far])
        prefetch(firsts, parents[far])
        prefetch(terms, 2 * (firsts[u64(parents[near])] + ranks[u64(rows[near])]))
        case = firsts[u64(parents[i])] + ranks[u64(rows[i])]
        probabilities[i] = probabilities[i] * terms[u64(2 * case + 1)] + terms[u64(2 * case)]
