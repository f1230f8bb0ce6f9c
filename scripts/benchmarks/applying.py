"""Benchmarks of adapting to a document, and of predicting from a mistyped prefix."""

import random

import ngramdb
from benchmarks.timing import median, time_call

DOCUMENT_LINES = 500
CONTEXT_WORDS = 2


def adapt(work, report):
    """Compare perplexity, time and next-word accuracy with `adapt` and without it."""
    first_half = "\n".join(work.lines[: len(work.lines) // 2])
    half = work.file("half.txt", lambda path: path.write_text(first_half, "utf-8"))
    with ngramdb.open(work.store("5M")) as store:
        adapted, plain = store.model(adapt=True), store.model()
        models = adapted, plain
        totals = [lm.perplexity(work.heldout) for lm in models]
        figures = [total.perplexity for total in totals]
        report.row("Held-out perplexity with `adapt`", *figures, "without")
        figures = [total.perplexity_without_oovs for total in totals]
        report.row("The same over known words alone", *figures, "without")
        whole, without, start = work.medians(
            lambda: time_call(adapted.perplexity, work.heldout),
            lambda: time_call(plain.perplexity, work.heldout),
            lambda: time_call(adapted.perplexity, half),
        )
        report.time("Its time", whole, without, "without", at_most=3)
        tokens = totals[0].tokens
        first_tokens = len(first_half.split()) + len(work.lines) // 2
        each = 1e6 * whole.seconds / tokens, 1e6 * start.seconds / first_tokens
        report.row("Its time a token", *each, "the first half alone", unit="µs")
        cases = next_words(work.lines, work.scaled(2000))
        rates = [top_three_rate(lm, cases) for lm in models]
        title = f"Next word in the top three with `adapt`, of {len(cases):,}"
        report.row(title, *rates, "without", unit="%")


def next_words(lines, size):
    """Return `size` random words as (the document before the word, the word).

    A document is a run of DOCUMENT_LINES held-out lines.
    """
    chance, cases = random.Random(0), []
    weights = [max(len(line.split()) - CONTEXT_WORDS, 0) for line in lines]
    for number in chance.choices(range(len(lines)), weights, k=size):
        words = lines[number].split()
        place = chance.randrange(CONTEXT_WORDS, len(words))
        earlier = lines[number - number % DOCUMENT_LINES : number]
        cases.append(("\n".join([*earlier, " ".join(words[:place])]), words[place]))
    return cases


def top_three_rate(lm, cases):
    """Return the percentage of cases whose word is among the model's top three predictions."""
    hits = sum(word in [guess.token for guess in lm.predict(context, 3)] for context, word in cases)
    return 100 * hits / len(cases)


def fuzzy(work, report):
    """Time `predict` with a fuzzy prefix against `predict` with an exact one."""
    chance = random.Random(0)
    sentences = [words for words in map(str.split, work.lines) if len(words) > CONTEXT_WORDS]
    with ngramdb.open(work.store("5M")) as store:
        lm = store.model()
        report.time(
            "The first fuzzy `predict`", time_call(lm.predict, "the", prefix="hosue", fuzzy=True)
        )
        for length in 2, 5:
            cases = [
                (words[n - CONTEXT_WORDS : n], words[n][:length])
                for words in chance.sample(sentences, 500)
                for n in range(CONTEXT_WORDS, len(words))
                if len(words[n]) >= length
            ]
            rounds = []
            for context, prefix in chance.sample(cases, 200):
                lm.predict(context)  # so that neither timed call pays for reading the context
                rounds.append(
                    [
                        time_call(lm.predict, context, prefix=prefix, fuzzy=on)
                        for on in (True, False)
                    ]
                )
            runs = map(median, zip(*rounds, strict=True))
            title = f"Fuzzy `predict` from {length} letters"
            report.time(title, *runs, "an exact one", unit="ms", at_most=5)
