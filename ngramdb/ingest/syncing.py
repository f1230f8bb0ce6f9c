"""What a sync adds to an update: finding vanished files, and the guard against losses."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np

from ngramdb._util.arguments import Quota
from ngramdb._util.arrays import Array
from ngramdb._util.outfiles import identities
from ngramdb.db.ledger import Ledger
from ngramdb.db.sources import Entry, OpenStore, StoredContents, entries
from ngramdb.db.transaction import Transaction
from ngramdb.documents.identity import NO_HASHES, equal_pairs, exact_hashes
from ngramdb.errors import InputError, SourceError, few, option, warn
from ngramdb.files.finding import Listing, Root
from ngramdb.files.input_file import slashed
from ngramdb.ingest.remembering import sources_under


def no_longer_readable(name: str, cause: str) -> SourceError:
    """Return the error for a source whose file is still there, but can't be read as text."""
    return SourceError(
        f"the file of {name} is no longer readable text, so nothing was written: "
        f"{cause.partition('; ')[0]}. Mend the file, or take the source out with remove"
    )


def vanished(synced: dict[Root, list[Entry]], listing: Listing) -> list[Entry]:
    """Return the sources under the synced paths whose files no longer exist."""
    present = {file.name for file in listing.files}
    spellings = cache(lambda: {_folded(file.disk_path): file.disk_path for file in listing.files})
    gone = {
        source: None
        for root, sources in synced.items()
        for source in sources
        if source.name not in present and _has_vanished(source, root, listing, spellings)
    }
    return list(gone)


def _has_vanished(
    entry: Entry, root: Root, listing: Listing, spellings: Callable[[], dict[str, str]]
) -> bool:
    """Return whether the file of a source that wasn't listed is gone from under its root.

    `spellings` gives the listed paths by their `_folded` forms.
    """
    paths = root.path_of(entry.name), root.path_of(slashed(entry.name))
    path = Path(paths[1])
    if not listing.broken_links.isdisjoint(path.parents):
        raise InputError(
            f"{entry.name} lies behind a link that leads nowhere, so "
            f"{option('sync', True)} would remove it; if that is meant, delete the link"
        )
    if not listing.aliases.isdisjoint(path.parents):  # its file is now read under another name
        return True
    if not any(map(listing.still_has, paths)):
        try:
            os.lstat(path)
        except OSError as error:  # an excluded folder may be closed to us, and still hold it
            return not isinstance(error, PermissionError)
        if not os.path.isdir(path):
            raise no_longer_readable(entry.name, "it is a broken link, or not an ordinary file")
        return True
    for old in map(str, [path, *path.parents]):  # one of which may be its archive
        new = spellings().get(_folded(old), old)
        if new != old and identities([old]) & identities([new]):
            return True
    if not listing.leftovers.isdisjoint([path, *path.parents]):
        warn(
            f"{entry.name} is still counted, but is skipped as a job's or a data set's own; "
            "remove it, or give its own path to keep it up to date"
        )
    return False


def _folded(path: str) -> str:
    """Return a path as Windows and macOS compare it. They find a respelt file by its old name."""
    return unicodedata.normalize("NFD", path).casefold()


def guard_losses(
    ledger: Ledger, synced: dict[Root, list[Entry]], watched: list[Entry], limit: Quota | None
) -> None:
    """Raise SourceError if a sync would lose over half of the words, or more than a limit allows.

    `synced` has the sources under each path as they were, and `watched` those that it didn't
    exclude. A limit takes the place of the rule for words, unless it is a share below half.
    """
    total = sum(source.documents for source in watched)
    # Only documents that are no longer in the same source can have gone.
    if limit and ledger.outcomes["unpaired"] > (allowed := limit.of(total)):
        lost = _lost_documents(ledger.transaction, watched)
        if lost.total() > allowed:
            raise SourceError(
                f"this would remove {lost.total():,} of the {total:,} documents under the given "
                f"paths, from {few([name for name, _ in lost.most_common()])}. "
                f"{option('max_removed')} allows {allowed:,}, so nothing was written; check the "
                "files, or raise the limit"
            )
    if ledger.outcomes["unpaired"] and (not limit or (limit.is_percentage and limit.amount < 50)):
        _guard_words(ledger, synced)


def _guard_words(ledger: Ledger, synced: dict[Root, list[Entry]]) -> None:
    """Raise SourceError if a path loses over half of its words, and no other path gains them."""
    words = {}
    for root, sources in synced.items():
        keys, changed = {source.key for source in sources}, ledger.transaction.plan.changes
        now = (
            each for each in sources_under(ledger, root) if each.key in keys or each.key in changed
        )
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
    each_source = (exact_hashes(StoredContents(store, source), source.sha256) for source in sources)
    return np.concatenate([NO_HASHES, *each_source])
