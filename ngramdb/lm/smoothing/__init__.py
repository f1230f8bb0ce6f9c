"""The estimators, by name. They do no input or output."""

from ngramdb.errors import require
from ngramdb.lm.smoothing import formulas
from ngramdb.lm.smoothing.estimator import Estimator

_CLASSES: list[type[Estimator]] = [
    formulas.MaximumLikelihood,
    formulas.Laplace,
    formulas.AddDelta,
    formulas.Interpolated,
    formulas.CountInterpolated,
    formulas.WittenBell,
    formulas.Absolute,
    formulas.OriginalKneserNey,
    formulas.KneserNey,
    formulas.GoodTuring,
    formulas.StupidBackoff,
]
ESTIMATORS = {estimator.name: estimator for estimator in _CLASSES}


def estimator_named(name: str) -> type[Estimator]:
    """Return the class of the estimator with this name, or raise ParameterError."""
    require(name in ESTIMATORS, f"unknown smoothing {name!r}; choose from {', '.join(ESTIMATORS)}")
    return ESTIMATORS[name]


def names_with(quality: str) -> str:
    """Return, for a message, the names of the estimators whose attribute `quality` is true."""
    return ", ".join(name for name, kind in ESTIMATORS.items() if getattr(kind, quality))
