"""The format and the pruning limits of an export, checked before any work is done."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from ngramdb._util.arguments import finite_number, one_of, whole_number
from ngramdb._util.outfiles import compression_of
from ngramdb.errors import option, require, warn
from ngramdb.files.input_file import split_extension
from ngramdb.modelfiles import MODEL_FORMATS, format_named
from ngramdb.settings import StrPath, size_in_bytes

CASES = ("lower", "upper")

_BY_EXTENSION = {".count": "counts", ".counts": "counts", ".vocab": "vocab"}


def export_formats() -> list[str]:
    """Return the names of the formats that a model can be exported in."""
    return [*MODEL_FORMATS, "counts", "vocab"]


def export_format(out: StrPath, format: str | None) -> str:
    """Return the format to write: the one given, or the one that `out`'s extension implies.

    A binary must be asked for by name, since programs rely on `.bin` giving ARPA text.
    """
    extension = split_extension(os.fspath(out))[1]
    if format is None:
        if extension in (".bin", ".binary", ".klm", ".trie"):
            binary = option("format", "kenlm-trie" if extension == ".trie" else "kenlm")
            warn(f"this writes ARPA text; for a binary, pass {binary}")
        return _BY_EXTENSION.get(extension, "arpa")
    one_of(format, "format", export_formats())
    require(
        not (format in MODEL_FORMATS and format_named(format).is_binary and compression_of(out)),
        "a KenLM binary is mapped into memory, so it can't be compressed",
    )
    return format


@dataclass(frozen=True)
class Pruning:
    """The limits to prune a model to. All that are given are applied; it is false if none is."""

    min_count: list[int]
    max_ngrams: int | None
    max_size: int | None
    threshold: float | None

    @classmethod
    def of(
        cls,
        min_count: int | Iterable[int],
        max_ngrams: int | None,
        max_size: int | str | None,
        prune: float | None,
    ) -> "Pruning":
        """Check the pruning arguments of `Model.export`, and return them as limits."""
        counts = min_count if isinstance(min_count, Iterable) else [min_count]
        return cls(
            [whole_number(count, "min_count", 0) for count in counts],
            None if max_ngrams is None else whole_number(max_ngrams, "max_ngrams"),
            None if max_size is None else size_in_bytes(max_size, "max_size", 1),
            None if prune is None else finite_number(prune, "prune"),
        )

    def __bool__(self) -> bool:
        return bool(self.min_count or self.max_ngrams or self.max_size or self.threshold)

    def least_counts(self, order: int) -> list[int]:
        """Return the least count to keep at each order.

        The last value given stands for all higher orders, and unigrams always stay.
        """
        require(
            len(self.min_count) <= order,
            f"{option('min_count')} takes at most {order} values, one for each order",
        )
        counts = self.min_count + [self.min_count[-1]] * (order - len(self.min_count))
        counts[0] = 1
        require(
            all(max(low, 1) <= max(high, 1) for low, high in pairwise(counts)),
            f"{option('min_count')} must not fall from one order to the next: an n-gram needs its "
            "context",
        )
        return counts
