"""An estimator that the product doesn't have."""

from ngramdb.lm.smoothing.estimator import Estimator


class Dirichlet(Estimator):
    """Adds two imagined words to every context, which the order below shares out."""

    name = "dirichlet"

    def step(self, level):
        return level.count / (level.total + 2), 2 / (level.total + 2)
