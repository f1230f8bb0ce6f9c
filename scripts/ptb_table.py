"""Print the Penn Treebank table of docs/estimators.md.

    python scripts/ptb_table.py FOLDER

The folder holds ptb.train.txt, ptb.valid.txt and ptb.test.txt.
"""

import sys
import tempfile
from pathlib import Path

import ngramdb

ORDERS = 2, 3, 5
ROWS = [
    ("laplace", "", {}),
    ("add-delta", ", δ = 0.01", {"delta": 0.01}),
    ("add-delta", ", tuned", {}),
    ("interpolated", ", 0.2, 0.5, 0.3", {"lambdas": [0.2, 0.5, 0.3]}),
    ("interpolated", ", tuned", {}),
    ("count-interpolated", ", tuned", {}),
    ("witten-bell", "", {}),
    ("absolute", "", {}),
    ("good-turing", "", {}),
    ("original-kneser-ney", "", {}),
    ("kneser-ney", "", {}),
    ("kneser-ney", ", tuned", {}),
]


def main(corpus):
    """Train on the Penn Treebank in the folder `corpus`, and print its test perplexities."""
    train, valid, test = (Path(corpus, f"ptb.{part}.txt") for part in ("train", "valid", "test"))
    print("| Estimator | Order 2 | Order 3 | Order 5 |\n|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        ngramdb.open_or_create(Path(folder, "ptb.db"), order=5, tokenizer="whitespace") as store,
    ):
        store.ingest(train)
        for smoothing, note, parameters in ROWS:
            cells = [f"`{smoothing}`{note}"]
            for order in ORDERS:
                if len(parameters.get("lambdas", range(order))) != order:
                    cells.append("")
                    continue
                lm = store.model(smoothing=smoothing, order=order, **parameters)
                if "tuned" in note:
                    lm.tune(valid)
                cells.append(f"{lm.perplexity(test).perplexity:.4f}")
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
