"""The array operations, compared with plain lists."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ngramdb._util import arrays

_token = st.integers(0, 5) | st.sampled_from([2**21, 2**31 - 1])
key_lists = st.integers(1, 6).flatmap(lambda n: st.lists(st.tuples(*[_token] * n), min_size=1))


def matrix(keys):
    """Return tuples of token ids as an array with one column for each tuple."""
    return np.array(keys, np.int32).T


@given(key_lists)
def test_lexical_order_is_a_stable_sort(keys):
    keys = keys * (1 if len(keys) % 2 else 300)  # short arrays are sorted by other code
    expected = sorted(range(len(keys)), key=keys.__getitem__)
    assert arrays.lexical_order(matrix(keys)).tolist() == expected


@given(key_lists)
def test_distinct_returns_sorted_keys_and_the_place_of_each(keys):
    found, places = arrays.distinct(matrix(keys))
    assert list(map(tuple, found.T.tolist())) == sorted(set(keys))
    assert (found[:, places] == matrix(keys)).all()


def test_groups_of_equal_keys_are_numbered_and_summed_exactly():
    starts = arrays.group_starts(np.array([[1, 1, 1, 2], [4, 4, 5, 5]]))
    assert starts.tolist() == [0, 2, 3]
    assert arrays.group_numbers(starts, 4).tolist() == [0, 0, 1, 2]
    assert arrays.group_sums(np.array([100, 100, 3, -4], np.int8), starts).tolist() == [200, 3, -4]
    assert arrays.exact_sums(np.array([1e16, 1, -1e16, 2]), np.array([0, 3])).tolist() == [1, 2]


def test_ranges_are_joined_and_slices_are_cut_by_weight():
    assert arrays.ranges(np.array([5, 0, 2]), np.array([2, 0, 3])).tolist() == [5, 6, 2, 3, 4]
    weights = np.array([4, 4, 4, 30, 1])
    assert [weights[part].tolist() for part in arrays.slices(weights, 10)] == [[4, 4], [4], [30, 1]]


def test_an_id_cache_asks_once_for_each_id():
    asked = []

    def square(ids):
        asked.append(ids.tolist())
        return ids**2

    squares = arrays.IdCache(square)
    assert squares(np.array([[3, 0], [3, 1]])).tolist() == [[9, 0], [9, 1]]
    assert squares(np.array([7, 3])).tolist() == [49, 9]
    assert asked == [[0, 1, 3], [7]]


@given(key_lists)
def test_tallied_counts_each_distinct_key(keys):
    found, counts = arrays.tallied(matrix(keys * 2))
    assert list(zip(map(tuple, found.T.tolist()), counts, strict=True)) == sorted(
        Counter(keys * 2).items()
    )
