"""Fixtures and Hypothesis settings that all the tests share."""

import os
import shutil
import signal
import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

import ngramdb

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    # Shrinking a failure builds stores for minutes, so it waits to be asked for.
    phases=list(Phase) if "NGRAMDB_EXAMPLES" in os.environ else [Phase.explicit, Phase.generate],
    max_examples=int(os.environ.get("NGRAMDB_EXAMPLES", "20")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# A shell's background job ignores SIGINT, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# `nohup` does the same to SIGHUP. A handler ignores it too, but commands don't inherit one.
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

# A crash must show as one, and not pass for the refusal that a test expects.
os.environ["NGRAMDB_TRACEBACK"] = "1"

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    """Run every test in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def corpora():
    """Return the folder of real corpora, or skip the test if there is none."""
    folder = ROOT / os.environ.get("NGRAMDB_CORPORA", "../shared/data")
    if not (folder / "ptb").is_dir():
        pytest.skip(f"no corpora in {folder}; set NGRAMDB_CORPORA")
    return folder.resolve()


@pytest.fixture
def store():
    """Yield a trigram store of four short sentences, saved as `s.db`."""
    with ngramdb.create("s.db") as opened:
        opened.add(["the cat sat", "the cat ran", "the dog sat", "a dog ran home"], name="pets")
        yield opened


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Turn skips into failures if NGRAMDB_NO_SKIPS is set, as in CI, which lacks nothing.

    A skip there means that a corpus or a tool to compare with has gone missing.
    """
    report = yield
    if report.skipped and os.environ.get("NGRAMDB_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def kenlm():
    """Return the real kenlm module, or skip the test unless it and KenLM's programs are there."""
    if not all(map(shutil.which, ["lmplz", "build_binary", "query"])):
        pytest.skip("KenLM's lmplz, build_binary and query are not on PATH")
    return pytest.importorskip("kenlm")


@pytest.fixture(scope="session")
def treebank(corpora):
    """Return the lines of the Penn Treebank's "train", "valid" and "test" parts, by name.

    lmplz refuses a literal <unk>, so that becomes UNK.
    """
    texts = {
        part: (corpora / f"ptb/ptb.{part}.txt").read_text() for part in ("train", "valid", "test")
    }
    return {part: text.replace("<unk>", "UNK").splitlines() for part, text in texts.items()}


@pytest.fixture(scope="session")
def bbc(corpora):
    """Return each distinct BBC news article as (its number, its topic, its text)."""
    with tarfile.open(corpora / "bbc.tar.xz") as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.name.endswith(".txt")}
    firsts = {}
    for name in sorted(files):
        firsts.setdefault(files[name], Path(name))
    articles = [(path, data) for data, path in firsts.items() if path.stem.isdigit()]
    return [(int(p.stem), p.parent.name, data.decode(errors="replace")) for p, data in articles]
