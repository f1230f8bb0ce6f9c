"""Checking the arguments of each kind of search, and choosing the routine that answers it."""

from ngramdb import limits
from ngramdb._util.arguments import one_of, whole_number
from ngramdb.errors import require
from ngramdb.messages import option
from ngramdb.results import Collocation, Keyword, Match, NgramCount
from ngramdb.search import association, concordance
from ngramdb.search.measures import MEASURES
from ngramdb.search.pattern import Pattern
from ngramdb.search.segments import TextScan
from ngramdb.settings import MAX_ORDER
from ngramdb.tokens.tokenizer import Text


def find_matches(
    scan: TextScan, pattern: Text, model: str | None, k: int, width: int, count: bool, top: bool
) -> list[Match] | list[NgramCount] | int:
    """Return a pattern's concordance lines, its number of matches, or its commonest matches."""
    require(not (count and top), f"give {option('count', True)} or {option('top', True)}, not both")
    k, width = whole_number(k, "k"), token_span(width, "width", 0)
    parsed, models = Pattern.of(pattern, scan), scan.models(model)
    if count:
        return concordance.count_matches(scan, parsed, models)
    if top:
        return concordance.commonest_matches(scan, parsed, models, k)
    return concordance.concordance(scan, parsed, models, k, width)


def find_collocations(
    scan: TextScan,
    word: str | None,
    model: str | None,
    k: int,
    window: int,
    measure: str,
    min_count: int,
) -> list[Collocation]:
    """Return a word's best collocates or, without a word, the best pairs of adjacent words."""
    one_of(measure, "measure", MEASURES)
    k, window = whole_number(k, "k"), token_span(window, "window", 1)
    min_count = whole_number(min_count, "min_count", 0)
    if word is None:
        return association.pairs(scan, scan.models(model), measure, min_count, k)
    return association.collocates(scan, word, scan.models(model), window, measure, min_count, k)


def find_keywords(
    scan: TextScan, model: str, against: str | None, k: int, order: int
) -> list[Keyword]:
    """Return the n-grams that are most typical of one model's text."""
    require(model, f"name the model whose keywords are wanted, with {option('model')}")
    require(
        whole_number(order, "order") <= MAX_ORDER, f"{option('order')} must be at most {MAX_ORDER}"
    )
    return association.keywords(scan, model, against, order, whole_number(k, "k"))


def token_span(value: int, name: str, least: int) -> int:
    """Return the option `name`, a number of tokens, once it is seen to be within the limits."""
    most = limits.MAX_PATTERN_TOKENS
    require(whole_number(value, name, least) <= most, f"{option(name)} must be at most {most}")
    return int(value)
