"""The guard against a sync that would lose many documents, as when a folder was not mounted."""

from collections import Counter

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.quota import Quota
from ngramdb.documents.identity import NO_HASHES, equal_pairs, exact_hashes
from ngramdb.errors import SourceError
from ngramdb.messages import few, option, warn
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.sources import Entry, OpenStore, entries
from ngramdb.storage.writing.transaction import Transaction


def guard_losses(
    transaction: Transaction, watched: list[Entry], unpaired: int, limit: Quota | None
) -> None:
    """Raise SourceError if more documents would go than a limit allows, or else warn above half.

    `watched` are the sources under the synced paths, as they were. `unpaired` is how many of their
    documents are no longer in the same source, which is the most that can have gone.
    """
    total = sum(source.documents for source in watched)
    allowed = limit.of(total) if limit else total // 2
    if unpaired <= allowed:
        return
    lost = _lost_documents(transaction, watched)
    if lost.total() <= allowed:
        return
    names = few([name for name, _ in lost.most_common()])
    what = f"{lost.total():,} of the {total:,} documents under the given paths, from {names}"
    if limit:
        raise SourceError(
            f"this would remove {what}. {option('max_removed')} allows {allowed:,}, so nothing was "
            "written; check the files, or raise the limit"
        )
    warn(f"this sync removes {what}; to refuse such a loss, pass {option('max_removed')}")


def _lost_documents(transaction: Transaction, watched: list[Entry]) -> Counter[str]:
    """Return how many documents each source name has lost, other than those that only moved.

    An edited row is lost, and a new one comes. An edited file of one document is not lost.
    """
    assert transaction.before
    changes = transaction.plan.changes
    present = {(each.name, each.model): each for each in entries(transaction)}
    texts_now = {each.sha256 for each in present.values()}
    texts_before = {each.sha256 for each in watched}
    lost: Counter[str] = Counter()
    compared = []
    for old in watched:
        new = present.get((old.name, old.model))
        if old.sha256 in texts_now:
            continue
        if old.documents > old.rows or (new and new.documents and old.documents == 1):
            lost[old.name] += max(old.documents - (new.documents if new else 0), 0)
        else:
            compared.append(old)
    arrived = (present[key] for key, change in changes.items() if change != "removed")
    old_hashes = _hashes(transaction.before, compared)
    new_hashes = _hashes(transaction, [each for each in arrived if each.sha256 not in texts_before])
    owners = np.repeat(np.arange(len(compared)), [each.rows for each in compared])
    gone = np.bincount(np.delete(owners, equal_pairs(old_hashes, new_hashes)[0]))
    for source, number in zip(compared, gone.tolist(), strict=False):
        lost[source.name] += number
    return +lost


def _hashes(store: OpenStore, sources: list[Entry]) -> Array:
    """Return a hash of the tokens of each document of some sources."""
    each_source = (exact_hashes(StoredContents(store, source)) for source in sources)
    return np.concatenate([NO_HASHES, *each_source])
