"""Input within the limits fits the memory budget, and input past them is refused."""

import gzip

import pytest
from helpers import cli_json, peak_megabytes, run, write

resource = pytest.importorskip("resource")


def test_one_line_of_100_megabytes_fits_the_memory_budget():
    piece = " ".join(f"word{n * n % 50_021}" for n in range(100_000)) + " "
    write("text8", piece * (100_000_000 // len(piece) + 1))
    assert peak_megabytes("ingest", "s.db", "text8") < 512
    assert cli_json("sources", "s.db")[0]["sentences"] == 1


@pytest.mark.parametrize(
    ("name", "head", "filling", "message"),
    [
        ("token.txt.gz", b"", b"a", b"without white space"),
        ("zeros.txt.gz", b"", b"\0", b"binary"),
        ("words.txt.gz", b"", b"abcdefghijklmno ", b"unpacks to more than"),
        ("blank.txt.gz", b"", b"\n", b"unpacks to more than"),
        ("blank.jsonl.gz", b"", b"\n", b"unpacks to more than"),
        ("rows.csv.gz", b"text\n", b"a b\n", b"unpacks to more than"),
        ("rows.counts.gz", b"", b"a\t1\n", b"unpacks to more than"),
        ("quote.csv.gz", b'text\n"', b"a b c d e f g h\n", b"limit"),
        ("line.jsonl.gz", b'{"text": "', b"a ", b"limit"),
    ],
)
def test_a_compression_bomb_is_refused_in_bounded_time_and_memory(name, head, filling, message):
    def limit_time_and_memory():
        resource.setrlimit(resource.RLIMIT_CPU, (300, 300))  # unpacking it all would take hours
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    member = gzip.compress(filling * (10_000_000 // len(filling)))
    write(name, gzip.compress(head) + member * 1000)  # 10 GB
    assert message in run("ingest", "s.db", name, code=1, preexec_fn=limit_time_and_memory).stderr


def test_a_compression_bomb_on_standard_input_is_refused():
    bomb = gzip.compress(b" " * 10_000_000) * 200
    assert b"unpacks to more than" in run("ingest", "s.db", "-", input=bomb, code=1).stderr


@pytest.mark.parametrize(("words", "length"), [(1_000_000, 8), (400_000, 400)])
def test_a_small_memory_budget_holds_for_any_vocabulary(words, length):
    with open("a.txt", "w") as file:
        file.writelines(f"{n:0{length}x}" + ("\n" if n % 10 == 9 else " ") for n in range(words))
    assert peak_megabytes("ingest", "s.db", "a.txt", "--memory", "160M") < 160
