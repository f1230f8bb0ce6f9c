"""Writing a model for other tools: finish it, prune it, and hand it to the format's writer."""

from contextlib import ExitStack

import numpy as np

from ngramdb._util.outfiles import output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import ModelError, require
from ngramdb.finished import pruning
from ngramdb.finished.arpa import ArpaWriter
from ngramdb.finished.columns import Workspace
from ngramdb.finished.finishing import finished
from ngramdb.finished.formats.detect import settings_json, settings_path
from ngramdb.finished.kenlm import KenlmWriter
from ngramdb.finished.lists import write_counts, write_vocab
from ngramdb.finished.options import Pruning
from ngramdb.finished.trie import NgramTrie
from ngramdb.finished.writer import TrieWriter
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.handles import Contents, ModelHandle
from ngramdb.messages import option, warn
from ngramdb.results import ProgressCallback
from ngramdb.settings import Resources, StrPath
from ngramdb.tokens.symbols import CAPITAL_UNKNOWN, STOP_ID, UNKNOWN

_WRITERS: dict[str, type[TrieWriter]] = {"arpa": ArpaWriter, "kenlm": KenlmWriter}
_KENLM_MAX_ORDER = 6


def export(
    handle: ModelHandle,
    out: StrPath,
    format: str,
    limits: Pruning,
    resources: Resources,
    progress: ProgressCallback | None,
) -> None:
    """`out` appears whole or not at all."""
    require(
        format in _WRITERS or not limits, f"only arpa and kenlm files can be pruned, not {format}"
    )
    with ExitStack() as stack:
        file = stack.enter_context(output_file(out, handle.guard()))
        contents = stack.enter_context(handle.contents())
        if format == "vocab":
            write_vocab(contents.vocabulary, file)
        elif format == "counts":
            write_counts(_counted(contents, "a count file"), file, resources, progress)
        else:
            if format == "kenlm":
                beside = stack.enter_context(output_file(settings_path(out), handle.guard()))
                beside.write(settings_json(contents.settings))
            _warn_of_what_kenlm_refuses(contents)
            workspace = stack.enter_context(Workspace(resources))
            trie = _pruned(contents, workspace, limits, _WRITERS[format], progress)
            meter = ProgressMeter(progress, "exporting", sum(trie.sizes), "n-grams")
            _WRITERS[format](trie).write(file, meter)


def _pruned(
    contents: Contents,
    workspace: Workspace,
    limits: Pruning,
    writer: type[TrieWriter],
    progress: ProgressCallback | None,
) -> NgramTrie:
    least_counts = None
    if limits.min_count:
        least_counts = limits.least_counts(_counted(contents, option("min_count")).order)
    trie = finished(contents, workspace, progress, for_pruning=bool(limits))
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
        budget = _beyond_unigrams("max_size", limits.max_size, writer(trie).least_size())
        trie = pruning.to_budget(trie, budget, writer(trie).sizes, meter)
    return trie


def _beyond_unigrams(name: str, budget: int, least: int) -> int:
    require(
        budget >= least, f"{option(name)} must be at least {least:,}, since every unigram stays"
    )
    return budget - least


def _counted(contents: Contents, what: str) -> CountedModel:
    require(
        len(contents.parts) == 1,
        f"{what} needs counts, and a mixture has none of its own; choose one model with "
        f"{option('model')}",
    )
    model, _ = contents.parts[0]
    if not isinstance(model, CountedModel):
        raise ModelError(f"{what} needs counts, and this model holds only probabilities")
    return model


def _warn_of_what_kenlm_refuses(contents: Contents) -> None:
    if (order := max(model.order for model, _ in contents.parts)) > _KENLM_MAX_ORDER:
        warn(
            f"the model has order {order}, and KenLM refuses orders above {_KENLM_MAX_ORDER} "
            f"unless it was compiled for them; {option('order', _KENLM_MAX_ORDER)} exports a "
            "lower one"
        )
    if contents.vocabulary.encode([CAPITAL_UNKNOWN])[0] > STOP_ID:
        warn(f"the model has the word {CAPITAL_UNKNOWN}, which KenLM will take for {UNKNOWN}")
