"""Functions that open the stores, models and corpora which a command line names."""

import glob
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any

import ngramdb
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, Callback


def pass_model(function: Callback) -> Callback:
    """Add STORE and the options that choose a model, and pass the open model on as `lm`.

    STORE may also be a model file. If the command has `--preload` or `--adapt`, they are applied
    here, and don't reach its function.
    """

    @options.store_argument
    @options.model_name
    @options.mix
    @options.skip_missing
    @options.estimator
    @options.model_file_settings
    @wraps(function)
    def with_model(
        store: str, model: str | None, estimator: Arguments, settings: Arguments, **arguments: Any
    ) -> None:
        mix, skip_missing = arguments.pop("mix"), arguments.pop("skip_missing")
        preload = arguments.pop("preload", False)
        adapt = arguments.pop("adapt", False)
        with open_store_or_file(store, settings, lazy=True) as opened:
            if not isinstance(opened, ngramdb.Model):
                lm = opened.model(
                    model,
                    mix=mix,
                    skip_missing=skip_missing,
                    preload=preload,
                    adapt=adapt,
                    **estimator,
                )
            elif model or mix or estimator:
                raise ngramdb.ModelError(
                    "a model file holds one finished model and no counts, so -m, --mix and the "
                    "estimator's options don't apply; to mix it, import it into a store"
                )
            else:
                lm = opened.adapting() if adapt else opened
            function(lm=lm, **arguments)

    return with_model


def open_store_or_file(
    path: str, settings: Arguments, lazy: bool = False
) -> "AbstractContextManager[ngramdb.Store | ngramdb.Model]":
    """Open a model file with `settings`, or else an existing store that doesn't contradict them."""
    if ngramdb.is_model_file(path):
        return nullcontext(ngramdb.load(path, **settings, lazy=lazy))
    if settings and os.path.exists(path):
        return ngramdb.open_or_create(path, **settings)
    return ngramdb.open(path)


def open_corpus(paths: Sequence[str], reading: Arguments) -> "ngramdb.Corpus":
    """Return the corpus of the files and folders typed, or of standard input if there are none."""
    return ngramdb.read(expand_wildcards(paths) or "-", **reading)


def expand_wildcards(paths: Sequence[str], windows: bool = os.name == "nt") -> list[str]:
    """Return the paths, with `~` and wildcards expanded on Windows, whose shells don't do that.

    click can expand arguments too, but it would also expand the stars in SQL and in text.
    """
    if not windows:
        return list(paths)
    return [
        match for path in paths for match in sorted(glob.glob(os.path.expanduser(path))) or [path]
    ]
