"""Writing a model for other tools: its counts, or its finished and pruned n-grams."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.loops import loop
from ngramdb._util.outfiles import Guard, output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.sorter import KeyedRows, Sorter
from ngramdb._util.spool import Workspace
from ngramdb._util.threads import read_ahead
from ngramdb.errors import InputError, ModelError, option, require, warn
from ngramdb.lm.smoothing import names_with
from ngramdb.modelfiles import MODEL_FORMATS, format_named, pruning
from ngramdb.modelfiles.export_options import Pruning
from ngramdb.modelfiles.finishing import Counts, ModelContents, finish
from ngramdb.modelfiles.format import (
    ModelFormat,
    guard_other_files,
    recorded_settings,
    settings_json,
    settings_path,
)
from ngramdb.modelfiles.lexicon import Respelling
from ngramdb.modelfiles.ngram_trie import NgramTrie, TrieWords, word_lines, write_words
from ngramdb.results import ProgressCallback
from ngramdb.settings import Resources, Settings, StrPath
from ngramdb.text.symbols import CAPITAL_UNKNOWN, START, START_ID, STOP, STOP_ID, UNKNOWN
from ngramdb.text.vocabulary import Vocabulary

_KENLM_MAX_ORDER = 6
_LINES_AT_ONCE = 100_000
_COUNT_BYTES = 21  # the most that a count takes, with its tab and its line end
_TAB, _NEWLINE, _ZERO = b"\t\n0"


class Shaping(NamedTuple):
    """What is done to a model before it is written, in this order."""

    respelling: Respelling
    limits: Pruning
    quantize: int | None


def export(
    open_contents: Callable[[], AbstractContextManager[ModelContents]],
    out: StrPath,
    guards: Sequence[Guard],
    format: str,
    shaping: Shaping,
    resources: Resources,
    progress: ProgressCallback | None,
) -> None:
    """Write a model to `out` in the named format. The file appears whole or not at all."""
    respelling, limits, quantize = shaping
    writer = format_named(format if format in MODEL_FORMATS else "arpa")
    writer = writer if quantize is None else writer.quantised(quantize)
    refused = replace(limits, min_count=[]) if format == "counts" else limits
    require(
        format in MODEL_FORMATS or not refused,
        f"only {', '.join(MODEL_FORMATS)} files can be pruned, not {format}; counts take "
        f"{option('min_count')} alone",
    )
    require(
        format != "counts" or not respelling,
        f"{option('vocab')} and {option('case')} don't apply to counts",
    )
    with ExitStack() as stack:
        file = stack.enter_context(output_file(out, *guards))
        contents = stack.enter_context(open_contents())
        settings = contents.settings
        if respelling.case:
            settings = replace(settings, lowercase=respelling.case == "lower")
        elif contents.reading_options:
            _warn_of_reading_options(contents, writer.is_binary)
        if format == "vocab":
            _write_words(contents.vocabulary, respelling, file)
            return
        if format == "counts":
            counts = _counts(contents, "a count file")
            least = limits.least_counts(counts.order) if limits else [1] * counts.order
            _write_counts(counts, least, contents.vocabulary, file, resources, progress)
            return
        if writer.is_binary:
            side = output_file(settings_path(out), *guards, guard_other_files)
            beside = stack.enter_context(side)
            shaping = shaping._replace(respelling=replace(respelling, unknown=UNKNOWN))  # KenLM's
        else:
            _refuse_old_settings(os.fspath(out), settings)
        _warn_of_what_kenlm_refuses(contents)
        workspace = stack.enter_context(Workspace(resources, room=resources.memory // 32))
        trie = _shaped(contents, workspace, shaping, writer, progress)
        writer.write(trie, file, ProgressMeter(progress, "exporting", sum(trie.sizes), "n-grams"))
        if writer.is_binary:
            file.flush()
            beside.write(settings_json(settings, file.name))
    if len(contents.ingredients) > 1:
        warn(f"{os.fspath(out)} reveals n-grams from each of the mixture's models")


def _write_counts(
    model: Counts,
    least_counts: list[int],
    vocabulary: Vocabulary,
    file: BinaryIO,
    resources: Resources,
    progress: ProgressCallback | None,
) -> None:
    """Write a model's raw counts as SRILM does: an n-gram, a tab and its count on each line."""
    words, ids = TrieWords(vocabulary, vocabulary.ids), np.append(START_ID, vocabulary.ids)
    numbers, ranks = words.numbers.take(ids), np.zeros(len(words.numbers), np.int32)
    ranks[ids] = np.arange(len(ids))  # in text order, after <s>
    total = sum(model.estimator.counts_of_counts.ngrams[: model.order])
    meter = ProgressMeter(progress, "exporting", total, "n-grams")
    if model.sentences:
        file.write(f"{START}\t{model.sentences}\n".encode())
    for n, least in enumerate(least_counts, 1):
        with closing(
            Sorter(resources.batch_size(n), resources.spill_dir, KeyedRows.firsts)
        ) as sorter:
            for rows in model.ngrams(n, ["raw"], resources.jobs):
                kept = rows.where(rows.values[0] >= least) if least > 1 else rows
                meter.advance(len(rows) - len(kept))
                sorter.add(KeyedRows(ranks.take(kept.keys), kept.values))
            with read_ahead(sorter.blocks()) as blocks:
                for block in blocks:
                    for start in range(0, len(block), _LINES_AT_ONCE):
                        rows = block[start : start + _LINES_AT_ONCE]
                        file.write(
                            _count_lines(words, numbers.take(rows.keys), rows.values[0]).data
                        )
                        meter.advance(len(rows))


def _count_lines(words: TrieWords, ngrams: Array, counts: Array) -> Array:
    size = words.lengths.take(ngrams).sum() + ngrams.size + _COUNT_BYTES * len(counts)
    out = np.empty(size, np.uint8)
    return out[: _write_count_lines(counts, ngrams, words.spellings, out)]


@loop(microseconds=3)
def _write_count_lines(counts: Array, ngrams: Array, spellings: Any, out: Array) -> int:
    end = 0
    for row in range(len(counts)):
        tab = write_words(ngrams, row, spellings, out, end)
        end, rest = tab + 2, counts[row] // 10
        while rest:
            end, rest = end + 1, rest // 10
        rest = counts[row]
        for place in range(end - 1, tab, -1):
            out[place], rest = _ZERO + rest % 10, rest // 10
        out[tab], out[end] = _TAB, _NEWLINE
        end += 1
    return end


def _write_words(vocabulary: Vocabulary, respelling: Respelling, file: BinaryIO) -> None:
    """Write a model's words in text order, one a line."""
    if respelling:
        _, words = respelling.new_words(vocabulary.decode(vocabulary.ids[vocabulary.ids > STOP_ID]))
        lines = (f"{word}\n".encode() for word in sorted([STOP, respelling.unknown, *words]))
        file.writelines(lines)
    else:
        file.writelines(word_lines(vocabulary, vocabulary.ids))


def _shaped(
    contents: ModelContents,
    workspace: Workspace,
    shaping: Shaping,
    format: ModelFormat,
    progress: ProgressCallback | None,
) -> NgramTrie:
    """Finish a model, and return its trie after respelling it and applying each limit in turn."""
    respelling, limits, quantize = shaping
    least_counts = None
    if limits.min_count:
        least_counts = limits.least_counts(_counts(contents, option("min_count")).order)
    _require_back_off(contents)
    trie = finish(contents, workspace, progress, bool(limits or quantize or respelling.lexicon))
    if respelling:
        trie = respelling.applied(trie)
    meter = ProgressMeter(progress if limits else None, "pruning", None, "n-grams")
    if least_counts:
        trie = pruning.by_counts(trie, least_counts, meter)
    if limits.threshold:
        trie = pruning.by_threshold(trie, limits.threshold, meter)
    if limits.max_ngrams:
        budget = _beyond_unigrams("max_ngrams", limits.max_ngrams, len(trie.words))
        trie = pruning.to_budget(
            trie, budget, lambda _n, _block, priorities: np.ones(len(priorities)), meter
        )
    if limits.max_size:
        budget = _beyond_unigrams("max_size", limits.max_size, format.unigram_bytes(trie))
        trie = pruning.to_budget(trie, budget, partial(format.ngram_bytes, trie), meter)
    return trie


def _beyond_unigrams(name: str, budget: int, least: int) -> int:
    """Return what is left of the option `name`'s budget once the unigrams have taken `least`."""
    require(
        budget >= least, f"{option(name)} must be at least {least:,}, since every unigram stays"
    )
    return budget - least


def _counts(contents: ModelContents, what: str) -> Counts:
    """Return the counts of a single counted model, or say that `what` needs them."""
    require(
        len(contents.ingredients) == 1,
        f"{what} needs counts, and a mixture has none of its own; choose one model with "
        f"{option('model')}",
    )
    if not isinstance(counts := contents.ingredients[0], Counts):
        raise ModelError(f"{what} needs counts, and this model holds only probabilities")
    return counts


def _require_back_off(contents: ModelContents) -> None:
    """Refuse an estimator whose probabilities a model file can't express."""
    for estimator in (each.estimator for each in contents.ingredients if isinstance(each, Counts)):
        if not estimator.backs_off:
            raise ModelError(
                f"{estimator.name} doesn't back off as an ARPA file must; "
                f"choose from {names_with('backs_off')}"
            )
        require(
            estimator.vocab_size == len(contents.vocabulary),
            f"with {option('vocab_size')} probabilities don't sum to 1, as a model file's must",
        )


def _warn_of_reading_options(contents: ModelContents, are_saved: bool) -> None:
    """Warn that a model file's words stay as they are, whatever options it was opened with."""
    remedy = f"to change the words, pass {option('case')}, or ingest the text that way"
    if not are_saved:
        warn(
            f"the export ignores {' and '.join(contents.reading_options)}, which only says how "
            f"queries are read; {remedy}"
        )
    elif contents.settings.lowercase:
        words = contents.vocabulary.decode(contents.vocabulary.ids)
        if capitals := sum(word != word.lower() for word in words):
            warn(
                f"{option('lowercase', True)} only says how queries are read, so no text will "
                f"match the {capitals:,} word(s) with capitals; {remedy}"
            )


def _refuse_old_settings(out: str, settings: Settings) -> None:
    """Refuse if a file beside the new model would make it read text otherwise than it should."""
    with suppress(InputError):  # which loading the model will report
        old = recorded_settings(out, is_written=False)
        require(
            (old.tokenizer, old.lowercase)
            in [("verbatim", False), (settings.tokenizer, settings.lowercase)],
            f"{settings_path(out)} holds settings that are not this model's, and would apply to "
            "it; delete that file, or choose another path",
        )


def _warn_of_what_kenlm_refuses(contents: ModelContents) -> None:
    if (order := max(each.order for each in contents.ingredients)) > _KENLM_MAX_ORDER:
        warn(
            f"the model has order {order}, and KenLM refuses orders above {_KENLM_MAX_ORDER} "
            f"unless it was compiled for them; {option('order', _KENLM_MAX_ORDER)} exports a "
            "lower one"
        )
    if contents.vocabulary.encode([CAPITAL_UNKNOWN])[0] > STOP_ID:
        warn(f"the model has the word {CAPITAL_UNKNOWN}, which KenLM will take for {UNKNOWN}")
