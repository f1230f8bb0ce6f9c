"""Set everything up, ingest the example corpus into demo.db, and show some scores."""

import shlex

from environment import install, python

COMMANDS = """
ingest demo.db examples/topics --lowercase --sync
score demo.db "The boat leaves the bay." "The bay boat the leaves."
predict demo.db "we eat the" -k 3
"""

install(".")
for command in COMMANDS.strip().splitlines():
    print(f"\n$ ngramdb {command}", flush=True)
    python("-m", "ngramdb", *shlex.split(command))
