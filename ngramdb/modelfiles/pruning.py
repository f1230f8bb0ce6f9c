"""Dropping n-grams from a trie: the rare ones, or those that are missed least.

A lower order was estimated for the cases that the orders above leave to it. Pruning leaves it more
cases, and other ones. So each context's distribution is mixed with what it now has to take over.

Each n-gram gets a priority, which its prefix and suffix then share, so that they stay whenever it
does. Unigrams always stay.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.spool import Column
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie

# An n-gram that was seen once is overrated by its own text, so from order 3 up it counts for less.
# The value was chosen on the Penn Treebank's validation file.
_TRUST_IN_SINGLETONS = 0.1
_NEVER_ZERO = 1e-12

Priorities = dict[int, Column]  # by order, from 2 up
Costs = Callable[[int, Block, Array], Array]  # of a block of n-grams that have these priorities


def by_counts(trie: NgramTrie, thresholds: Sequence[int], meter: ProgressMeter) -> NgramTrie:
    """Return a trie of only the n-grams whose count reaches their order's threshold."""

    def is_common(n: int, block: Block) -> Array:
        return trie.orders[n - 1].counts[block.rows] >= thresholds[n - 1]

    return _subtrie(trie, _priorities(trie, is_common, meter))


def by_threshold(trie: NgramTrie, threshold: float, meter: ProgressMeter) -> NgramTrie:
    """Return a trie without the n-grams that matter little, by SRILM's rule.

    An n-gram goes if dropping it raises the perplexity by less than the fraction `threshold`.
    """

    def matters(n: int, block: Block) -> Array:
        return relative_entropy(trie, n, block) >= math.log1p(threshold)

    return _subtrie(trie, _priorities(trie, matters, meter))


def to_budget(trie: NgramTrie, budget: int, costs: Costs, meter: ProgressMeter) -> NgramTrie:
    """Return a trie of the n-grams that would be missed most, as many as the budget pays for."""

    def expected_loss(n: int, block: Block) -> Array:
        return np.asarray(relative_entropy(trie, n, block) * trust(trie, n, block))

    priorities = _priorities(trie, expected_loss, meter)
    if (margin := _margin(trie, priorities, budget, costs)) is None:
        return trie
    # Ties get what is left in the trie's order, in which prefixes and suffixes come first.
    least, budget = margin
    kept = {n: trie.workspace.column(bool) for n in priorities}
    for n, column in priorities.items():
        for block in trie.orders[n - 1].blocks():
            priority = column[block.rows]
            bits = priority.view(np.uint32)
            spent = np.cumsum(costs(n, block, priority) * (bits == least))
            kept[n].append((bits > least) | ((bits == least) & (spent <= budget)))
            budget -= math.ceil(spent[-1])
    revise_lower_orders(trie, kept)
    return _subtrie(trie, kept)


def _margin(
    trie: NgramTrie, priorities: Priorities, budget: int, costs: Costs
) -> tuple[int, int] | None:
    """Find the priority at which the budget runs out, or return None if it pays for everything.

    Returns the bits of that priority, and how much of the budget is left for n-grams that have it.
    The bits of a float that is not negative sort as the float does, so one pass finds the upper 16
    bits, and another the rest.
    """
    least = 0
    for shift in 16, 0:
        totals = np.zeros(1 << 16)
        for n, column in priorities.items():
            for block in trie.orders[n - 1].blocks():
                priority = column[block.rows]
                bits = priority.view(np.uint32).astype(np.int64) >> shift
                inside = bits >> 16 == least
                totals += np.bincount(
                    bits[inside] & 0xFFFF, costs(n, block, priority)[inside], 1 << 16
                )
        if totals.sum() <= budget:
            return None
        spent = np.append(0, np.cumsum(totals[::-1]))
        afforded = int(spent.searchsorted(budget, "right")) - 1
        least, budget = least << 16 | 0xFFFF - afforded, budget - math.ceil(spent[afforded])
    return least, budget


def relative_entropy(trie: NgramTrie, n: int, block: Block) -> Array:
    """Return what the model loses if each n-gram alone is dropped (Stolcke 1998, section 3)."""
    lower = trie.orders[n - 2]
    p, q = trie.orders[n - 1].probs[block.rows], lower.probs.take(block.suffixes)
    left, room = (block.spread(np.maximum(block.rest(each), _NEVER_ZERO)) for each in (p, q))
    before, after = left / room, (left + p) / (room + q)  # the context's back-off weight
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.where(p > 0, p * np.log(q * after / p), 0) + left * np.log(after / before)
        loss = -lower.shares.take(block.parents) * change
    return np.where(loss > 0, loss, 0)


def _priorities(
    trie: NgramTrie, own: Callable[[int, Block], Array], meter: ProgressMeter
) -> Priorities:
    """Return each n-gram's priority: the highest of its own and of any n-gram that needs it."""
    orders = range(2, len(trie.orders) + 1)
    priorities = {n: trie.workspace.column(np.float32) for n in orders}
    meter.expect(sum(trie.sizes[1:]))
    for n in orders:
        for block in trie.orders[n - 1].blocks():
            priorities[n].append(own(n, block))
            meter.advance(len(block.parents))
    for n in reversed(orders[1:]):
        for block in trie.orders[n - 1].blocks():
            priority = priorities[n][block.rows]
            priorities[n - 1].combine(np.maximum, block.parents, priority)
            priorities[n - 1].combine(np.maximum, block.suffixes, priority)
    return priorities


def _subtrie(trie: NgramTrie, wanted: Priorities) -> NgramTrie:
    """Return a trie of the n-grams whose priority is above 0, with new back-off weights."""
    pruned = NgramTrie(trie.workspace, trie.words, len(trie.orders))
    pruned.orders[0] = trie.orders[0]
    trie.copy_into(pruned, np.arange(len(trie.words)), lambda n, block: wanted[n][block.rows] > 0)
    return pruned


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
