"""The reading options that an update takes from the last time that a path was read.

Each source records its options, so they go wherever it does, in a backup or a merge.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ngramdb.db.ledger import Ledger
from ngramdb.db.sources import DEPTH, NOTES, READ_AS, TABLE_PATH, Entry
from ngramdb.documents.contents import NO_FIELDS
from ngramdb.errors import InputError, option
from ngramdb.files import FORMATS, format_of
from ngramdb.files.finding import Listing, Root
from ngramdb.files.fingerprints import fingerprint
from ngramdb.files.input_file import InputFile, path_text, slashed, split_extension
from ngramdb.files.options import ReadOptions
from ngramdb.files.plain_text import MARKUP_EXTENSIONS
from ngramdb.files.reader import has_columns, reader_for
from ngramdb.ingest.reading import Reading
from ngramdb.settings import DEFAULT_MODEL, Paths
from ngramdb.text.normalizing import clean_label

Names = tuple[str, ...]

_LABELS = "label_column", "label_from"
_AS_LINES = ReadOptions(format="text", split="lines")
_OPTIONS = {each.name for each in fields(ReadOptions)}


def keep_as_held(
    files: list[InputFile],
    readings: list[Reading],
    known: Mapping[str, list[Entry]],
    model: str,
    given: Mapping[str, Any],
) -> None:
    """Give the files that a store holds the split and format that they had, unless one is given."""

    @cache
    def with_split(reading: Reading, split: str, is_recorded: bool) -> Reading:
        options = replace(reading.options, split=split)
        return replace(
            reading, options=options, has_old_default=split == "lines" and not is_recorded
        )

    for place, (file, reading) in enumerate(zip(files, readings, strict=True)):
        for source in known.get(file.name or "", ()):
            if source.model == (file.label or model) or (
                source.labelling and reading.options.label_column
            ):
                if "split" not in given and source.split_option != reading.options.split:
                    readings[place] = with_split(
                        reading, source.split_option, "split" in source.read_with
                    )
                if not reading.options.format and READ_AS not in source.read_with:
                    if _is_held_as_text(file, source, readings[place]):
                        files[place] = replace(file, format="text", is_held_as_text=True)
                    elif FORMATS[file.format].was_text:
                        readings[place] = reading
                break


def _is_held_as_text(file: InputFile, source: Entry, reading: Reading) -> bool:
    """Return whether a file stays the plain text that it was taken for.

    Markup and rotated tables do so only until they change.
    """
    if source.split_option == "auto" and not FORMATS[file.format].was_text:
        return False
    if file.format == "text" and split_extension(file.path)[1] not in MARKUP_EXTENSIONS:
        return True
    was_text = FORMATS[file.format].was_text or format_of(Path(file.path).suffix.lower()) == "text"
    as_text = replace(file, format="text")
    return was_text and fingerprint(as_text, reading.options) == source.fingerprint


def require_not_utf8(file: InputFile, options: ReadOptions) -> None:
    """Raise InputError if a file that is to get a remembered encoding is plainly UTF-8."""
    if options.encoding == "utf-8-sig":
        return
    is_utf8 = False
    with suppress(InputError), reader_for(replace(file, format="text"), _AS_LINES) as reader:
        is_utf8 = not all(map(str.isascii, reader.running_text()))
    if is_utf8:
        raise InputError(
            f"{file} is UTF-8, and would be garbled as {options.encoding}, so nothing was written; "
            f"ingest it on its own with {option('update', True)} {option('encoding', 'utf-8')}"
        )


class RememberedOptions:
    """Lists the files of an ingest, each with its `Reading`.

    Attributes:
        labelled: The sources that are updated because their labels were remembered.
    """

    def __init__(self, ledger: Ledger | None, given: Mapping[str, Any], model: str | None) -> None:
        """Take the options that were `given`. Without a `ledger`, nothing is remembered."""
        self._ledger, self._given, self._model = ledger, given, model
        self._has_labels = model is not None or any(name in given for name in _LABELS)
        self._plain = self._options({})
        self._readings: dict[object, tuple[ReadOptions, Names]] = {}  # by what sources recorded
        self._folders: dict[Root, _Recalled] = {}  # above the new paths, which may be thousands
        # Each path has a label for all its files if it lies within that label's folder.
        self._given_paths: dict[str, tuple[_Recalled, str | None]] = {}
        self.labelled: set[tuple[str, str]] = set()

    def listed(
        self, paths: Paths, name: str | None, ignore: list[str]
    ) -> tuple[Listing, list[Reading]]:
        """Return the files under some paths, and how each is to be read."""
        table = os.path.abspath(self._given["fields"]) if self._given.get("fields") else None
        ignore = [*ignore, *filter(None, [table])]
        listing = Listing(paths, self._plain, name, ignore, self._for_listing)
        if not any(recalled.last for recalled, _ in self._given_paths.values()):
            return listing, [Reading(self._plain, table)] * len(listing.files)
        pairs = [self._as_last_time(file, table) for file in listing.files if file.size is not None]
        pairs += [(file, Reading(self._plain, table)) for file in listing.streams]
        tables = {reading.table for _, reading in pairs}
        pairs = list({(f.path, f.label): (f, r) for f, r in pairs if f.path not in tables}.values())
        listing.files = [file for file, _ in pairs]
        return listing, [reading for _, reading in pairs]

    def _options(self, last: dict[str, Any]) -> ReadOptions:
        """Return the options that were given, and for the others those of the `last` time."""
        last = {k: v for k, v in last.items() if not (self._has_labels and k in _LABELS)}
        if self._given.get("split") == "lines":
            last.pop("language", None)
        return ReadOptions.of(last | dict(self._given))

    def _for_listing(self, root: Root) -> ReadOptions:
        """Return the options by which a path is listed, and note the sources under it."""
        options, label = self._plain, None
        if self._ledger is None:
            return options
        recalled = self._nearest(root, self._ledger)
        if recalled.label_from == "folder":
            label = _label_above(root, recalled.home, recalled.last.values())
        self._given_paths[root.path.rstrip(os.sep)] = recalled, label
        if recalled.format and not options.format:
            options = replace(options, format=recalled.format)
        if recalled.label_from and not label:
            options = replace(options, label_from=recalled.label_from)
        return options

    def _nearest(self, root: Root, ledger: Ledger) -> "_Recalled":
        """Recall a path's sources or, if it has none, a folder above it that was ingested."""

        def counted(under: Root) -> list[Entry]:
            return [each for each in sources_under(ledger, under) if not ledger.is_import(each)]

        if sources := counted(root):
            return self._recall(root, sources)
        # The name is cut as text, since a `Path` would respell one such as ./corpus.
        cuts = [place for place, mark in enumerate(root.name[:-1], 1) if mark in ("/", os.sep)]
        for path, cut in zip(Path(root.path).parents, reversed(cuts), strict=False):
            if (home := Root(os.path.join(path, ""), root.name[:cut])) not in self._folders:
                # Beside files that were given one by one, a new one has nothing to go by.
                sources = [each for each in counted(home) if _was_given(home, each)]
                self._folders[home] = self._recall(home, sources)
            if self._folders[home].last:
                return self._folders[home]
        return _Recalled(root, {})

    def _recall(self, home: Root, sources: list[Entry]) -> "_Recalled":
        """Return how some sources were read, and note those that are `labelled`."""
        last = {each.name: each for each in sorted(sources, key=self._relevance)}
        formats = {source.read_with.get("format") for source in last.values()}
        recalled = _Recalled(home, last, formats.pop() if len(formats) == 1 else None)
        if last and not self._has_labels:
            self.labelled.update(source.key for source in sources if _labels_of(source))
            origins = Counter(_labels_of(source).get("label_from") for source in last.values())
            recalled.label_from = origins.most_common(1)[0][0]
        return recalled

    def _relevance(self, source: Entry) -> tuple[bool, str, int]:
        """Return a key by which the last of a name's sources is the one that shows its options."""
        is_target = source.model == (self._model or DEFAULT_MODEL)
        return is_target or bool(_labels_of(source) and not self._model), source.added_at, source.id

    def _as_last_time(self, file: InputFile, table: str | None) -> tuple[InputFile, Reading]:
        """Return a file and its reading, by the source that it was or is most like."""
        recalled, label = self._given_paths[file.path.removesuffix(file.below).rstrip(os.sep)]
        source = recalled.last.get(file.name or "") or recalled.most_like(file.name or "")
        way = recalled.label_from, source and source.options, source and source.labelling
        if way not in self._readings:
            self._readings[way] = self._remembered(recalled.label_from, source or Entry(""))
        options, remembered = self._readings[way]
        if source and "fields" in source.read_with and "fields" not in self._given:
            table = _side_table(recalled.home, source)
        format = options.format_for(split_extension(file.path)[1])
        label = label or file.label
        if (format, label) != (file.format, file.label):
            file = replace(file, format=format, label=label)
        had_no_fields = source and source.field_kinds == NO_FIELDS
        if "keep" in remembered and had_no_fields and not has_columns(file):
            # The columns were those of tables beside it, which may not be read this time.
            file = replace(file, may_lack_kept=True)
        return file, Reading(options, table, remembered)

    def _remembered(self, label_from: str | None, source: Entry) -> tuple[ReadOptions, Names]:
        """Return the options for a file like a source, and the names of those that it gave."""
        recorded = source.read_with
        last = {name: recorded[name] for name in recorded.keys() & _OPTIONS - set(_LABELS)}
        if label_from:
            last["label_from"] = label_from
        elif column := _labels_of(source).get("label_column"):
            last["label_column"] = recorded.get("label_column", column)
        options = self._options(last)
        return options, tuple(sorted((options.unusual().keys() & last.keys()) - self._given.keys()))


@dataclass
class _Recalled:
    """What a store remembers of one path.

    Attributes:
        home: That path, or the folder above it that was ingested.
        last: The source that shows the options of each name there.
        format, label_from: The options that must be known before its files are listed.
    """

    home: Root
    last: dict[str, Entry]
    format: str | None = None
    label_from: str | None = None

    def most_like(self, name: str) -> Entry | None:
        """Return the source whose options a new file gets: the commonest kind of those like it."""
        groups = next(filter(None, map(self._groups.get, _likenesses(name))), None)
        if not groups:
            return None
        # Of two that are as common, the plainer is less likely to misread in silence.
        return groups[max(groups, key=lambda key: (len(groups[key]), -len(key)))][0]

    @cached_property
    def _groups(self) -> dict[object, dict[str, list[Entry]]]:
        """Return the sources by each of their likenesses, and then by how they were read."""
        groups: dict[object, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        for source in self.last.values():
            way = str([item for item in source.read_with.items() if item[0] not in NOTES])
            for key in _likenesses(source.name):
                groups[key][way + source.labelling].append(source)
        return groups


def sources_under(ledger: Ledger, root: Root) -> list[Entry]:
    """Return the sources that were read from a file or folder."""
    found, name = ledger.spelled_alike(root.name, root.is_folder), root.name[:-1]
    if root.is_folder and not found:  # in some formats a whole folder is one source
        return [each for each in ledger.named([name])[name] if "format" in each.read_with]
    return found


def _was_given(folder: Root, source: Entry) -> bool:
    """Return whether a source was found in a folder when that very folder was ingested."""
    return source.read_with.get(DEPTH) == slashed(source.name[len(folder.name) :]).count("/") + 1


def _likenesses(name: str) -> list[object]:
    """Return what a file may share with others, from the most telling on: folder and extension."""
    extension = split_extension(name)[1]
    return [(os.path.dirname(name), extension), extension, format_of(extension), None]


def _labels_of(source: Entry) -> dict[str, str]:
    """Return the option that chose a source's model, which even the first format recorded."""
    if source.labelling.startswith("column "):
        return {"label_column": source.labelling.removeprefix("column ")}
    return {"label_from": source.labelling} if source.labelling in ("folder", "file") else {}


def _label_above(root: Root, home: Root, sources: Iterable[Entry]) -> str | None:
    """Return the label of a path that lies in a label's folder, or None if it holds those."""
    if root != home:
        below = Path(root.path).relative_to(home.path).parts
        return clean_label(path_text(below[0])) if len(below) > 1 or root.is_folder else None
    by_folder = [each for each in sources if each.labelling == "folder"]
    paths = [Path(root.path_of(each.name)).relative_to(root.path).parts for each in by_folder]
    labels = [clean_label(parts[0]) if len(parts) > 1 else None for parts in paths]
    if labels == (models := [each.model for each in by_folder]):
        return None
    if len(set(models)) == 1 and models[0] in map(clean_label, Path(root.name).parts):
        return models[0]
    raise InputError(
        f"the files under {path_text(root.path)} got their labels from another folder, so nothing "
        f"was written; give that folder, or give {option('label_from')} or {option('model')}"
    )


def _side_table(root: Root, source: Entry) -> str:
    """Return the path of the table that gave a source its fields, or raise InputError."""
    recorded, folder = source.read_with, os.path.dirname(root.path_of(source.name))
    top = os.path.dirname(root.path)
    places = [os.path.join(each, recorded["fields"]) for each in (top, os.path.dirname(top))]
    if TABLE_PATH in recorded:  # which earlier formats didn't note
        places = [os.path.normpath(os.path.join(folder, recorded[TABLE_PATH]))]
    if found := next(filter(os.path.isfile, places), None):
        return found
    raise InputError(
        f"{source.name} got its fields from {recorded['fields']}, which is not at "
        f"{path_text(places[0])}, so nothing was written; give its path with {option('fields')}, "
        "or an empty one to go on without fields"
    )
