"""Turning a stream of token ids into windows: the n-gram that ends at each token.

A stream has `</s>` after each sentence and no `<s>`. A window is `order` ids: the token, and
before it the context, padded on the left with NO_ID where the sentence is shorter.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb._util.progress import check_deadline
from ngramdb.text.symbols import NO_ID, START_ID, STOP_ID

Ngram = tuple[int, ...]  # token ids, without padding

_IDS_AT_ONCE = 1_500_000  # windows × order


def with_history(pieces: Iterable[Array], order: int, size: int) -> Iterator[Array]:
    """Recut a stream of ids into batches of `size`, each led by the `order - 1` ids before it.

    The pieces may have further rows below their ids, which are cut with them.
    """
    history = order - 1
    pending: list[Array] = []
    held = 0
    for piece in pieces:
        pending = pending or [np.full((*piece.shape[:-1], history), STOP_ID, np.int32)]
        pending.append(piece)
        held += piece.shape[-1]
        if held >= size:
            stream = np.concatenate(pending, axis=-1, dtype=np.int32)
            while held >= size:
                yield stream[..., : history + size]
                stream, held = stream[..., size:], held - size
            pending = [stream]
    if held:
        yield np.concatenate(pending, axis=-1, dtype=np.int32)


def continuing(windows: Array) -> Array:
    """Return a mask of the windows that follow on from the previous one, as in running text.

    Such a window's context is the previous window without its first token.
    """
    continues = np.zeros(windows.shape[1], bool)
    continues[1:] = (windows[:-1, 1:] == windows[1:, :-1]).all(axis=0)
    return continues


def windows(batch: Array, order: int, bos: bool = True) -> Array:
    """Return the window that ends at each id of a batch, skipping its `order - 1` ids of history.

    Each window is a column. With `bos`, a sentence's first context is `<s>`.
    """
    size = len(batch) - order + 1
    result = np.empty((order, size), np.int32)
    result[-1] = batch[order - 1 :]
    is_stop = batch == STOP_ID
    as_context = np.where(is_stop, np.int32(START_ID if bos else NO_ID), batch)
    in_sentence = np.ones(size, bool)
    for place in reversed(range(order - 1)):
        np.multiply(as_context[place : place + size], in_sentence, out=result[place])
        in_sentence &= ~is_stop[place : place + size]
    return result


def all_windows(
    pieces: Iterable[Array], order: int, bos: bool = True
) -> Iterator[tuple[Array, Array]]:
    """Yield a stream's windows in bounded batches, each with a mask of those that end in an OOV.

    The stream marks an out-of-vocabulary token by negating its id.
    """
    for batch in with_history(pieces, order, _IDS_AT_ONCE // order):
        check_deadline()
        yield windows(np.abs(batch), order, bos), batch[order - 1 :] < 0


def after(context: Ngram, ids: Array) -> Array:
    """Return the windows in which each of some tokens follows one context."""
    windows = np.empty((len(context) + 1, len(ids)), np.int32)
    windows[:-1], windows[-1] = np.array(context, np.int32)[:, None], ids
    return windows


def log10s_of_text(
    probabilities: Callable[[Array], tuple[Array, Array]], ids: Array, order: int, bos: bool
) -> Array:
    """Return the log10 probability of each token of a stream, from a model's `probabilities`."""
    parts = [probabilities(part)[0] for part, _ in all_windows([ids], order, bos)]
    return log10s(np.concatenate([np.empty(0), *parts]))
