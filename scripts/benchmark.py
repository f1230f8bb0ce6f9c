"""Time ngramdb against KenLM, nltk.lm, SQLite and grep, and print each ratio with its target.

    python scripts/benchmark.py [SECTION...] [--work FOLDER] [--release PROGRAM] [--quick]

The corpora come from NGRAMDB_CORPORA: `books/part-0` to `part-9` and `books/heldout`, as .txt.xz,
`ptb/ptb.train.txt`, `bbc.tar.xz`, and the text files of `raw` and `languages`.
KenLM's `lmplz`, `build_binary` and `query` come from PATH; its Python
module and nltk are imported. A peer that is missing is named and left out.
"""

import argparse
import os
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from benchmarks import (
    applying,
    building,
    everything,
    pipelines,
    querying,
    scoring,
    searching,
    sql,
    tries,
    upkeep,
    writing,
)
from benchmarks.report import Report, plot
from benchmarks.workspace import Workspace

ROOT = Path(__file__).resolve().parent.parent
GROUPS = {
    "5m": {
        "build": building.build_5m,
        "rows": building.build_rows,
        "starting": querying.starting,
        "scoring": scoring.score_5m,
        "tries": tries.tries_5m,
        "single": querying.single_calls,
        "writes": writing.one_sentence,
        "sql-overhead": sql.overhead_5m,
        "files": writing.many_files,
        "sync": writing.edited_file,
        "labels": writing.many_labels,
        "rebuild": upkeep.rebuild_5m,
        "removed": upkeep.removed_5m,
        "parquet": pipelines.parquet,
        "jsonl": pipelines.json_lines,
        "adapt": applying.adapt,
        "fuzzy": applying.fuzzy,
    },
    "50m": {
        "large-build": building.build_50m,
        "large-scoring": scoring.score_50m,
        "large-export": building.export_50m,
        "large-tries": tries.tries_50m,
        "sql": sql.queries_50m,
        "search": searching.search_50m,
        "bundles": searching.bundles_50m,
        "concordances": searching.concordances_50m,
    },
    "long": {
        "large-writes": writing.change_50m,
        "restore": upkeep.restore_50m,
        "large-queries": querying.query_50m,
        "big-files": pipelines.big_files,
        "dask": pipelines.cluster,
        "huge-build": building.build_500m,
    },
    "every": {
        **{f"every-{size}": partial(everything.books, size) for size in ("tiny", "5M", "50M")},
        **{
            f"every-{name}-{tokenizer}": partial(everything.other_text, name, tokenizer)
            for name in ("bbc", "raw", "languages")
            for tokenizer in ("words", "spm")
        },
    },
}
SECTIONS = {name: section for group in GROUPS.values() for name, section in group.items()}


def parse_arguments():
    groups = "\n".join(f"  {name:5} {' '.join(group)}" for name, group in GROUPS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"groups and their sections:\n{groups}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="a section or a group; by default all")
    add("--corpora", type=Path, default=os.environ.get("NGRAMDB_CORPORA", ROOT / "../shared/data"))
    add("--work", type=Path, help="keep texts, stores and results here, and reuse them")
    add("--release", metavar="PROGRAM", help="an earlier release's `ngramdb`, to compare builds")
    add("--repeats", type=int, default=3, help="runs of each short measure; long ones run once")
    add("--quick", action="store_true", help="try it out on a hundredth of the data")
    add("--plot", help="draw the work folder's comparisons with KenLM in this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - {*GROUPS, *SECTIONS}:
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    return arguments


def main():
    arguments = parse_arguments()
    chosen = [name for given in arguments.sections or GROUPS for name in GROUPS.get(given, [given])]
    with nullcontext(arguments.work) if arguments.work else tempfile.TemporaryDirectory() as folder:
        work = Workspace(
            Path(folder),
            arguments.corpora.resolve(),
            arguments.release,
            arguments.repeats,
            arguments.quick,
        )
        report = Report(work.folder / "results.json")
        for name in chosen:
            with report.section(name):
                SECTIONS[name](work, report)
        if arguments.plot:
            plot(report.rows, arguments.plot)


if __name__ == "__main__":
    main()
