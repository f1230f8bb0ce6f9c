"""Reading the true transcript of each group of an n-best list."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ngramdb.errors import InputError, require
from ngramdb.inputs.corpus import Corpus, read, varied
from ngramdb.inputs.formats.reader import has_columns
from ngramdb.inputs.records import Record, record_error
from ngramdb.messages import few, option
from ngramdb.outputs.json import as_cell
from ngramdb.rescoring.nbest import KALDI_ID, Nbest
from ngramdb.settings import StrPath

References = StrPath | Mapping[Any, str] | Sequence[str]

_BRACKETED = re.compile(r"\(.+\)")
_DIGIT = re.compile(r"\d")


def references_for(groups: list[Any], given: References, nbest: Nbest) -> list[str]:
    """Return each group's reference. Raise InputError for a group or reference that has no mate."""
    names = list(map(as_cell, groups))
    found = _read(given, nbest, names) if isinstance(given, str | os.PathLike) else given
    if isinstance(found, Mapping):
        texts = {as_cell(name): text for name, text in found.items()}
    else:
        texts = dict(zip(names, found, strict=False))
        if surplus := [n for n, text in enumerate(found, 1) if n > len(names) and text.strip()]:
            raise InputError(f"reference {surplus[0]:,} has no group, as there are {len(names):,}")
    if lacking := [name for name in names if name not in texts]:
        raise InputError(f"these groups have no reference: {few(lacking)}")
    if strays := sorted(texts.keys() - set(names)):
        raise InputError(f"these references have no group: {few(strays)}")
    require(all(isinstance(t, str) for t in texts.values()), f"{option('references')} must be text")
    return [texts[name] for name in names]


def _read(path: StrPath, nbest: Nbest, names: list[str]) -> dict[str, str] | list[str]:
    """Return a file's references by group if it names the groups, and otherwise in order."""
    corpus, column = read(path), nbest.group_column
    if isinstance(nbest.rows, Corpus):
        options = nbest.rows.options
        corpus = varied(corpus, encoding=options.encoding, errors=options.errors)
    if any(map(has_columns, corpus.files)):
        if column:
            is_headless = isinstance(nbest.rows, Corpus) and nbest.rows.options.no_header
            if is_headless:
                corpus, column = varied(corpus, no_header=True, text_column=("2",)), "1"
            return _by_group(varied(corpus, keep=(column,)), column)
        return [record.text for record in corpus]
    lines = [record.text for record in corpus]
    words = [line.split() for line in lines if line.split()]
    known = set(names)
    if words and all(_BRACKETED.fullmatch(each[-1]) and each[-1][1:-1] in known for each in words):
        return {each[-1][1:-1]: " ".join(each[:-1]) for each in words}  # sclite's `trn`
    first_words = [each[0] for each in words]
    names_groups = 2 * len(known.intersection(first_words)) > min(len(lines), len(names))
    if column and names_groups:
        files = [replace(file, format="kaldi") for file in corpus.files]
        return _by_group(varied(corpus, files, keep=(KALDI_ID,)), KALDI_ID)
    for ends in first_words, [each[-1] for each in words]:
        if _are_ids(ends):
            raise InputError(
                f"each line of {path} has an id, such as {ends[0]}, but the groups are named "
                f"{few(names, 2)}; make the ids match, or leave them out"
            )
    return lines


def _are_ids(words: list[str]) -> bool:
    """Return whether several words all differ and all hold a digit, as no sentences' would."""
    return len(set(words)) == len(words) > 2 and all(map(_DIGIT.search, words))


def _by_group(records: Iterable[Record], column: str) -> dict[str, str]:
    texts: dict[str, str] = {}
    for record in records:
        if not (name := as_cell(record.kept[column])):
            raise record_error(record, f"the row has no {column!r} to say which group it is for")
        if name in texts:
            raise record_error(record, f"the group {name} has a reference already")
        texts[name] = record.text
    return texts
