"""Queries for a store's log."""

from ngramdb._util.arguments import whole_number
from ngramdb.errors import require
from ngramdb.results import LogEntry, SourceChange
from ngramdb.storage.damage import COUNT, checked_rows
from ngramdb.storage.lookup.snapshot import Snapshot


def read_log(
    snapshot: Snapshot, revision: int | None, k: int
) -> list[LogEntry] | list[SourceChange]:
    """Return the newest `k` entries, or else all the sources that one revision changed."""
    execute, k = snapshot.driver.execute, whole_number(k, "k")
    if revision is None:
        rows = execute("SELECT * FROM _log ORDER BY revision DESC LIMIT ?", [k])
        columns = COUNT, str, str | None, str, str | None, *[COUNT] * 5
        return [LogEntry(*row) for row in checked_rows(rows, "the log", *columns)]
    revision = whole_number(revision, "revision", 0)
    require(
        execute("SELECT 1 FROM _log WHERE revision = ?", [revision]).fetchone(),
        f"the log has no revision {revision}; leave the revision out to list them",
    )
    query = "SELECT name, model, change FROM _log_sources WHERE revision = ? ORDER BY position"
    found = checked_rows(execute(query, [revision]), "the log", str | None, str | None, str)
    return [SourceChange(*row) for row in found]
