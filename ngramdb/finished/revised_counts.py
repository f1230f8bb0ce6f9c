"""Revised pruning (Siivola et al. 2007): what a dropped n-gram predicted goes to its suffix.

A lower order was estimated for the cases that the orders above leave to it. Pruning leaves it more
cases, and other ones. So each context's distribution is mixed with what it now has to take over.
"""

from collections.abc import Mapping

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.finished.columns import Column
from ngramdb.finished.trie import Block, NgramTrie

# An n-gram that was seen once is overrated by its own text, so from order 3 up it counts for less.
# The value was chosen on the Penn Treebank's validation file.
_TRUST_IN_SINGLETONS = 0.1


def trust(trie: NgramTrie, n: int, block: Block) -> Array:
    """Return the share of each n-gram's probability mass that new text is expected to bear out."""
    return np.where((trie.orders[n - 1].counts[block.rows] == 1) & (n > 2), _TRUST_IN_SINGLETONS, 1)


def revise_lower_orders(trie: NgramTrie, kept: Mapping[int, Column]) -> None:
    """Move the probability of the n-grams that are not `kept` to their suffixes, in place."""
    workspace = trie.workspace
    handed = workspace.column(np.float64, trie.sizes[-1])  # to each row of the present order
    reach = trie.orders[-2].shares  # how often each of its contexts is consulted
    for n in range(len(trie.orders), 1, -1):
        order, lower = trie.orders[n - 1], trie.orders[n - 2]
        probs, handed_lower = workspace.column(np.float64), workspace.column(np.float64, len(lower))
        for block in order.blocks():
            p = order.probs[block.rows]
            received = handed[block.rows]
            weight = reach.take(block.parents)
            backed_off = lower.backoffs.take(block.parents) * lower.probs.take(block.suffixes)
            own = weight * np.maximum(p - backed_off, 0) * trust(trie, n, block)
            dropped = ~kept[n][block.rows]
            handed_lower.combine(np.add, block.suffixes[dropped], (own + received)[dropped])
            probs.append(_mixed(p, weight, received, block))
        order.probs, handed, reach = probs, handed_lower, _reach_below(trie, n - 1, reach)
    unigrams = trie.orders[0]
    (block,) = unigrams.blocks()
    mixed = _mixed(unigrams.probs[:], reach.take(block.parents), handed[:], block)
    unigrams.probs.put(np.arange(len(mixed)), mixed)


def _mixed(probs: Array, weight: Array, received: Array, block: Block) -> Array:
    """Return each context's distribution, mixed with the mass that its followers received."""
    total = weight + block.spread(np.add.reduceat(received, block.starts))
    return np.asarray(np.divide(weight * probs + received, total, out=probs, where=weight > 0))


def _reach_below(trie: NgramTrie, n: int, reach: Column) -> Column:
    """Return how often each context of order n - 1 is consulted, given `reach` for order n.

    A context is consulted when a longer one backs off to it, or when no longer one is listed.
    """
    order, workspace = trie.orders[n - 1], trie.workspace
    size = trie.sizes[n - 2] if n > 1 else 1
    below, covered = workspace.column(np.float64, size), workspace.column(np.float64, size)
    for block in order.blocks():
        below.combine(np.add, block.suffixes, reach[block.rows] * order.backoffs[block.rows])
        covered.combine(np.add, block.suffixes, order.shares[block.rows].astype(float))
    if n > 1:
        for rows in trie.orders[n - 2].spans():
            uncovered = np.maximum(trie.orders[n - 2].shares[rows] - covered[rows], 0)
            below.combine(np.add, np.arange(rows.start, rows.stop), uncovered)
    return below
