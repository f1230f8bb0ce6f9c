"""The guard against a sync that would lose much text, as when a folder was not mounted."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.quota import Quota
from ngramdb.documents.identity import NO_HASHES, equal_pairs, exact_hashes
from ngramdb.errors import SourceError
from ngramdb.inputs.files import Root
from ngramdb.messages import few, option
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.sources import Entry, OpenStore, entries
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.transaction import Transaction


def guard_losses(
    transaction: Transaction,
    synced: dict[Root, list[Entry]],
    watched: list[Entry],
    ledger: Ledger,
    limit: Quota | None,
) -> None:
    """Raise SourceError if a sync would lose over half of the words, or more than a limit allows.

    `synced` has the sources under each path as they were, and `watched` those that it didn't
    exclude. A limit takes the place of the rule for words, unless it is a share below half.
    """
    total = sum(source.documents for source in watched)
    # Only documents that are no longer in the same source can have gone.
    if limit and ledger.outcomes["unpaired"] > (allowed := limit.of(total)):
        lost = _lost_documents(transaction, watched)
        if lost.total() > allowed:
            raise SourceError(
                f"this would remove {lost.total():,} of the {total:,} documents under the given "
                f"paths, from {few([name for name, _ in lost.most_common()])}. "
                f"{option('max_removed')} allows {allowed:,}, so nothing was written; check the "
                "files, or raise the limit"
            )
    if ledger.outcomes["unpaired"] and (not limit or (limit.is_percentage and limit.amount < 50)):
        _guard_words(transaction, synced, ledger)


def _guard_words(transaction: Transaction, synced: dict[Root, list[Entry]], ledger: Ledger) -> None:
    """Raise SourceError if a path loses over half of its words, and no other path gains them."""
    words = {}
    for root, sources in synced.items():
        keys = {source.key for source in sources} | transaction.plan.changes.keys()
        now = (each for each in ledger.names.under(root) if each.key in keys)
        words[root] = _words(sources), _words(now)
    net_loss = sum(old - new for old, new in words.values())
    for root, (old, new) in words.items():
        if 2 * min(old - new, net_loss) > old:
            raise SourceError(
                f"this would remove {old - new:,} of the {old:,} words under {root.name}, so "
                "nothing was written; check that its files are all there and whole, or pass "
                f"{option('max_removed', '100%')} if that is meant"
            )


def _words(sources: Iterable[Entry]) -> int:
    """Return how many words some sources add to the counts."""
    return sum({source.text: source.words for source in sources}.values())


def _lost_documents(transaction: Transaction, watched: list[Entry]) -> Counter[str]:
    """Return how many documents each source name has lost, other than those that only moved.

    An edited row is lost, and a new one comes. An edited file of one document is lost only if it
    has shrunk by over half.
    """
    assert transaction.before
    changes = transaction.plan.changes
    present = {each.key: each for each in entries(transaction)}
    texts_now = {each.sha256 for each in present.values()}
    texts_before = {each.sha256 for each in watched}
    lost: Counter[str] = Counter()
    compared = []
    for old in watched:
        new = present.get(old.key)
        if old.sha256 in texts_now:
            continue
        if new and new.documents and old.documents == 1:
            lost[old.name] += 2 * new.words < old.words
        elif old.documents > old.rows:
            lost[old.name] += max(old.documents - (new.documents if new else 0), 0)
        else:
            compared.append(old)
    arrived = (present[key] for key, change in changes.items() if change != "removed")
    earlier = {each.key: each for each in entries(transaction.before)}
    old_hashes = _hashes(transaction.before, [earlier[each.key] for each in compared])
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
