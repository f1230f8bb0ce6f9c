"""What a query asks for: its models, order, estimator and parameters."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Unpack

from ngramdb._util.arguments import finite_number, whole_number
from ngramdb.db.describe import advised_smoothing
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import ModelError, ParameterError, few, option, require
from ngramdb.lm.smoothing import ESTIMATORS, estimator_named
from ngramdb.settings import DEFAULT_MODEL, DEFAULT_SMOOTHING, EstimatorOptions, Mix
from ngramdb.text.normalizing import clean_label

_OF_ANY_ESTIMATOR = "order", "smoothing", "vocab_size"  # the other options are parameters
_ROUNDING = 1e-3  # weights that people type, such as 0.333, may miss 1 by this much


@dataclass(frozen=True, slots=True)
class ModelSpec:
    """A query's choice of models, order, estimator and parameters. It can be a cache's key."""

    weights: tuple[tuple[str, float], ...] = ()  # by name; with none, the default model is meant
    order: int | None = None
    smoothing: str | None = None  # or else each model's own default
    parameters: tuple[tuple[str, Any], ...] = ()
    vocab_size: int | None = None
    against: str | None = None  # the model that scores are compared with
    skip_missing: bool = False  # leave out the models that the store lacks, or that are empty

    @classmethod
    def of(
        cls,
        name: str | None = None,
        mix: Mix | None = None,
        skip_missing: bool = False,
        /,
        **options: Unpack[EstimatorOptions],
    ) -> "ModelSpec":
        """Check a choice of models and estimator, and return it as a spec. None is the default."""
        unknown = options.keys() - EstimatorOptions.__annotations__.keys()
        require(not unknown, f"unknown argument: {', '.join(sorted(unknown))}")
        require(
            name is None or mix is None,
            f"give either {option('model')} or {option('mix')}, not both",
        )
        require(
            mix is not None or not skip_missing,
            f"{option('skip_missing', True)} goes with {option('mix')}",
        )
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        order, smoothing, size = (given.pop(key, None) for key in _OF_ANY_ESTIMATOR)
        mix = mix if name is None else [name]
        return cls(
            () if mix is None else _weights(mix),
            None if order is None else whole_number(order, "order"),
            smoothing,
            _parameters(DEFAULT_SMOOTHING if smoothing is None else smoothing, given),
            None if size is None else whole_number(size, "vocab_size"),
            skip_missing=bool(skip_missing),
        )

    def models(self, snapshot: Snapshot) -> list[tuple[ModelRow, float]]:
        """Return the chosen models' rows and weights, after checking that the spec suits them."""
        weights: dict[ModelRow, float] = defaultdict(float)
        chosen: Sequence[tuple[str | None, float]] = self._present(snapshot) or self.weights
        for name, weight in chosen or [(None, 1.0)]:
            for row, share in parts_of(snapshot, name).items():
                weights[row] += weight * share
        named = list(weights.items())
        rows = [row for row, _ in named]
        self.check_order(snapshot, rows)
        estimates = self.smoothing not in (None, DEFAULT_SMOOTHING) or self.vocab_size
        if estimates and all(row.imported_order for row in rows):
            raise ModelError(
                f"an estimator needs counts, and the model {rows[0].name!r} was imported with only "
                "probabilities"
            )
        return named

    def _present(self, snapshot: Snapshot) -> list[tuple[str, float]]:
        """Return the names and rescaled weights that `skip_missing` leaves, if it is on."""
        if not self.skip_missing:
            return []
        filled = {name for name, row in snapshot.models.items() if row.tokens or row.imported_order}
        known = filled | snapshot.mixtures.keys()
        present = {name: weight for name, weight in self.weights if clean_label(name) in known}
        heaviest, _ = max(self.weights, key=lambda pair: pair[1])
        if snapshot.models and heaviest not in present:  # the others may be people's, so no list
            raise ModelError(
                f"there is no model {heaviest!r} with text, and {option('skip_missing', True)} "
                "never leaves out the heaviest of a mixture; check its name"
            )
        total = math.fsum(present.values())
        return [(name, weight / total) for name, weight in present.items()]

    def smoothing_of(self, snapshot: Snapshot, rows: Sequence[ModelRow]) -> str:
        """Return the name of some models' estimator, or their names joined if they differ."""
        names = (self.smoothing or _default_smoothing(snapshot, row) for row in rows)
        return " and ".join(dict.fromkeys(names)) or self.smoothing or DEFAULT_SMOOTHING

    def for_classes(self, snapshot: Snapshot) -> "ModelSpec":
        """Return the spec with one estimator that suits all the models, so their scores compare."""
        if self.smoothing:
            return self
        advised = (advised_smoothing(snapshot, row) for row in snapshot.models.values())
        return replace(self, smoothing=next(filter(None, advised), DEFAULT_SMOOTHING))

    @property
    def rival(self) -> "ModelSpec":
        """Return the spec of the model that is named in `against`."""
        return replace(self, weights=((str(self.against), 1.0),), against=None)

    def all_rows(self, snapshot: Snapshot) -> list[ModelRow]:
        """Return the rows of the chosen models, and of any that they are compared with."""
        rivals = [] if self.against is None else self.rival.models(snapshot)
        return list(dict(self.models(snapshot) + rivals))

    def counted_rows(self, snapshot: Snapshot) -> list[ModelRow]:
        """Return the chosen models' rows, or raise `ModelError` if any of them has no counts."""
        rows = [row for row, _ in self.models(snapshot)]
        for row in rows:
            if row.imported_order:
                raise ModelError(
                    f"this needs counts, and the model {row.name!r} was imported with only "
                    "probabilities"
                )
        return rows

    def order_of(self, snapshot: Snapshot, rows: Sequence[ModelRow]) -> int:
        """Return the highest order at which any of some models is queried."""
        highest = max(row.imported_order or snapshot.settings.order for row in rows)
        return min(self.order or highest, highest)

    def check_order(self, snapshot: Snapshot, rows: Sequence[ModelRow]) -> None:
        """Refuse an order that none of the models has, or lambdas meant for another order."""
        order = self.order_of(snapshot, rows)
        if self.order not in (None, order):
            raise ParameterError(
                f"{option('order', self.order)} is too high: the store counts up to order {order}"
            )
        order, lambdas = min(order, snapshot.settings.order), dict(self.parameters).get("lambdas")
        if lambdas is not None and len(lambdas) != order:
            raise ParameterError(
                f"{option('lambdas')} needs {order} values at order {order}, from the unigram up"
            )


def _default_smoothing(snapshot: Snapshot, row: ModelRow) -> str:
    return advised_smoothing(snapshot, row) or DEFAULT_SMOOTHING


def parts_of(snapshot: Snapshot, name: str | None) -> dict[ModelRow, float]:
    """Return the models of a saved mixture with their weights, or else the one model named."""
    if name in snapshot.models or clean_label(name or DEFAULT_MODEL) not in snapshot.mixtures:
        return {model_named(snapshot, name): 1.0}
    weights = snapshot.mixtures[clean_label(name or DEFAULT_MODEL)]
    return {model_named(snapshot, part): weight for part, weight in weights.items()}


def model_named(snapshot: Snapshot, name: str | None) -> ModelRow:
    """Return the model with a name. With no name, return `default`, or else the only model."""
    models = snapshot.models
    if name is None and len(models) == 1:
        return next(iter(models.values()))
    wanted = DEFAULT_MODEL if name is None else clean_label(name)
    if wanted in models:
        return models[wanted]
    if not models:
        raise ModelError(f"the model {wanted!r} is empty: the store has no text yet; ingest some")
    problem = "the store has several models" if name is None else f"there is no model {name!r}"
    if wanted in snapshot.mixtures:
        problem = f"{wanted!r} is a mixture, and this needs one model"
    choices = [*models] if wanted in snapshot.mixtures else [*models, *snapshot.mixtures]
    raise ModelError(f"{problem}; choose with {option('model')} from {few(choices, 20)}")


def _weights(mix: Mix) -> tuple[tuple[str, float], ...]:
    """Return a mixture's names and weights. Names that come without weights get equal ones."""
    if not isinstance(mix, Mapping):
        names = [mix] if isinstance(mix, str) else list(mix)
        require(len(set(names)) == len(names), f"{option('mix')} names a model twice")
        mix = {name: 1 / len(names) for name in names}
    weights = _sum_to_one(
        [finite_number(weight, "mix") for weight in mix.values()], f"{option('mix')} weights"
    )
    return tuple(zip(mix, weights, strict=True))


def _parameters(smoothing: str, given: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    """Return an estimator's parameters, after checking that it takes them and their values."""
    if strangers := given.keys() - estimator_named(smoothing).accepts:
        key = min(strangers)
        owner = next(name for name, kind in ESTIMATORS.items() if key in kind.accepts)
        raise ParameterError(
            f"{option(key)} does not apply to {smoothing}; pass {option('smoothing', owner)}"
        )
    if "delta" in given:
        given["delta"] = finite_number(given["delta"], "delta")
        require(
            1e-100 <= given["delta"] <= 1e100,
            f"{option('delta')} must be above 0, from 1e-100 to 1e100",
        )
    if "uniform_weight" in given:
        given["uniform_weight"] = finite_number(given["uniform_weight"], "uniform_weight")
        require(given["uniform_weight"] <= 1, f"{option('uniform_weight')} must be from 0 to 1")
    if "lambdas" in given:
        require(not isinstance(given["lambdas"], str | Real), "lambdas must be a list of numbers")
        weights = [given.get("uniform_weight", 0.0)]
        weights += [finite_number(weight, "lambdas") for weight in given["lambdas"]]
        uniform, *lambdas = _sum_to_one(
            weights, f"{option('lambdas')} and {option('uniform_weight')}"
        )
        require(
            sum(weights[:2]),
            f"the first of {option('lambdas')}, or {option('uniform_weight')}, must be above 0",
        )
        # Tuning holds a uniform weight fixed, so one that wasn't given stays out.
        scaled = {"lambdas": tuple(lambdas), "uniform_weight": uniform}
        given = {key: scaled[key] for key in sorted(given)}
    return tuple(given.items())


def _sum_to_one(weights: list[float], what: str) -> list[float]:
    """Return weights that sum to 1 exactly, or refuse them if they are not close to that."""
    total = math.fsum(weights)
    require(round(abs(total - 1), 9) <= _ROUNDING, f"{what} must sum to 1, not {total:g}")
    return [weight / total for weight in weights]
