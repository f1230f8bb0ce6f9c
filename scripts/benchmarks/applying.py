"""Adapting to a document, and predicting from a mistyped prefix."""

import random

import ngramdb
from benchmarks.timing import call, median

DOCUMENT_LINES = 500
CONTEXT_WORDS = 2


def adapt(work, report):
    first_half = "\n".join(work.lines[: len(work.lines) // 2])
    half = work.file("half.txt", lambda path: path.write_text(first_half, "utf-8"))
    with ngramdb.open(work.store("5M")) as store:
        models = adapted, plain = store.model(adapt=True), store.model()
        totals = [lm.perplexity(work.heldout) for lm in models]
        figures = [total.perplexity for total in totals]
        report.row("Held-out perplexity with `adapt`", *figures, "without")
        figures = [total.perplexity_without_oovs for total in totals]
        report.row("The same over known words alone", *figures, "without")
        whole, without, start = work.medians(
            lambda: call(adapted.perplexity, work.heldout),
            lambda: call(plain.perplexity, work.heldout),
            lambda: call(adapted.perplexity, half),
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
    """Random words, each after its document so far. A document is a run of held-out lines."""
    chance, cases = random.Random(0), []
    weights = [max(len(line.split()) - CONTEXT_WORDS, 0) for line in lines]
    for number in chance.choices(range(len(lines)), weights, k=size):
        words = lines[number].split()
        place = chance.randrange(CONTEXT_WORDS, len(words))
        earlier = lines[number - number % DOCUMENT_LINES : number]
        cases.append(("\n".join([*earlier, " ".join(words[:place])]), words[place]))
    return cases


def top_three_rate(lm, cases):
    hits = sum(word in [guess.token for guess in lm.predict(context, 3)] for context, word in cases)
    return 100 * hits / len(cases)


def fuzzy(work, report):
    chance = random.Random(0)
    sentences = [words for words in map(str.split, work.lines) if len(words) > CONTEXT_WORDS]
    with ngramdb.open(work.store("5M")) as store:
        lm = store.model()
        report.time(
            "The first fuzzy `predict`", call(lm.predict, "the", prefix="hosue", fuzzy=True)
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
                lm.predict(context)  # so that neither of the two pays for reading the context
                rounds.append(
                    [call(lm.predict, context, prefix=prefix, fuzzy=on) for on in (True, False)]
                )
            runs = map(median, zip(*rounds, strict=True))
            title = f"Fuzzy `predict` from {length} letters"
            report.time(title, *runs, "an exact one", unit="ms", at_most=5)
