"""Completions: linear IV, or the regression, fills in what the instruments do not reach."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from ..errors import OptionError
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide, Space
from ..linalg.vectors import Functionals, TargetVectors
from .classical import LinearTwoStage, two_stage
from .debiased import Debiased, DebiasedFit, Solvable, Stage
from .filters import Filter
from .fit import Estimator, Fit, Product


@dataclass(frozen=True)
class Completion:
    """Linear IV, ℓ, plus the `inner` estimator applied to y − ℓ(X).

    The nuisances of its fit are those of that outcome.
    """

    inner: Debiased
    name: ClassVar[str] = "linear_completion"

    @property
    def solvable(self) -> Solvable:
        return self.inner.solvable

    def refiltered(self, spectral: Filter) -> Completion:
        return Completion(self.inner.refiltered(spectral))

    def learn(self, stages: Sequence[Stage]) -> DebiasedFit:
        return self._completed(stages, self.inner.learn)

    def fit(self, equations: Equations, targets: Functionals) -> DebiasedFit:
        return self._completed(
            [Stage(equations, targets)], lambda rest: self.inner.fit(rest[0].equations, targets)
        )

    def _completed(
        self, stages: Sequence[Stage], solve: Callable[[Sequence[Stage]], DebiasedFit]
    ) -> DebiasedFit:
        equations, means = stages[0].equations, stages[0].targets.means
        if not equations.has_y:
            raise OptionError(
                "The linear completion needs a residual y - h(X), which an outcome functional "
                "does not have. Use baseline=None."
            )
        line = two_stage(equations.linear, equations.outcome)
        rest = solve([Stage(stage.equations.less(line), stage.targets) for stage in stages])
        # ℓ enters through f ↦ Eₙ[m(W; f) − g(Z)·f], and its error through the same functional.
        left_over = TargetVectors(means - equations.moments.functional(rest.dual))
        linear = LinearTwoStage().fit(equations, left_over)
        function = line + rest.function
        return replace(
            rest,
            estimator=self,
            equations=equations,
            estimates=means.T @ line + rest.estimates,
            function=function,
            dual=rest.dual + linear.dual,
            plugged=function if rest.plugged is rest.function else line + rest.plugged,
            terms=[*rest.terms, *linear.terms],
        )


@dataclass(frozen=True)
class RegressionBaseline:
    """`multiple` times the regression b of y on `space`, plus `inner` applied to the rest of y.

    So what `inner` would miss of b, it adds that many times. Its error counts that of b.
    """

    inner: Estimator
    space: Space
    multiple: float
    name: ClassVar[str] = "regression_baseline"

    def fit(self, equations: Equations, targets: Functionals) -> Fit:
        regression = self.space.project(equations.outcome)
        baseline = self.multiple * regression
        rest = self.inner.fit(equations.less(baseline), targets)
        left_over = RightHandSide(targets.means).less(rest.dual)
        dual = self.multiple * self.space.project(left_over)
        function = baseline + rest.function
        return replace(
            rest,
            estimator=self,
            equations=equations,
            estimates=targets.values(function),
            function=function,
            dual=rest.dual + dual,
            plugged=function,
            terms=[*rest.terms, Product(dual, equations.y - regression)],
        )
