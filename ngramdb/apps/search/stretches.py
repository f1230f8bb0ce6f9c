"""Finding the stretches that two sequences of ids share, exactly and in linear time."""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.loops import inner, loop, u64

GAP = -1  # in a sequence, it matches nothing

_BASE = 0x5851F42D4C957F2D  # of the hashes: any odd number with well-mixed bits
_LEAST_SLOTS = 1 << 15  # so that most stretches find theirs empty, while they all fit in a cache

# An automaton's state stands for the stretches that end at the same places. Its columns are the
# length of the longest, the state of their longest other suffix, the first such place, and an edge.
_LENGTH, _LINK, _END, _EDGE = range(4)
# An edge's columns. The last is its state's next edge, or -1.
_FROM, _ID, _TO, _NEXT = range(4)


class Windows:
    """The stretches of one `length` that begin at some `starts` in a sequence of ids.

    Equal windows are of one kind, which is the index of the first of them.
    """

    def __init__(self, ids: Array, starts: Array, length: int) -> None:
        self.starts, self.length, self.kinds = starts, length, np.empty(len(starts), np.int64)
        slots = np.full(max(4 << len(starts).bit_length(), _LEAST_SLOTS), -1, np.int32)
        self._table = ids, starts, length, slots, np.empty(len(starts), np.uint64)
        _add_windows(self.kinds, *self._table)

    def find(self, ids: Array, lead: int = 0) -> Array:
        """Return rows of the start and the kind of each window in `ids` that ends after a lead."""
        found = np.empty((2, len(ids)), np.int64)
        return found[:, : _find_windows(ids, lead, found, *self._table)].copy()


@inner
def _slot(
    ids: Array, start: int, key: int, own: Array, starts: Array, n: int, slots: Array, keys: Array
) -> int:
    """Return the slot that has the kind of the window at `start`, or else the empty one for it."""
    slot = int(key >> u64(33)) & len(slots) - 1
    while slots[slot] >= 0:
        kind, same = slots[slot], 0
        while keys[kind] == key and same < n and ids[start + same] == own[starts[kind] + same]:
            same += 1
        if same == n:
            break
        slot = slot + 1 & len(slots) - 1
    return slot


@loop(microseconds=4)
def _add_windows(
    kinds: Array, own: Array, starts: Array, n: int, slots: Array, keys: Array
) -> None:
    for window in range(len(kinds)):
        key = u64(0)
        for place in range(starts[window], starts[window] + n):
            key = u64((key + u64(own[place])) * u64(_BASE))
        slot = _slot(own, starts[window], key, own, starts, n, slots, keys)
        if slots[slot] < 0:
            slots[slot], keys[window] = window, key
        kinds[window] = slots[slot]


@loop(microseconds=1)
def _find_windows(
    ids: Array,
    lead: int,
    found: Array,
    own: Array,
    starts: Array,
    n: int,
    slots: Array,
    keys: Array,
) -> int:
    key, power, count, first = u64(0), u64(1), 0, max(lead, n - 1)
    for _ in range(n):
        power = u64(power * u64(_BASE))
    for last in range(len(ids)):
        leaving = u64(ids[last - n]) * power if last >= n else u64(0)
        key = u64((key + u64(ids[last]) - leaving) * u64(_BASE))
        if last >= first and slots[int(key >> u64(33)) & len(slots) - 1] >= 0:
            kind = slots[_slot(ids, last - n + 1, key, own, starts, n, slots, keys)]
            found[0, count], found[1, count] = last - n + 1, kind
            count += kind >= 0
    return count


def longest_shared(ours: Array, theirs: Array) -> Array:
    """Return two rows with a column for each place in `ours`.

    They are the length of the longest stretch that ends there and is in `theirs` too, and where it
    first ends in `theirs`. This uses the suffix automaton of `theirs` (Blumer and others 1985).
    """
    states = np.full((2 * len(theirs) + 1, 4), -1, np.int32)
    edges = np.empty((3 * len(theirs) + 1, 4), np.int32)
    slots = np.full(4 << len(theirs).bit_length(), -1, np.int32)
    found = np.empty((2, len(ours)), np.int64)
    _build_automaton(theirs, states, edges, slots)
    _run_automaton(ours, found, states, edges, slots)
    return found


@inner
def _edge_slot(state: int, id: int, edges: Array, slots: Array) -> int:
    """Return the slot that has a state's edge for an id, or else the empty one for it."""
    key = u64((u64(u64(state) * u64(_BASE)) + u64(id)) * u64(_BASE))
    slot = int(key >> u64(33)) & len(slots) - 1
    while slots[slot] >= 0 and (
        edges[slots[slot], _FROM] != state or edges[slots[slot], _ID] != id
    ):
        slot = slot + 1 & len(slots) - 1
    return slot


@inner
def _add_edge(
    edge: int, state: int, id: int, to: int, states: Array, edges: Array, slots: Array
) -> int:
    """Add an edge under a number, and return the next number."""
    slots[_edge_slot(state, id, edges, slots)] = edge
    edges[edge, _FROM], edges[edge, _ID], edges[edge, _TO] = state, id, to
    edges[edge, _NEXT], states[state, _EDGE] = states[state, _EDGE], edge
    return edge + 1


@loop(microseconds=8)
def _build_automaton(ids: Array, states: Array, edges: Array, slots: Array) -> None:
    states[0, _LENGTH], last, size, count = 0, 0, 1, 0
    for place in range(len(ids)):
        state, last, size, id = last, size, size + 1, ids[place]
        states[last, _LENGTH], states[last, _LINK], states[last, _END] = place + 1, 0, place
        while state >= 0 and slots[_edge_slot(state, id, edges, slots)] < 0:
            count = _add_edge(count, state, id, last, states, edges, slots)
            state = states[state, _LINK]
        if state < 0:
            continue
        old = states[last, _LINK] = edges[slots[_edge_slot(state, id, edges, slots)], _TO]
        if states[old, _LENGTH] > states[state, _LENGTH] + 1:  # its shorter stretches split off
            new, size, edge = size, size + 1, states[old, _EDGE]
            states[new, _LENGTH], states[new, _END] = states[state, _LENGTH] + 1, states[old, _END]
            states[new, _LINK] = states[old, _LINK]
            states[old, _LINK] = states[last, _LINK] = new
            while edge >= 0:
                to = edges[edge, _TO]
                count = _add_edge(count, new, edges[edge, _ID], to, states, edges, slots)
                edge = edges[edge, _NEXT]
            while state >= 0 and edges[slots[_edge_slot(state, id, edges, slots)], _TO] == old:
                edges[slots[_edge_slot(state, id, edges, slots)], _TO] = new
                state = states[state, _LINK]


@loop(microseconds=2)
def _run_automaton(ids: Array, found: Array, states: Array, edges: Array, slots: Array) -> None:
    state, length = 0, 0
    for place in range(len(ids)):
        edge = -1 if ids[place] == GAP else slots[_edge_slot(state, ids[place], edges, slots)]
        while edge < 0 and state > 0 and ids[place] != GAP:
            state = states[state, _LINK]
            length = states[state, _LENGTH]
            edge = slots[_edge_slot(state, ids[place], edges, slots)]
        state, length = (edges[edge, _TO], length + 1) if edge >= 0 else (0, 0)
        found[0, place], found[1, place] = length, states[state, _END]
