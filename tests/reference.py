"""The estimators on plain dictionaries, straight from their definitions. Shares no product code."""

import math
from collections import Counter, defaultdict
from fractions import Fraction


def ngram_counts(sentences, order):
    """Count the n-grams up to `order` in lists of words, each padded with <s> and </s>."""
    counts = Counter()
    for words in sentences:
        padded = ["<s>", *words, "</s>"]
        for end in range(2, len(padded) + 1):
            for n in range(1, min(order, end) + 1):
                counts[tuple(padded[end - n : end])] += 1
    return counts


class Reference:
    """A slow, plain n-gram model with a method for each estimator.

    Each such method returns the probability of a word `w` after a tuple of words `h`. `base` gives
    a word's probability below the unigrams, and is uniform by default.
    """

    def __init__(self, sentences, order, vocabulary=None, base=None):
        self.order = order
        words = {word for sentence in sentences for word in sentence}
        self.vocabulary = set(words if vocabulary is None else vocabulary) | {"</s>", "<unk>"}
        self.base = base or (lambda word: 1 / len(self.vocabulary))
        self.counts = ngram_counts([self.read(sentence) for sentence in sentences], order)
        left = Counter(ngram[1:] for ngram in self.counts)
        self.raw, self.adjusted = defaultdict(dict), defaultdict(dict)
        for ngram, count in self.counts.items():
            self.raw[ngram[:-1]][ngram[-1]] = count
            keeps_raw = len(ngram) == order or ngram[0] == "<s>"
            self.adjusted[ngram[:-1]][ngram[-1]] = count if keeps_raw else left[ngram]

    def read(self, words):
        """Return the words with each one outside the vocabulary replaced by <unk>."""
        return [w if w in self.vocabulary or w == "<s>" else "<unk>" for w in words]

    def prob(self, smoothing, word, context=(), **parameters):
        """Return the probability of a word after a context, under the named estimator."""
        *h, w = self.read([*context, word])[-self.order :]
        return getattr(self, smoothing.replace("-", "_"))(w, tuple(h), **parameters)

    def log10_probs(self, smoothing, words):
        """Return the log10 probability of each word of a sentence, and then of its end."""
        padded = ["<s>", *words, "</s>"]
        probs = [self.prob(smoothing, padded[i], padded[:i]) for i in range(1, len(padded))]
        return [math.log10(p) if p else -math.inf for p in probs]

    def mle(self, w, h):
        followers = self.raw.get(h, {})
        return followers.get(w, 0) / (sum(followers.values()) or 1)

    def add_delta(self, w, h, delta=0.1):
        followers = self.raw.get(h, {})
        total = sum(followers.values())
        return (followers.get(w, 0) + delta) / (total + delta * len(self.vocabulary))

    def laplace(self, w, h):
        return self.add_delta(w, h, 1)

    def interpolated(self, w, h, lambdas=None, uniform_weight=0):
        uniform, *weights = [uniform_weight, *lambdas] if lambdas else [1] * (self.order + 1)
        seen = [(weights[k], h[len(h) - k :]) for k in range(len(h) + 1)]
        seen = [(weight, context) for weight, context in seen if context in self.raw]
        mass = uniform * self.base(w) + sum(weight * self.mle(w, c) for weight, c in seen)
        return mass / (uniform + sum(weight for weight, _ in seen))

    def count_interpolated(self, w, h, weights):
        lower = self.count_interpolated(w, h[1:], weights) if h else self.base(w)
        if h not in self.raw:
            return lower
        total = sum(self.raw[h].values())
        distinct = len(self.raw[h])
        spread = max(j for j in range(12) if total**3 >= 2**j * distinct**3)
        mu = weights[len(h)][12 * min(total.bit_length(), 12) + spread]
        return mu * self.mle(w, h) + (1 - mu) * lower

    def witten_bell(self, w, h):
        lower = self.witten_bell(w, h[1:]) if h else self.base(w)
        if not (followers := self.raw.get(h)):
            return lower
        types = len(followers)
        return (followers.get(w, 0) + types * lower) / (sum(followers.values()) + types)

    def absolute(self, w, h):
        return self._discounted(w, h, self.raw, one_discount)

    def original_kneser_ney(self, w, h):
        return self._discounted(w, h, self.adjusted, one_discount)

    def kneser_ney(self, w, h):
        return self._discounted(w, h, self.adjusted, three_discounts)

    def _discounted(self, w, h, table, estimate):
        """Return the interpolated probability of `w` after `h`, with absolute discounts.

        `table` holds the counts by context, and `estimate` turns counts of counts into discounts.
        """
        lower = self._discounted(w, h[1:], table, estimate) if h else self.base(w)
        if not (followers := table.get(h)):
            return lower
        d = [0, *estimate(counts_of_counts(table, len(h)))]
        count = followers.get(w, 0)
        freed = sum(d[min(c, 3)] for c in followers.values())
        return (count - d[min(count, 3)] + freed * lower) / sum(followers.values())

    def good_turing(self, w, h):
        def lower(word):
            return self.good_turing(word, h[1:]) if h else self.base(word)

        if not (followers := self.raw.get(h)):
            return lower(w)
        n = counts_of_counts(self.raw, len(h))
        kept = {word: count * katz_ratio(count, n) for word, count in followers.items()}
        total, mass = sum(followers.values()), sum(kept.values())
        if len(followers) == len(self.vocabulary):
            return float(kept[w] / mass)
        total += mass == total
        if w in kept:
            return float(kept[w] / total)
        return float(1 - mass / total) * lower(w) / (1 - sum(map(lower, followers)))

    def stupid_backoff(self, w, h):
        if self.mle(w, h):
            return self.mle(w, h)
        return 0.4 * (self.stupid_backoff(w, h[1:]) if h else 1 / sum(self.raw[()].values()))


def counts_of_counts(table, length):
    """Return how many n-grams have each count, among those whose context has this length."""
    return Counter(
        c for h, followers in table.items() if len(h) == length for c in followers.values()
    )


def one_discount(n):
    """Return the single absolute discount, once for each of the counts 1, 2 and 3 or more."""
    return [n[1] / (n[1] + 2 * n[2]) if n[1] else 0.5] * 3


def three_discounts(n):
    """Return modified Kneser-Ney's three discounts, or fixed ones if the estimates are invalid."""
    try:
        y = Fraction(n[1], n[1] + 2 * n[2])
        discounts = [j - (j + 1) * y * Fraction(n[j + 1], n[j]) for j in (1, 2, 3)]
    except ZeroDivisionError:
        discounts = [0]
    valid = all(0 < d <= j for j, d in enumerate(discounts, 1))
    return list(map(float, discounts)) if valid else [0.5, 1, 1.5]


def katz_ratio(r, n):
    """Return the share of a count `r` that Katz back-off keeps, given the counts of counts `n`."""
    if r > 7 or not n[1] or (a := Fraction(8 * n[8], n[1])) >= 1:
        return Fraction(1)
    ratio = (Fraction((r + 1) * n[r + 1], r * n[r]) - a) / (1 - a)
    return ratio if 0 < ratio <= 1 else Fraction(1)


class Arpa:
    """A well-formed ARPA file, held in dictionaries and scored by the back-off rule."""

    def __init__(self, text):
        rows = [line.split("\t") for line in text.split("\n") if "\t" in line]
        self.probs = {tuple(row[1].split(" ")): 10 ** float(row[0]) for row in rows}
        self.weights = {tuple(row[1].split(" ")): 10 ** float(row[2]) for row in rows if row[2:]}
        self.words = [ngram[0] for ngram in self.probs if len(ngram) == 1 and ngram != ("<s>",)]

    def prob(self, word, context=()):
        *h, w = (each if (each,) in self.probs else "<unk>" for each in (*context, word))
        if (*h, w) in self.probs:
            return self.probs[(*h, w)]
        return self.weights.get(tuple(h), 1) * self.prob(w, h[1:])

    def totals(self):
        """Return, for each context, the sum of all words' probabilities after it."""
        contexts = {ngram[:-1] for ngram in self.probs} | set(self.weights)
        return [math.fsum(self.prob(word, h) for word in self.words) for h in contexts]
