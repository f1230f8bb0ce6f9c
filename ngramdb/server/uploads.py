"""Reading uploaded files into a store, and saying what became of each."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, NoReturn

from pydantic import BaseModel, ConfigDict

import ngramdb
from ngramdb.documents.fields import VIEW_COLUMNS, column_names
from ngramdb.errors import few, holding_warnings, option, require, warn
from ngramdb.files.corpus import Corpus, varied
from ngramdb.files.finding import passed_over
from ngramdb.files.input_file import archive_kind
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import has_columns
from ngramdb.files.records import column_key
from ngramdb.results import ProgressCallback
from ngramdb.server.namesakes import ByFile, Replacement, by_file, namesakes_of
from ngramdb.server.routes import Message
from ngramdb.settings import DEFAULT_MODEL
from ngramdb.text.normalizing import clean_label

_MOST_KEPT_COLUMNS = 200
_NO_DOCUMENT = "it is a hidden file, or a data set's description of itself"
_NOT_FOR_INGEST = {"keep_all", "beside", "refuse_namesakes"}
_FOR_TABLES = {"text_column", "keep", "no_header", "delimiter", "label_column"}
# The options that decide which columns a file has, and which of them hold its text.
_FOR_COLUMNS = {
    "format", "encoding", "errors", "records", "text_column", "no_header", "delimiter",
    "count_column",
}  # fmt: skip


class UploadOptions(BaseModel):
    """The parts of an upload that are not files: the options of `ingest` that name no path."""

    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    update: bool = False
    sync: bool = False  # update, and remove the files that an archive has lost
    max_removed: str | None = None
    readmit: bool = False
    note: str | None = None
    format: str | None = None
    encoding: str | None = None
    errors: str | None = None
    split: str | None = None
    language: str | None = None
    text_column: list[str] = []
    keep: list[str] = []
    no_header: bool = False
    delimiter: str | None = None
    label_column: str | None = None
    count_column: str | None = None
    records: str | None = None
    keep_all: bool = False  # keep a table's other columns, and what `key=value` folders give
    beside: str = ""  # on a line each, the names of the folders' files that are in other requests
    refuse_namesakes: bool = False  # new files that the store may have in another folder or model


@dataclass
class UploadedFile:
    """One file, and what became of it.

    Attributes:
        outcome: `added`, `updated`, `unchanged`, `duplicate`, `empty`, `skipped` or `refused`.
        columns: Those of a table, or those that all the tables in an archive have.
        fields: What a condition calls each column that the store has kept.
        sources: What the store now holds of it, with the options that read it.
        replaces: For a refused file, how to send it as an update of a source, if that can be done.
    """

    name: str
    size: int = 0
    outcome: str = "refused"
    reason: Message | None = None
    format: str | None = None
    columns: list[str] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    sources: list[ngramdb.Source] = field(default_factory=list)
    replaces: Replacement | None = None


@dataclass
class _Saved:
    """An uploaded file on its way into a store.

    Attributes:
        held: The sources that the store had of it before.
        options: The other arguments of `ingest`.
    """

    file: UploadedFile
    path: str
    held: list[ngramdb.Source]
    options: dict[str, Any] = field(default_factory=dict)


class _Attempt(NamedTuple):
    """Some files that were ingested together, with the changes or else the refusal."""

    files: list[_Saved]
    changes: ngramdb.Changes | None
    warnings: list[str]
    refusal: str = ""


@dataclass
class Upload:
    """The files of one request, by their temporary paths in a folder, and how to read them."""

    folder: str
    files: dict[str, UploadedFile]
    options: UploadOptions
    sha256: str  # of all the files' bytes
    _saved: list[_Saved] = field(default_factory=list)  # by the numbers in their paths

    def __repr__(self) -> str:
        """Describe the request, alike each time that it is sent."""
        sizes = [(each.name, each.size) for each in self.files.values()]
        return repr((sizes, self.sha256, self.options))

    def ingest(self, store: ngramdb.Store, progress: ProgressCallback | None) -> list[UploadedFile]:
        """Read every file that can be read, and return what became of each."""
        before = by_file(store.sources())
        self._saved = [_Saved(f, path, self._own(f, before)) for path, f in self.files.items()]
        groups = defaultdict[str, list[_Saved]](list)
        for each in self._readable(before):
            # Files that are read alike share a transaction, but not one that may replace a source.
            may_replace = each.held and (self._updates or self.options.readmit)
            groups[each.path if may_replace else repr(each.options)].append(each)
        for group in groups.values():
            options = group[0].options | {"progress": progress}
            if not self._updates:
                self._refuse_changed(store, [each for each in group if each.held], options)
            for attempt in _attempts(store, [e for e in group if not e.file.reason], options):
                self._report(attempt)
        after = by_file(sources := store.sources())
        # Of two sources with one text, `duplicate_of` names the first by name, and not the older.
        copies = {(each.duplicate_of, each.model) for each in sources if each.name in before}
        for each in self._saved:
            if not each.file.reason:
                _describe(each.file, each.held, self._own(each.file, after), copies)
        return list(self.files.values())

    @property
    def _updates(self) -> bool:
        return self.options.update or self.options.sync

    def _own(self, file: UploadedFile, held: ByFile) -> list[ngramdb.Source]:
        """Return the sources that a file could replace."""
        model, own = clean_label(self.options.model or DEFAULT_MODEL), []
        for source in held.get(file.name, ()):
            # An update remembers a table's labels, unless it is given a model.
            has_labels = self.options.model is None and "label_column" in source.options
            if has_labels or self.options.label_column or source.model == model:
                own.append(source)
        return own

    def _readable(self, held: ByFile) -> Iterator[_Saved]:
        """Yield the files that are to be ingested, with their options. Give the others a reason."""
        given = self.options.model_dump(exclude_defaults=True, exclude=_NOT_FOR_INGEST)
        # A wrong option is no file's fault, so it refuses the whole request.
        reading, names = ReadOptions.of(given), [each.name for each in self.files.values()]
        skipped = passed_over(names + self.options.beside.splitlines(), reading)
        # A hidden folder is easily dropped along with others, so it too counts as lying in one.
        skipped |= {name for name in names if "/" in name and passed_over([f"/{name}"], reading)}
        namesakes = namesakes_of(names, held) if self.options.refuse_namesakes else {}
        met = set[str]()
        for each in self._saved:
            file = each.file
            if file.name in skipped:
                file.outcome, file.reason = "skipped", Message(_NO_DOCUMENT)
            elif file.name in met:
                file.reason = Message("another file of this upload has the same name; rename it")
            else:
                met.add(file.name)
                try:
                    if each.held:
                        self._require_replaceable(each)
                    elif found := namesakes.get(file.name):
                        _refuse_namesake(file, found)
                    with holding_warnings():  # which reading it gives again
                        each.options = self._options_for(each, given)
                except ngramdb.NgramDBError as error:
                    file.reason = self._named(error.template)
                else:
                    yield each

    def _require_replaceable(self, saved: _Saved) -> None:
        """Raise SourceError if an update would spoil the sources that the store has of a file."""
        file, options = saved.file, self.options
        name, read_with = file.name, {key for each in saved.held for key in each.options}
        if "fields" in read_with:  # an update would look for that table beside the temporary file
            raise ngramdb.SourceError(
                f"the store's {name} got its fields from a table on the server, so only the ingest "
                "command can replace it"
            )
        if "label_column" in read_with and options.model and not options.label_column:
            file.replaces = Replacement(name, None)
            raise ngramdb.SourceError(
                f"the store's {name} has a model for each of its labels; leave out "
                f"{option('model')}, or give the file another name"
            )

    def _options_for(self, saved: _Saved, given: dict[str, Any]) -> dict[str, Any]:
        """Return the options for one file, and note its format and columns."""
        file, own = saved.file, dict(given)
        last = [each.options for each in saved.held if self._updates]
        reading = max(last, key=lambda each: len(each.keys() & _FOR_COLUMNS), default={}) | given
        for_columns = {key: reading[key] for key in reading.keys() & _FOR_COLUMNS}
        corpus = ngramdb.read({saved.path: file.name}, **for_columns)
        require(corpus.files, f"{file.name} has no files to read")
        file.format = "archive" if archive_kind(file.name) else corpus.files[0].format
        self._require_members(saved, corpus)
        # A new file has nothing to replace, and takes no options from its neighbours.
        own["update"] = self._updates and bool(saved.held)
        own["sync"] = self.options.sync and bool(saved.held)
        if not own["sync"]:
            own.pop("max_removed", None)
        tables = list(filter(has_columns, corpus.files))
        file.columns = _in_all([varied(corpus, [each]).column_names() for each in tables])
        folders = _distinct([name for each in corpus.files for name in each.partition()])
        folders = _in_all([folders, *(list(each.partition()) for each in tables)])  # they need it
        if not (tables or corpus.options.count_column):
            own = {key: value for key, value in own.items() if key not in _FOR_TABLES}
            if wanted := _in_all([self.options.keep, folders]):
                own["keep"] = wanted
        if self.options.keep_all and not corpus.options.count_column:
            columns = [] if corpus.options.no_header else file.columns
            others = _other_columns(columns, folders, corpus.options.text_column or ("text",))
            if kept := _distinct([*own.get("keep", ()), *others]):
                own["keep"] = kept
            elif not corpus.options.no_header and any("keep" in e.options for e in saved.held):
                own["keep"] = ""  # or the update would look for the columns that have gone
        return own

    def _require_members(self, saved: _Saved, corpus: Corpus) -> None:
        """Raise SourceError if an archive has lost files that may not go."""
        name = saved.file.name
        gone = {each.name for each in saved.held} - {each.name for each in corpus.files} - {name}
        if gone and not self.options.sync:
            raise ngramdb.SourceError(
                f"{name} no longer has {few(sorted(gone))}, whose text would go on counting; pass "
                f"{option('sync', True)} to remove that, or give the archive another name"
            )

    def _refuse_changed(
        self, store: ngramdb.Store, files: list[_Saved], options: dict[str, Any]
    ) -> None:
        """Refuse the files that only an update would read.

        `ingest` itself refuses other words, but takes the same words for an unchanged file.
        """
        rehearsal = options | {"dry_run": True}
        updated = {
            each.name
            for attempt in _attempts(store, files, rehearsal | {"update": True, "readmit": False})
            for each in (attempt.changes and attempt.changes.planned) or ()
            if each.change == "updated"
        }
        changed = [each for each in files if any(source.name in updated for source in each.held)]
        for attempt in _attempts(store, changed, rehearsal):
            for each in attempt.files:
                each.file.sources = each.held if attempt.changes else []
                each.file.reason = self._named(
                    attempt.refusal
                    or "its words are there already, but with other fields or wording; pass "
                    f"{option('update', True)} to read it again"
                )

    def _report(self, attempt: _Attempt) -> None:
        """Give some files their reason or their outcome so far, and pass on their warnings."""
        if not (changes := attempt.changes):
            for each in attempt.files:
                each.file.reason = self._named(attempt.refusal)
            return
        for each in attempt.files:
            each.file.outcome = "updated" if changes.updated else "unchanged"
        for warning in attempt.warnings:
            warn(self._named(warning))
        if changes.withheld:
            warn(
                f"left out {changes.withheld:,} document(s) that were removed before; "
                f"{option('readmit', True)} lets them back in"
            )

    def _named(self, template: str) -> Message:
        """Return a message with the files' own names in place of their temporary paths."""

        def named(found: re.Match[str]) -> str:
            saved = self._saved[int(found[1])]
            return found[0].replace(saved.path, saved.file.name)

        start = re.escape(os.path.join(self.folder, ""))
        return Message(re.sub(start + r"(\d+)[.\w]*", named, template))


def _refuse_namesake(file: UploadedFile, namesakes: ByFile) -> NoReturn:
    """Raise SourceError for a new file whose text might count twice, and note what it replaces."""
    file.replaces = Replacement.of(namesakes)
    models = sorted({each.model for own in namesakes.values() for each in own})
    raise ngramdb.SourceError(
        f"this may be a copy or a new version of {few(sorted(namesakes))} in {few(models)}; "
        f"leave out {option('refuse_namesakes')} to keep both"
    )


def _attempts(
    store: ngramdb.Store, files: list[_Saved], options: dict[str, Any]
) -> Iterator[_Attempt]:
    """Ingest some files at once or, if that is refused, each half of them."""
    if not files:
        return
    try:
        with holding_warnings() as warnings:
            changes = store.ingest({each.path: each.file.name for each in files}, **options)
    except ngramdb.NgramDBError as error:
        if len(files) == 1 or isinstance(error, ngramdb.StoreError):
            yield _Attempt(files, None, [], error.template)
        else:
            for half in files[: len(files) // 2], files[len(files) // 2 :]:
                yield from _attempts(store, half, options)
    else:
        yield _Attempt(files, changes, warnings)


def _describe(
    file: UploadedFile,
    before: list[ngramdb.Source],
    now: list[ngramdb.Source],
    copies: set[tuple[str | None, str]],
) -> None:
    """Give a file that was read its sources and fields, and its outcome if those came or went.

    `copies` has the name and model of each source whose text the store had under another name.
    """
    # A text file records the `keep` that was meant for the tables of its folder.
    with_fields = (each for each in now if file.columns or "=" in each.name)
    kept = dict.fromkeys(name for each in with_fields for name in each.options.get("keep", ()))
    file.sources, file.fields = now, column_names(kept, [*VIEW_COLUMNS, "text"])
    if not now:
        file.outcome, file.reason = "skipped", Message("it has no text that could be added")
    elif not (before or any(each.documents for each in now)):
        file.outcome = "empty"
    elif not before:
        is_known = all(each.duplicate_of or (each.name, each.model) in copies for each in now)
        file.outcome = "duplicate" if is_known else "added"
    elif {(each.name, each.model) for each in before} != {(each.name, each.model) for each in now}:
        file.outcome = "updated"


def _in_all(lists: list[list[str]]) -> list[str]:
    """Return the columns that are in each of some lists."""

    def in_both(some: list[str], others: list[str]) -> list[str]:
        keys = set(map(column_key, others))
        return [name for name in some if column_key(name) in keys]

    return reduce(in_both, lists) if lists else []


def _distinct(columns: list[str]) -> list[str]:
    return list({column_key(name): name for name in columns}.values())


def _other_columns(
    columns: list[str], folders: list[str], text_columns: tuple[str, ...]
) -> list[str]:
    """Return the columns and folders' keys to keep: all but the text and the ambiguous ones."""
    texts, numbers = set(map(column_key, text_columns)), map(str, range(1, len(columns) + 1))
    unclear = {"", *numbers} | {k for k, n in Counter(map(column_key, columns)).items() if n > 1}
    unclear |= texts | {column_key(name) for n, name in enumerate(columns, 1) if str(n) in texts}
    kept = _distinct([name for name in folders + columns if column_key(name) not in unclear])
    require(
        len(kept) <= _MOST_KEPT_COLUMNS,
        f"{option('keep_all', True)} keeps at most {_MOST_KEPT_COLUMNS} columns, and the table has "
        f"{len(kept):,} more than its text",
    )
    return kept
