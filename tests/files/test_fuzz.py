"""Any input gives a result or an NgramDBError, and leaves a sound store."""

from contextlib import suppress
from functools import partial

import pytest
from helpers import build, new_path, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb

TOKENIZERS = ["words", "whitespace", "verbatim", "chars"]
_PIECES = [
    *'\n\r\t ,;"\0\x1a\x1f\x85\xa0\u0301\u200b\ufeff.İ',
    "<s>",
    "</s>",
    "<unk>",
    "<sp>",
    "\t1\n",
    "a",
]
unicode = st.lists(
    st.sampled_from(_PIECES) | st.text(st.characters(), max_size=3), max_size=20
).map("".join)
heads = st.sampled_from([b"", b"text\n", b"id,text\n", b'{"text": "', b"\x1f\x8b", b"a\t1\n"])
encoded = unicode.map(lambda text: text.encode(errors="surrogatepass"))
contents = st.tuples(heads, st.binary() | encoded, st.sampled_from([b"", b'"}'])).map(b"".join)


@pytest.mark.parametrize("format", ["text", "csv", "tsv", "jsonl", "counts"])
@given(
    st.lists(contents, min_size=4, max_size=8),
    st.sampled_from(TOKENIZERS),
    st.sampled_from(["strict", "replace"]),
    st.sampled_from(["lines", "sentences"]),
)
def test_any_bytes_are_read_or_refused_and_leave_a_sound_store(
    format, files, tokenizer, errors, split
):
    store = build("a", tokenizer=tokenizer, order=1 if format == "counts" else 2)
    options = {"format": format, "errors": errors, "split": split}
    for content in files:
        path = write(new_path("in"), content)
        with suppress(ngramdb.NgramDBError):
            store.ingest(path, **options)
        with suppress(ngramdb.NgramDBError):
            list(store.model().score_many(ngramdb.read(path, **options)))
    assert store.check().problems == []


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@given(st.lists(unicode | st.lists(unicode, max_size=2), min_size=4, max_size=8), st.booleans())
def test_any_unicode_is_accepted_or_refused_and_leaves_a_sound_store(tokenizer, texts, lowercase):
    store = build("a", tokenizer=tokenizer, lowercase=lowercase)
    lm = store.model()
    for text in texts:
        try:
            added = store.add([text])
        except ngramdb.InputError:
            with pytest.raises(ngramdb.InputError):
                lm.score(text)
        else:
            score = lm.score(text)
            assert not score.oovs
            assert (score.tokens or 0) == added.words + added.sentences
        name = "".join(text)
        for query in (
            partial(lm.prob, name, text),
            partial(lm.predict, text, prefix=name),
            partial(lm.generate, prompt=text, max_tokens=3),
            partial(lm.trace, text),
            partial(store.add, "b", model=name, name=name),
            partial(store.remove, name),
        ):
            with suppress(ngramdb.NgramDBError):
                query()
    assert store.check().problems == []
    assert all(
        len(token.encode().split()) == 1 for (token,) in store.sql("SELECT w1 FROM ngrams_1")
    )
