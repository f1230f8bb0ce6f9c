"""Tests of several threads, processes and users sharing one store."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import COMMAND, build, posix_only, run, write

import ngramdb


@contextmanager
def writing(path):
    """Hold another process in the middle of a large write until the block ends."""
    script = (
        "import ngramdb, sys\n"
        "def hold(progress):\n"
        "    if progress.stage == 'writing' and progress.done and not sys.stdin.closed:\n"
        "        print(flush=True); sys.stdin.read(); sys.stdin.close()\n"
        "ngramdb.open(sys.argv[1]).add([f'pending {n}' for n in range(50000)], progress=hold)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as process:
        assert process.stdout.readline()
        yield
    assert process.returncode == 0


def test_a_live_model_sees_whole_commits_and_a_preloaded_one_none(store):
    live, preloaded = store.model(), store.model(preload=True)
    before = live.prob("pending")
    with writing("s.db"):
        assert (live.prob("pending"), live.count("pending")) == (before, 0)
    assert live.count("pending") == 50_000
    assert live.prob("pending") != before == preloaded.prob("pending")


@posix_only
def test_a_writer_that_waits_says_so_and_can_be_interrupted(store):
    command = [*COMMAND, "ingest", "s.db"]
    with writing("s.db"):
        patient, impatient = (
            subprocess.Popen([*command, write(name, name)], stderr=subprocess.PIPE)
            for name in ("patient", "impatient")
        )
        assert b"waiting" in patient.stderr.readline() and b"waiting" in impatient.stderr.readline()
        impatient.send_signal(signal.SIGINT)
        assert impatient.wait(60) == 130
    assert patient.wait(60) == 0
    assert [store.model().count(word) for word in ("patient", "impatient")] == [1, 0]


def test_threads_read_and_write_at_once(store):
    lm = store.model()

    def work(n):
        store.add(f"thread number{n}")
        return lm.score(f"thread number{n}").oovs

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(work, range(16))) == {0}
    assert lm.count("thread") == 16 and store.check().ok


def test_a_query_makes_no_writer(store, monkeypatch):
    monkeypatch.setattr("ngramdb.db.database.Writer", None)
    with ngramdb.open("s.db") as reader:
        assert reader.model().count("cat") == 2


def test_first_ingests_may_race():
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: ngramdb.open_or_create("s.db").add("go"), range(4)))
    assert ngramdb.open("s.db").model().count("go") == 4


@posix_only
def test_a_forked_child_uses_its_parents_store(store):
    assert store.model().count("child") == 0
    child = multiprocessing.get_context("fork").Process(target=store.add, args=["child"])
    child.start()
    child.join()
    assert store.model().count("child") == 1 and store.check().ok


def locks_held():
    """Return how many file locks this process holds."""
    return Path("/proc/locks").read_text().count(f" {os.getpid()} ")


def read_with_locks(store):
    """Query the store, and assert that this process then holds a file lock."""
    assert store.model().count("cat") == 2 and locks_held()


def test_locks_survive_a_fork_during_a_query_and_a_scan_of_the_stores_folder(store):
    if not Path("/proc/locks").exists():
        pytest.skip("needs Linux's list of locks")
    rows = store.sql("SELECT * FROM ngrams_1")
    child = multiprocessing.get_context("fork").Process(target=read_with_locks, args=[store])
    child.start()
    child.join()
    assert child.exitcode == 0 and len(list(rows)) == 8
    write("a.txt", "the cat")
    assert store.model().perplexity(Path()).tokens == 3
    read_with_locks(store)


def test_pickles_go_by_path(store, monkeypatch):
    data = pickle.dumps((store, store.model(smoothing="mle", order=2, preload=True)))
    monkeypatch.chdir("/")
    copy, lm = pickle.loads(data)
    assert copy.path == store.path and lm.prob("cat", "the") == 2 / 3
    assert len(data) < 1000


@posix_only
def test_a_replaced_file_is_noticed(store):
    lm = store.model()
    assert lm.count("cat") == 2
    build(["cat"]).backup("new.db")
    os.unlink("s.db-wal")
    os.unlink("s.db-shm")
    os.replace("new.db", "s.db")
    assert lm.count("cat") == 1


def test_a_closed_store_says_so(store):
    lm = store.model()
    store.close()
    with pytest.raises(ngramdb.StoreError, match="closed"):
        lm.prob("cat")


@pytest.fixture
def public_folder():
    """Yield a folder outside the test's own, which another user can be let into."""
    if not hasattr(os, "geteuid") or os.geteuid() != 0:
        pytest.skip("only root can become another user")
    folder = Path(tempfile.mkdtemp())
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("side_files", [True, False])
@pytest.mark.parametrize("mode", [0o755, 0o777])
def test_another_user_reads_at_rest_and_during_a_write(public_folder, mode, side_files):
    public_folder.chmod(mode)
    path = public_folder / "s.db"
    run("ingest", path, "-", input=b"pending")
    run("ingest", path, "-", input=b"pending")
    if not side_files:
        os.unlink(f"{path}-wal")
        os.unlink(f"{path}-shm")
    # The other user may not be able to read this Python, so all is imported first.
    script = (
        "import ngramdb, os, sys\n"
        "ngramdb.open(sys.argv[2]).model().count('a'), os.setgid(65534), os.setuid(65534)\n"
        "lm = ngramdb.open(sys.argv[1]).model()\n"
        "for _ in sys.stdin: print(lm.count('pending'), flush=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", script, path, build("a").path], **pipes) as reader:

        def count():
            reader.stdin.write("\n")
            return int(reader.stdout.readline())

        assert count() == 2
        assert {file.owner() for file in public_folder.iterdir()} == {"root"}
        with writing(path):
            assert count() == 2
        assert count() == 50_002


@posix_only
def test_a_dead_writers_forked_workers_do_not_keep_its_lock(store):
    script = (
        "import ngramdb, os, multiprocessing, concurrent.futures as futures\n"
        "pool = futures.ProcessPoolExecutor(1, multiprocessing.get_context('fork'))\n"
        "def die(progress):\n"
        "    if progress.stage == 'writing':\n"
        "        print(pool.submit(os.getpid).result(), flush=True), os.kill(os.getpid(), 9)\n"
        "ngramdb.open('s.db').add('lost', executor=pool, progress=die)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as writer:
        orphan = int(writer.stdout.readline())
    try:
        run("ingest", "s.db", write("a.txt", "next"), timeout=120)
    finally:
        os.kill(orphan, signal.SIGKILL)
    assert [store.model().count(word) for word in ("lost", "next")] == [0, 1]


def test_another_users_leftover_lock(public_folder):
    public_folder.chmod(0o777)
    run("ingest", path := public_folder / "s.db", "-", input=b"first")
    for file in public_folder.iterdir():
        file.chmod(0o666)
    write(f"{path}-ngramdb-lock", "").chmod(0o600)
    script = (
        "import ngramdb, os, sys\n"
        "ngramdb.open(sys.argv[2]).add('warm'), os.setgid(65534), os.setuid(65534)\n"
        "ngramdb.open(sys.argv[1]).add('second')"
    )
    subprocess.run([sys.executable, "-c", script, path, build("a").path], check=True)
    assert ngramdb.open(path).model().count("second") == 1


def test_a_restored_backup_waits_for_its_readers(store):
    store.backup("restored.db")
    rows = ngramdb.open("restored.db").sql("SELECT * FROM ngrams_1")
    command = [*COMMAND, "ingest", "restored.db", write("a.txt", "new")]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as writer:
        assert b"waiting for the queries" in writer.stderr.readline()
        assert len(list(rows)) == 8
    assert writer.returncode == 0 and ngramdb.open("restored.db").model().count("new") == 1


def test_a_short_wait_is_not_mentioned(store, caplog, monkeypatch):
    monkeypatch.setattr("ngramdb.db.write_lock._QUIET_SECONDS", 3600)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(store.add, "abcdefgh"))
    assert not caplog.text


def test_a_store_that_outlives_the_modules_says_nothing_at_exit(store):
    script = (
        "import os, sys, ngramdb\n"
        "os.kept = ngramdb.open('s.db').model(), dict(sys.modules)\n"
        "os.kept[0].prob('cat')"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""
