"""The fourth format: the model in SQL, removals from the whole store, and sources' checksums."""

import hashlib
import json
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from alembic import op

revision = "4"
down_revision = "3"

_MULTIPLIER = 0x1E3779B97F4A7C15  # format 3 hashed a row as its text's hash times this, plus a CRC


def upgrade() -> None:
    _sources()
    _removals()
    _constants()
    for column in "documents_added", "documents_removed":  # which earlier entries never counted
        op.execute(f"ALTER TABLE _log ADD COLUMN {column} INTEGER")
    _drop_views()


def _constants() -> None:
    """Add the table of estimators' constants. Every write fills in the rows that it lacks."""
    stems = "add_delta", "interpolated", "absolute", "original_kneser_ney"
    names = [f"{stem}_{n}_1" for stem in stems for n in range(1, 11)]
    names += [f"kneser_ney_{n}_{count}" for n in range(1, 11) for count in (1, 2, 3)]
    op.execute(
        "CREATE TABLE _constants (model INTEGER NOT NULL, n INTEGER NOT NULL, stamp TEXT NOT NULL, "
        f"{' REAL, '.join(names)} REAL, PRIMARY KEY (model, n)) STRICT, WITHOUT ROWID"
    )


def _drop_views() -> None:
    """Drop the views. From this format on, the latest ones are created after the last migration."""
    names = [f"{kind}_{n}" for kind in ("ngrams", "probabilities", "arpa") for n in range(1, 11)]
    for name in ["models", "sources", "documents", "log", *names]:
        op.execute(f"DROP VIEW IF EXISTS {name}")


def _sources() -> None:
    """Note which sources are plainly text files, and give each source's record a checksum."""
    op.execute("ALTER TABLE _sources ADD COLUMN is_whole INTEGER NOT NULL DEFAULT 0")
    op.execute("ALTER TABLE _sources ADD COLUMN record_checksum INTEGER NOT NULL DEFAULT 0")
    op.execute(
        "UPDATE _sources SET is_whole = 1 "
        "WHERE documents + withheld = 1 AND fingerprint != '' AND name LIKE '%.txt%'"
    )
    execute = op.get_bind().exec_driver_sql
    records = execute(
        "SELECT s.id, s.name, m.name, added_at, labelling, options "
        "FROM _sources s JOIN _models m ON m.id = s.model"
    )
    if rows := [(zlib.crc32(json.dumps(row, default=repr).encode()), id) for id, *row in records]:
        execute("UPDATE _sources SET record_checksum = ? WHERE id = ?", rows)


def _removals() -> None:
    """Key the withheld hashes by their text and their source's name, so that they outlive it."""
    execute = op.get_bind().exec_driver_sql
    hashes = defaultdict(list)
    for name, withheld, hash in execute(
        "SELECT name, withheld, CAST(hash AS INTEGER) FROM _withheld JOIN _sources ON id = source"
    ):
        hashes[str(name), withheld].append(hash or 0)
    op.execute("DROP TABLE _withheld")
    op.execute(
        "CREATE TABLE _withheld (text INTEGER NOT NULL, fields INTEGER NOT NULL, "
        "source INTEGER NOT NULL, removal INTEGER NOT NULL, is_direct INTEGER NOT NULL, "
        "PRIMARY KEY (text, fields, source, removal)) STRICT, WITHOUT ROWID"
    )
    op.execute("CREATE INDEX _withheld_by_source ON _withheld (source)")
    op.execute(
        "CREATE TABLE _samples (source INTEGER NOT NULL, checksum INTEGER NOT NULL, "
        "documents INTEGER NOT NULL, texts BLOB NOT NULL, PRIMARY KEY (source, checksum)) STRICT"
    )
    for (name, withheld), own in hashes.items():
        # A backup that has the same removals must give them the same id.
        source, removal = _hash(name), _hash(f"{withheld} {name}")
        rows = [(text, fields, source, removal) for text, fields in _texts_and_fields(own)]
        execute("INSERT OR IGNORE INTO _withheld VALUES (?, ?, ?, ?, 1)", rows)


def _texts_and_fields(hashes: list[int]) -> Iterator[tuple[int, int]]:
    """Yield the text hash and fields' CRC of each removed document, given its hashes mixed up."""
    hashes = sorted(hashes)
    unpaired = set(hashes)
    for text in hashes:
        least = (text * _MULTIPLIER + 2**63) % 2**64 - 2**63
        for row in hashes[bisect_left(hashes, least) : bisect_left(hashes, least + 2**32)]:
            unpaired -= {text, row}
            yield text, row - least
    for text in unpaired:
        yield text, zlib.crc32(b"{}")


def _hash(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little", signed=True)
