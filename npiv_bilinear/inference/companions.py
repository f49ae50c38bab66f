"""The numbers that stand beside a linear IV estimate in a summary, from one shared pass."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from .. import regressions
from ..covariance.statistics import Pending
from ..estimation import Estimation
from ..estimators.classical import LeastSquares
from ..problem import Problem
from .estimates import Estimates, estimates

# With more instruments or endogenous columns than this, nobody reads their coefficients.
FEW = 6


@dataclass(frozen=True)
class Named:
    """The estimates of the headline targets of one regression."""

    names: list[str]
    estimates: Estimates


@dataclass(frozen=True)
class Companions:
    """Each equals the headline rows of the full results, such as those of ``res.ols()``.

    Attributes
    ----------
    ols : Named
    textbook : Named
        The fit's own estimates, with the errors that other packages would report.
    first_stages : dict
        The instruments' coefficients for each endogenous column; empty unless both are few.
    reduced_forms : dict
        The same for the outcome.
    """

    ols: Named
    textbook: Named
    first_stages: dict[str, Named]
    reduced_forms: dict[str, Named]


def companions(run: Estimation) -> Pending[Companions]:
    problem, covariance, stage = run.problem, run.covariance, run.equations.first_stage

    def named(own: Problem, pending: Pending[Estimates]) -> Pending[Named]:
        names = [target.name for target in own.targets if target.headline]
        return pending.then(partial(Named, names))

    def regression(own: Problem) -> Pending[Named]:
        fit = LeastSquares().fit(own.equations, own.vectors[own.headline])
        return named(own, estimates(fit, covariance, "diagonal"))

    auxiliary = [regressions.ols(problem)]
    if max(stage.x_basis.size, stage.z_basis.size) <= FEW and not run.equations.projected:
        auxiliary.append(regressions.reduced_form(problem))
        names = problem.column_names(stage.x_basis.kept)
        auxiliary += [regressions.first_stage(problem, name) for name in names]
    fit = run.fit.of(problem.vectors[problem.headline])
    textbook = named(problem, estimates(fit, covariance.as_textbook(), "diagonal"))

    def finish(each_fit: list[Named]) -> Companions:
        pairs = [(own.outcome_name, each) for own, each in zip(auxiliary, each_fit, strict=False)]
        return Companions(each_fit[0], each_fit[-1], dict(pairs[2:]), dict(pairs[1:2]))

    return Pending.all([*map(regression, auxiliary), textbook]).then(finish)
