"""A store's log, and the plan of a write, which a dry run reports and a commit logs."""

import getpass
import sqlite3
import time
from dataclasses import dataclass, field
from functools import cache

from ngramdb._util.arguments import whole_number
from ngramdb.db.bulk import insert_rows
from ngramdb.db.damage import COUNT, checked_rows
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import SourceError, few, option, require
from ngramdb.files.input_file import path_text
from ngramdb.results import LogEntry, SourceChange
from ngramdb.settings import DEFAULT_MODEL

SOURCE_CHANGES = "added", "updated", "removed"


@dataclass(slots=True)
class Plan:
    """What a write is for, and what it has changed so far.

    Attributes:
        changes: One of `SOURCE_CHANGES` for each changed source, by its name and model.
        expect, unchanged_since: What a removal must find, as `Store.remove` takes them.
    """

    action: str
    note: str | None = None
    dry_run: bool = False
    changes: dict[tuple[str, str], str] = field(default_factory=dict)
    words_added: int = 0
    words_removed: int = 0
    documents_added: int = 0
    documents_removed: int = 0
    expect: int | None = None
    unchanged_since: int | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.note, str | None), f"{option('note')} must be a string")
        require(self.dry_run in (False, True), f"{option('dry_run')} must be True or False")
        for name in "expect", "unchanged_since":
            if (value := getattr(self, name)) is not None:
                whole_number(value, name, 0)

    @property
    def only_adds(self) -> bool:
        """Return whether the write has done nothing but add sources of text."""
        are_new = set(self.changes.values()) == {"added"}
        return self.action in ("add", "ingest") and are_new and not self.words_removed

    def require_expected(self, driver: sqlite3.Connection) -> None:
        """Raise SourceError if a removal would take other documents than its dry run did."""
        if self.expect not in (None, self.documents_removed):
            raise SourceError(
                f"{self.documents_removed:,} document(s) would go, and not the {self.expect:,} "
                f"of {option('expect')}, so nothing was removed; do the dry run again"
            )
        if self.unchanged_since is not None:
            query = "SELECT name, model FROM _log_sources WHERE revision > ?"
            later = driver.execute(query, [self.unchanged_since])
            if changed := sorted({name for name, model in later if (name, model) in self.changes}):
                raise SourceError(
                    f"{few(changed)} changed after the revision of {option('unchanged_since')}, "
                    "so nothing was removed; do the dry run again"
                )

    def add(self, name: str, model: str, change: str, came: int, went: int) -> None:
        """Note a change to a source, and how many documents came to it and went from it.

        Two changes to one source become their net effect.
        """
        self.documents_added += came
        self.documents_removed += went
        earlier = self.changes.pop((name, model), None)
        if earlier == "added":
            if change != "removed":
                self.changes[name, model] = "added"
        else:
            self.changes[name, model] = "updated" if earlier and change == "added" else change

    def sources(self) -> list[SourceChange]:
        """Return the changed sources, in order of name and model."""
        return [SourceChange(*source, change) for source, change in sorted(self.changes.items())]


def present_time() -> str:
    """Return the time in UTC, as ISO 8601."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def write_entry(driver: sqlite3.Connection, plan: Plan) -> None:
    """Give the store its next revision, and add a write's entry to the log."""
    update = "UPDATE _settings SET revision = revision + 1 RETURNING revision"
    ((revision,),) = driver.execute(update).fetchall()
    tallies = map(list(plan.changes.values()).count, SOURCE_CHANGES)
    who_and_why = _user(), plan.action, plan.note and path_text(plan.note)
    sizes = plan.words_added, plan.words_removed, plan.documents_added, plan.documents_removed
    driver.execute(
        "INSERT INTO _log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (revision, present_time(), *who_and_why, *tallies, *sizes),
    )
    changes = enumerate(sorted(plan.changes.items()))
    rows = ((revision, position, *source, change) for position, (source, change) in changes)
    insert_rows(driver, "INSERT INTO _log_sources {}", rows)


def read_log(
    snapshot: Snapshot, revision: int | None, k: int
) -> list[LogEntry] | list[SourceChange]:
    """Return the newest `k` entries, or else all the sources that one revision changed."""
    execute, k = snapshot.driver.execute, whole_number(k, "k")
    if revision is None:
        rows = execute("SELECT * FROM _log ORDER BY revision DESC LIMIT ?", [k])
        columns = COUNT, str, str | None, str, str | None, *[COUNT] * 5, *[int | None] * 2
        return [LogEntry(*row) for row in checked_rows(rows, "the log", *columns)]
    revision = whole_number(revision, "revision", 0)
    require(
        execute("SELECT 1 FROM _log WHERE revision = ?", [revision]).fetchone(),
        f"the log has no revision {revision}; leave the revision out to list them",
    )
    query = "SELECT name, model, change FROM _log_sources WHERE revision = ? ORDER BY position"
    found = checked_rows(execute(query, [revision]), "the log", str | None, str | None, str)
    return [SourceChange(*row) for row in found]


def forget_removed_names(driver: sqlite3.Connection) -> None:
    """Take the names of the sources and models that have gone out of the log.

    A model's name goes too, because a label may be a file's name or a field's value.
    """
    driver.execute(
        "UPDATE _log_sources SET name = NULL WHERE name NOT IN (SELECT name FROM _sources)"
    )
    driver.execute(
        "UPDATE _log_sources SET model = NULL "
        "WHERE model != ? AND model NOT IN (SELECT name FROM _models)",
        [DEFAULT_MODEL],
    )


@cache
def _user() -> str | None:
    """Return this process's login name, or None if it has none, as in some containers."""
    try:
        return path_text(getpass.getuser())
    except (OSError, KeyError, ImportError):  # which one depends on the system and on Python
        return None
