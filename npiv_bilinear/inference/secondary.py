"""The score behind a⊥, which its test and its plot share."""

from __future__ import annotations

from ..blocks import Array, Block, Score
from ..covariance.statistics import Products
from ..estimators.filters import Truncation
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import TargetVectors


def secondary_score(equations: Equations, rank: int, targets: TargetVectors) -> Score:
    """m(W; v) − v·g(Z), for each target and each direction v beyond `rank`."""
    operator = equations.operator
    beyond = operator.x_basis.functions[:, rank:]
    shares = Truncation(rank).shares(operator.correlations)
    dual = operator.adjoint.solve(RightHandSide(targets.means), shares)
    products, means = Products(equations.moments, beyond, -dual), targets.means.T @ beyond

    def score(block: Block) -> Array:
        scores = products(block)
        for target, mean in enumerate(means):
            if target in targets.places:
                rows = block.functionals[targets.places[target]]
                scores[target] += rows.apply(beyond) / targets.shares[target]
            else:
                scores[target] += mean[:, None]
        return scores

    return score
