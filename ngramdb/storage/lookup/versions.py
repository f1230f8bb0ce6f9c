"""Hashes of what an answer depends on, which show whether it would still be the same.

Unlike the revision, they outlast changes to other models, and tell one store from another.
"""

import hashlib
from collections.abc import Iterable

from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.kept_text import texts_of
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.selection import Selected


def models_version(snapshot: Snapshot, rows: Iterable[ModelRow]) -> str:
    """Return a hash of some models' text and tuning."""
    digest = hashlib.sha256(snapshot.settings.fingerprint().encode())
    for row in rows:
        texts = sorted(sha256 for _, sha256, _, _ in texts_of(snapshot.connection, row.id))
        digest.update(
            repr((row.name, row.documents, texts, snapshot.saved_parameters(row))).encode()
        )
    return digest.hexdigest()


def selection_version(snapshot: Snapshot, selection: Iterable[Selected]) -> str:
    """Return a hash of some documents' text, names and fields."""
    digest = hashlib.sha256(snapshot.settings.fingerprint().encode())
    for source, numbers, _ in selection:
        digest.update(repr((source.name, source.model, source.sha256, source.checksum)).encode())
        digest.update(b"" if numbers is None else numbers.tobytes())
    return digest.hexdigest()
