"""Building and scoring with the real KenLM."""

import re
import subprocess

import numpy as np


def build_with_kenlm(lines, *options):
    """Build `k.arpa` and `k.bin` from the lines with KenLM's programs. Options go to lmplz."""
    text = "\n".join(lines) + "\n"
    command = ["lmplz", "-S", "100M", "-T", ".", "--arpa", "k.arpa", *map(str, options)]
    subprocess.run(command, input=text.encode(), check=True, capture_output=True)
    subprocess.run(["build_binary", "k.arpa", "k.bin"], check=True, capture_output=True)


def flat_scores(model, lines, **markers):
    """Return an array with a row for each token: log10 probability, n-gram length, OOV flag."""
    return np.array([each for line in lines for each in model.full_scores(line, **markers)])


def scores_word_by_word(module, model, lines):
    """Return each token's log10 probability, found by passing states through `BaseScore`."""
    scores = []
    for line in lines:
        state = module.State()
        model.BeginSentenceWrite(state)
        for word in [*re.findall(r"\S+", line, re.ASCII), "</s>"]:
            after = module.State()
            scores.append(model.BaseScore(state, word, after))
            state = after
    return np.array(scores)
