"""Running a job from a folder of files into another, where an earlier run left off.

Each output is drafted in a hidden folder. Only this process moves it to its place, so a worker that
outlives its run can't put an old result there.
"""

import hashlib
import json
import os
import pickle
import shutil
import threading
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from ngramdb._util.arrays import Array
from ngramdb._util.outfiles import (
    Guard,
    discard,
    not_an_input,
    output_file,
    require_replaceable,
    write_errors,
)
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.workers import Workers, start_workers
from ngramdb.batch.jobs import Job, Started, Task
from ngramdb.batch.passes import (
    Report,
    RowRanking,
    Tally,
    ranked,
    results_of,
    whole_rows,
    write_rows,
)
from ngramdb.db.write_lock import writers_turn
from ngramdb.errors import (
    InputError,
    ModelError,
    ParameterError,
    few,
    holding_warnings,
    option,
    require,
    warn,
)
from ngramdb.files.corpus import Corpus, Item, paths_of, varied
from ngramdb.files.input_file import InputFile, path_text
from ngramdb.files.outputs import name_like
from ngramdb.files.reader import reader_for
from ngramdb.files.streams import NO_TEXT_FILES, NotTextError
from ngramdb.results import ProgressCallback, Written
from ngramdb.settings import StrPath

_MANIFEST = ".ngramdb-manifest"
_DRAFTS = ".ngramdb-drafts"
_unpickling = threading.Lock()


def write_folder(
    job: Job,
    many: Iterable[Item],
    out: StrPath,
    guard: Guard,
    threads: int,
    dask: str | None,
    progress: ProgressCallback | None,
    force: bool,
) -> Written:
    """Write an output for each input file that lacks one, and then raise for any bad file."""
    folder = os.path.realpath(out)
    shards = _shards(many, folder)
    with ExitStack() as stack:
        started = stack.enter_context(job.start(threads))
        cluster = start_workers(dask=dask, jobs=1)
        workers = stack.enter_context(cluster) if dask else None
        with write_errors(out):
            os.makedirs(folder, exist_ok=True)
        stack.enter_context(writers_turn(os.path.join(folder, _MANIFEST)))
        stack.enter_context(write_errors(out))
        run = stack.enter_context(closing(_FolderRun(job, started, workers, folder, progress)))
        unfinished = run.unfinished(shards)
        run.guard_outputs(unfinished, out, not_an_input(paths_of(many)), guard, force)
        run.write(run.with_choices(shards, unfinished) if job.best and unfinished else unfinished)
        return run.summary(out, len(shards) - len(unfinished))


class FileState(NamedTuple):
    """What a file held. While its `stamp` of size and times stays, its bytes needn't be hashed."""

    stamp: str
    sha256: str

    @staticmethod
    def of(path: str, known: "FileState | None" = None) -> "FileState":
        """Return a file's present state, given any earlier one, or an empty state."""
        with suppress(OSError), open(path, "rb") as file:
            stamp = _stamp_of(os.fstat(file.fileno()))
            if known and known.stamp == stamp:
                return known
            return FileState(stamp, hashlib.file_digest(file, "sha256").hexdigest())
        return _UNREADABLE

    @staticmethod
    def of_input(file: InputFile, known: "FileState | None" = None) -> "FileState":
        """Return the state of a file, or of a member of an archive."""
        return FileState("", file.member.mark) if file.member else FileState.of(file.path, known)

    def is_at(self, path: str) -> bool:
        """Return whether the file at a path has these bytes."""
        return FileState.of(path, self).sha256 == self.sha256


_UNREADABLE = FileState("", "")


def _stamp_of(status: os.stat_result) -> str:
    """Return what changes whenever a file is written, even if its time is then put back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Finished(NamedTuple):
    """An output file: its relative path, its job's hash, and its own and its input's states.

    `stage` names the kind of job, and `source` is the input's real path. Either may be unknown.
    """

    name: str
    job: str
    input: FileState
    output: FileState
    tally: Tally
    stage: str = ""
    source: str = ""

    def line(self) -> bytes:
        name, job, input, output, tally, *origin = self
        figures = tally.records, tally.kept, [*tally.values.items()]
        values = [name, job, input, output, *figures, *origin, tally.unreadable]
        return json.dumps(values).encode() + b"\n"

    @staticmethod
    def parse(line: bytes) -> "Finished":
        """Return what a `line` holds, or raise ValueError or TypeError."""
        name, job, input, output, records, kept, values, *later = json.loads(line)
        stage, source, unreadable = later or ("", "", 0)
        counts = Counter({float(value): int(times) for value, times in values})
        tally = Tally(int(records), int(kept), counts, int(unreadable))
        states = FileState(*input), FileState(*output)
        return Finished(str(name), str(job), *states, tally, str(stage), str(source))


class Manifest:
    """The finished files of a folder, as lines of JSON.

    A later line replaces an earlier one, unless a kill kept its file from replacing the earlier's.
    """

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, _MANIFEST)
        self.files: dict[str, Finished] = {}
        with suppress(FileNotFoundError), open(self.path, "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # a kill may have cut the last line
                    finished = Finished.parse(line)
                    earlier = self.files.get(finished.name)
                    path = os.path.join(folder, finished.name)
                    if not earlier or finished.output.is_at(path) or not earlier.output.is_at(path):
                        self.files[finished.name] = finished

    def add(self, finished: Finished) -> None:
        """Record a file at once."""
        self.files[finished.name] = finished
        with open(self.path, "ab") as file:
            file.write(b"\n" + finished.line())

    def save(self) -> None:
        """Write the manifest afresh, with one line for each file that is still there."""
        self.files = {
            name: finished
            for name, finished in self.files.items()
            if os.path.exists(os.path.join(os.path.dirname(self.path), name))
        }
        with output_file(self.path) as file:
            file.writelines(each.line() for each in self.files.values())


@dataclass(frozen=True)
class Shard:
    """One input file, as a corpus of its own, and the relative path of its output.

    Attributes:
        draft: Where to write the output, or None to rank the rows instead.
        chosen: A mask of the rows to write, if they have been ranked.
    """

    corpus: Corpus
    name: str
    draft: str | None = None
    chosen: Array | None = None

    @property
    def path(self) -> str:
        return self.corpus.files[0].path


@dataclass
class Outcome:
    """What came of a shard. Without a `tally`, it was no text or had an `error`."""

    name: str
    tally: Tally | None = None
    ranking: RowRanking | None = None
    input: FileState = _UNREADABLE
    output: FileState = _UNREADABLE
    error: str | None = None
    warnings: list[str] = field(default_factory=list)


def _shards(many: Iterable[Item], folder: str) -> list[Shard]:
    """Return a shard for each file of an input, or raise ParameterError if they don't suit."""
    if not isinstance(many, Corpus) or any(
        not file.name or file.size is None for file in many.files
    ):
        raise ParameterError("only files can be written to a folder, so name a file to write to")
    require(many.files, "found no files to read")
    shards: dict[str, Shard] = {}
    for file in many.files:
        name = name_like(file)
        if name in shards:
            raise ParameterError(
                f"{shards[name].corpus.files[0]} and {file} would both be written to "
                f"{path_text(name)}; write them to different folders, or rename one"
            )
        if file.size or not os.path.basename(name).startswith("_"):  # such as Spark's _SUCCESS
            shards[name] = Shard(varied(many, [file]), name)
    inputs = {Path(each).resolve() for each in many.folders}
    for place in {Path(folder, name).parent for name in shards} | {Path(folder)}:
        require(
            inputs.isdisjoint([place, *place.parents]),
            f"{place} is inside an input folder, so the next run would read its own output; "
            "choose a folder outside it",
        )
    return list(shards.values())


class _FolderRun:
    """One run into a folder, whose lock is held."""

    def __init__(
        self,
        job: Job,
        started: Started,
        workers: Workers | None,
        folder: str,
        progress: ProgressCallback | None,
    ) -> None:
        self._job, self._task, self._version = job, started.task, started.version()
        self._workers, self._folder, self._progress = workers, folder, progress
        self.manifest = Manifest(folder)
        self._hash = ""  # of all that an output depends on, but for its own input
        self._tallies: dict[str, Tally] = {}  # of the finished files
        self._ranked: dict[str, Tally] = {}
        self._inputs: dict[str, FileState] = {}  # of the files that an earlier run has read
        self._errors: dict[str, str] = {}
        self._drafts = os.path.join(folder, _DRAFTS, uuid.uuid4().hex)
        self.close()  # which deletes the drafts of a run that was killed
        os.makedirs(self._drafts)

    def close(self) -> None:
        shutil.rmtree(os.path.join(self._folder, _DRAFTS), ignore_errors=True)

    def unfinished(self, shards: list[Shard]) -> list[Shard]:
        """Return the shards whose output is missing or altered, or came from something else."""
        job, known = self._job, self.manifest.files
        inputs = self._inputs = {
            shard.name: FileState.of_input(shard.corpus.files[0], old.input if old else None)
            for shard in shards
            if (old := known.get(shard.name)) or job.best
        }
        all_inputs = [(name, state.sha256) for name, state in inputs.items()] if job.best else []
        options = shards[0].corpus.options.unusual() if shards else {}
        recipe = version("ngramdb"), self._version, job.added.keys, job.band, job.best, options
        self._hash = hashlib.sha256(ascii((recipe, all_inputs)).encode()).hexdigest()
        for shard in shards:
            name = shard.name
            if (old := known.get(name)) and old.job == self._hash and self._has_same_input(old):
                output = FileState.of(os.path.join(self._folder, name), old.output)
                if output.sha256 == old.output.sha256:
                    known[name] = self._finished(shard, inputs[name], output, old.tally)
                    self._tallies[name] = old.tally
        return [shard for shard in shards if shard.name not in self._tallies]

    def guard_outputs(
        self, shards: list[Shard], out: StrPath, inputs: Guard, store: Guard, force: bool
    ) -> None:
        """Refuse to write some shards if that would replace anything but this job's own outputs."""
        refused = []
        for shard in shards:
            path = os.path.join(out, shard.name)
            objection = self._objection(shard, path) if os.path.isfile(path) else None
            is_ours = shard.name in self.manifest.files and not objection
            require_replaceable(path, *([inputs] if is_ours else [inputs, store]))
            if objection:
                refused.append(f"{path_text(path)} ({objection})")
        require(
            force or not refused,
            f"this would replace {few(refused)}; write to another folder, or pass "
            f"{option('force', True)}",
        )

    def _objection(self, shard: Shard, path: str) -> str | None:
        """Return why the file at `path` is not just an earlier output for a shard, if it isn't."""
        old = self.manifest.files.get(shard.name)
        if not old:
            return "which this job didn't write"
        if old.stage not in ("", self._job.stage):
            return f"which another job wrote, by {old.stage}"
        if not old.output.is_at(path):
            return "which has been edited since it was written"
        if old.source == os.path.realpath(shard.path) or self._has_same_input(old):
            return None
        if not old.source:
            return "which was written from another input, or before this one changed"
        return f"which was written from another input, {path_text(old.source)}"

    def _has_same_input(self, old: Finished) -> bool:
        """Return whether this run's input for an output has the bytes that it was written from."""
        return old.input.sha256 == self._inputs[old.name].sha256

    def _finished(
        self, shard: Shard, input: FileState, output: FileState, tally: Tally
    ) -> Finished:
        """Return the manifest's record of a shard that this job has done."""
        source = os.path.realpath(shard.path)
        return Finished(shard.name, self._hash, input, output, tally, self._job.stage, source)

    def with_choices(self, shards: list[Shard], unfinished: list[Shard]) -> list[Shard]:
        """Rank the rows of all the shards, and return the unfinished ones with their best rows."""
        assert self._job.best
        ranking, places = RowRanking(), {shard.name: n for n, shard in enumerate(shards)}
        for outcome in self._outcomes(shards, self._job.stage):
            if outcome.ranking and outcome.tally:
                # Ties go to the earlier file, whichever was finished first.
                ranking.insert(outcome.ranking, places[outcome.name])
                self._ranked[outcome.name] = outcome.tally
        best, chosen = ranking.best(self._job.best.of(ranking.rows)), {}
        for name in sorted(self._ranked, key=places.__getitem__):
            rows = self._ranked[name].records
            chosen[name], best = best[:rows], best[rows:]
        return [
            replace(each, chosen=chosen[each.name]) for each in unfinished if each.name in chosen
        ]

    def write(self, shards: list[Shard]) -> None:
        """Write the shards' outputs, and put each in its place as soon as it is whole."""
        drafted = {
            shard.name: replace(shard, draft=os.path.join(self._drafts, str(n)))
            for n, shard in enumerate(shards)
        }
        # An output whose input has changed may be the only copy of its rows, so it waits its turn.
        outdated = [
            name
            for name, old in self.manifest.files.items()
            if name in drafted and old.job != self._hash and self._has_same_input(old)
        ]
        stage = "writing" if self._job.best else self._job.stage
        for outcome in self._outcomes(list(drafted.values()), stage):
            if outcome.tally and outcome.tally.records:
                # Only now, so that a run in which nothing works leaves the earlier outputs alone.
                discard(*(os.path.join(self._folder, name) for name in outdated))
                outdated = []
            if outcome.tally:
                self._put_in_place(drafted[outcome.name], outcome, outcome.tally)

    def _put_in_place(self, shard: Shard, outcome: Outcome, tally: Tally) -> None:
        """Record an output, and then move it to its place. Its hash shows whether both happened."""
        name, path = outcome.name, os.path.join(self._folder, outcome.name)
        self._tallies[name] = replace(self._ranked.get(name, tally), kept=tally.kept)
        finished = self._finished(shard, outcome.input, outcome.output, self._tallies[name])
        self.manifest.add(finished)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        assert shard.draft
        os.replace(shard.draft, path)
        moved = outcome.output._replace(stamp=_stamp_of(os.stat(path)))
        self.manifest.files[name] = finished._replace(output=moved)

    def _outcomes(self, shards: list[Shard], stage: str) -> Iterator[Outcome]:
        """Run some shards, with progress over all their bytes, and yield their outcomes."""
        sizes = {shard.name: shard.corpus.files[0].size or 0 for shard in shards}
        meter, done = ProgressMeter(self._progress, stage, sum(sizes.values()), "bytes"), 0

        def reach(position: int) -> None:
            meter.advance(max(done + position - meter.done, 0))

        outcomes: Iterable[Outcome]
        if self._workers:
            remote = partial(_run_remotely, pickle.dumps(self._job), self._version)
            outcomes = self._workers.as_finished(remote, shards)
        else:
            outcomes = (_run_shard(self._job, self._task, shard, reach) for shard in shards)
        for outcome in outcomes:
            for warning in outcome.warnings:
                warn(warning)
            if outcome.error:
                self._errors[outcome.name] = outcome.error
            yield outcome
            done += sizes[outcome.name]
            reach(0)

    def summary(self, out: StrPath, skipped: int) -> Written:
        """Save the manifest, and return the folder's totals or raise InputError for bad files."""
        self.manifest.save()
        files = self.manifest.files
        if stale := sorted(files.keys() - self._tallies.keys()):
            is_mixed = any(files[name].job != self._hash for name in stale)
            warn(
                f"{os.fspath(out)} still holds old outputs whose input has gone, is unreadable or "
                f"was not read, which the totals leave out: {few(list(map(path_text, stale)), 20)}"
                + ("; some came from another model or other options" if is_mixed else "")
            )
        if errors := list(self._errors.values()):
            for error in errors[1:]:
                warn(error)
            advice = "running this again does only the rest"
            if self._job.best:
                advice = "the best rows were chosen among those alone, so run this again"
            raise InputError(
                f"{errors[0]}. In all, {len(errors):,} file(s) failed and {len(self._tallies):,} "
                f"are finished; {advice}"
            )
        if not self._tallies:
            raise InputError(NO_TEXT_FILES)
        total = Tally()
        for tally in self._tallies.values():
            total.add(tally)
        return total.summary(out, len(self._tallies), skipped)


def _run_shard(job: Job, task: Task[Any], shard: Shard, on_bytes: Report | None) -> Outcome:
    """Rank or write a shard's rows. A file that can't be read gives an outcome with its error."""
    (file,) = shard.corpus.files
    outcome = Outcome(shard.name, input=FileState.of_input(file))
    done = results_of(job, task, whole_rows(shard.corpus, job, on_bytes), shard.chosen)
    try:
        with reader_for(file, shard.corpus.options) as reader:
            new_writer = reader.writer()
        if shard.draft is None:
            outcome.ranking, outcome.tally = ranked(job, done)
            return outcome
        with output_file(shard.draft, named=shard.name) as out:
            tally = write_rows(
                done, job.added, job.ranked_by, shard.corpus, new_writer, out, with_partitions=False
            )
        return replace(outcome, tally=tally, output=FileState.of(shard.draft))
    except InputError as error:
        # A binary file may just lie in the folder, but one with a table's name is damaged.
        if isinstance(error, NotTextError) and file.in_folder and file.format in ("text", "pdf"):
            warn(f"skipped: {error.template}")
            return outcome
        named = error.template if str(file) in error.template else f"{file}: {error.template}"
        return replace(outcome, error=named)


def _run_remotely(pickled_job: bytes, version: str, shard: Shard) -> Outcome:
    """Run a shard on a worker, or raise ModelError if its model isn't the one that the run has."""
    with _unpickling:
        job = _unpickled(pickled_job, version)
    with holding_warnings() as warnings, job.start(1) as started:
        if started.version() != version:
            raise ModelError(
                "the model changed during the run, or a worker has another under its path, so the "
                "run was stopped; run it again, and use a backup if the store is often written"
            )
        return replace(_run_shard(job, started.task, shard, None), warnings=warnings)


@lru_cache(1)
def _unpickled(pickled_job: bytes, _version: str) -> Job:
    """Return a job, which a worker keeps so that it loads a model only once."""
    job: Job = pickle.loads(pickled_job)  # it came from the client, as all of Dask's tasks do
    return job
