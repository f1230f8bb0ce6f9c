"""What a query asks for: its models, order, estimator and parameters."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypedDict

from ngramdb.errors import ModelError, ParameterError, require, require_known
from ngramdb.settings import DEFAULT_MODEL, DEFAULT_SMOOTHING
from ngramdb.smoothing.registry import ESTIMATORS, estimator_named
from ngramdb.storage.lookup import Lookup, ModelRow
from ngramdb.text.files import few
from ngramdb.text.tokenizers import clean_label

Mix = Mapping[str, float] | Iterable[str]

_ROUNDING = 1e-3  # weights that people type, such as 0.333, may miss 1 by this much


class Smoothing(TypedDict, total=False):
    """Keyword arguments that choose an estimator, named after the command-line options."""

    order: int | None
    smoothing: str | None
    delta: float | None
    lambdas: Sequence[float] | None
    uniform_weight: float | None
    vocab_size: int | None


@dataclass(frozen=True, slots=True)
class Choice:
    """`weights` names the models; with none, the store's default is meant."""

    weights: tuple[tuple[str, float], ...] = ()
    order: int | None = None
    smoothing: str = DEFAULT_SMOOTHING
    parameters: tuple[tuple[str, Any], ...] = ()
    vocab_size: int | None = None
    classes: bool = False  # the models are classes: all that have text, over a pooled unigram

    @classmethod
    def of(cls, name: str | None, mix: Mix | None, options: Smoothing) -> "Choice":
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        require_known(options, Smoothing.__optional_keys__)
        require(name is None or mix is None, "give either -m or --mix, not both")
        order, vocab_size = (
            whole_number(given.pop(key), key) if key in given else None
            for key in ("order", "vocab_size")
        )
        smoothing = given.pop("smoothing", DEFAULT_SMOOTHING)
        weights = (
            () if name is None and mix is None else _weights([name or ""] if mix is None else mix)
        )
        return cls(weights, order, smoothing, _parameters(smoothing, given), vocab_size)

    def resolve(self, lookup: Lookup) -> tuple[list[tuple[ModelRow, float]], int]:
        """The models with their weights, and the order."""
        highest = lookup.settings.order
        order = self.order or highest
        require(order <= highest, f"--order is {order}, but the store counts up to order {highest}")
        lambdas = dict(self.parameters).get("lambdas")
        require(
            lambdas is None or len(lambdas) == order,
            f"--lambdas needs {order} values at order {order}, from the unigram up",
        )
        if self.classes:
            return [(model, 1.0) for model in lookup.models.values() if model.tokens], order
        named = [(model_named(lookup, name), weight) for name, weight in self.weights]
        return named or [(model_named(lookup, None), 1.0)], order


def model_named(lookup: Lookup, name: str | None) -> ModelRow:
    """Without a name: `default`, or else the only model."""
    models = lookup.models
    if name is None and len(models) == 1:
        return next(iter(models.values()))
    wanted = DEFAULT_MODEL if name is None else clean_label(name)
    if wanted in models:
        return models[wanted]
    if not models:
        raise ModelError(f"the model {wanted!r} is empty: the store has no text yet; ingest some")
    problem = "the store has several models" if name is None else f"there is no model {name!r}"
    raise ModelError(f"{problem}; choose with -m from {few(list(models), 20)}")


def whole_number(value: Any, name: str, least: int = 1) -> int:
    require(
        isinstance(value, Integral) and least <= int(value) < 1 << 62,
        f"{_option(name)} must be a whole number, {least} or more, not {value!r}",
    )
    return int(value)


def finite_number(value: Any, name: str) -> float:
    require(
        isinstance(value, Real) and 0 <= float(value) < math.inf,
        f"{_option(name)} must be a number, 0 or more, not {value!r}",
    )
    return float(value)


def _option(name: str) -> str:
    return "-" * min(len(name), 2) + name.replace("_", "-")


def _weights(mix: Mix) -> tuple[tuple[str, float], ...]:
    if not isinstance(mix, Mapping):
        names = [mix] if isinstance(mix, str) else list(mix)
        require(len(set(names)) == len(names), "--mix names a model twice")
        mix = {name: 1 / len(names) for name in names}
    weights = _sum_to_one(
        [finite_number(weight, "mix") for weight in mix.values()], "--mix weights"
    )
    return tuple(zip(mix, weights, strict=True))


def _parameters(smoothing: str, given: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    for key in given.keys() - estimator_named(smoothing).accepts:
        owner = next(name for name, kind in ESTIMATORS.items() if key in kind.accepts)
        raise ParameterError(f"{_option(key)} does not apply to {smoothing}; pass -s {owner}")
    if "delta" in given:
        given["delta"] = finite_number(given["delta"], "delta")
        require(1e-100 <= given["delta"] <= 1e100, "--delta must be above 0, from 1e-100 to 1e100")
    if given.keys() & {"lambdas", "uniform_weight"}:
        require("lambdas" in given, "--uniform-weight goes with --lambdas")
        require(not isinstance(given["lambdas"], str | Real), "lambdas must be a list of numbers")
        weights = [finite_number(given.get("uniform_weight", 0), "uniform_weight")]
        weights += [finite_number(weight, "lambdas") for weight in given["lambdas"]]
        uniform, *lambdas = _sum_to_one(weights, "--lambdas and --uniform-weight")
        require(sum(weights[:2]), "the first of --lambdas, or --uniform-weight, must be above 0")
        given = {"lambdas": tuple(lambdas), "uniform_weight": uniform}
    return tuple(given.items())


def _sum_to_one(weights: list[float], what: str) -> list[float]:
    total = math.fsum(weights)
    require(round(abs(total - 1), 9) <= _ROUNDING, f"{what} must sum to 1, not {total:g}")
    return [weight / total for weight in weights]
