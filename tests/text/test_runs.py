"""Splitting text at white space with arrays, compared with `bytes.split`."""

from hypothesis import given
from hypothesis import strategies as st

from ngramdb.text.byte_arrays import distinct_runs

_piece = st.sampled_from([*" \n\t\ra\xa0é", "abcdefgh", "abcdefghijklmnop"])


@given(st.lists(_piece, max_size=60).map("".join))
def test_distinct_runs_and_their_indices_rebuild_the_split_text(text):
    expected = [run.decode() for run in text.encode().replace(b"\n", b" \0 ").split()]
    runs, indices = distinct_runs(text)
    assert runs == list(dict.fromkeys(expected))
    assert [runs[index] for index in indices] == expected
