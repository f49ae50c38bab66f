"""The rule for an error, and the covariance that joins it to a kind of dependence."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..blocks import Array, Score, Source, T
from ..linalg.equations import Equations
from .dependence import Dependence
from .hat import Hat
from .kernel import Kernel, at_least
from .kinds import Homoskedastic, Independent
from .leverage import mean_leverage, mean_on_cells
from .statistics import Pending, Shape, Squares, Totals
from .variance import Variance

InferenceKind = Literal["default", "wald", "textbook"]


@dataclass(frozen=True)
class ErrorRule:
    """How influence values become errors and intervals.

    Attributes
    ----------
    score : {"exact", "textbook"}
        The textbook's is that of 2SLS, which takes both equations to have solutions.
    small_sample : {"leverage", "factor", "none"}
        What makes up for residuals that are too small: each unit's leverage, or Stata's factor.
    interval : {"default", "wald", "textbook"}
        The last two are Wald's alone. With the last, the tests are also those of ivreg2.
    use_t : bool or None
        The user's choice, if any.
    """

    score: Literal["exact", "textbook"] = "exact"
    small_sample: Literal["leverage", "factor", "none"] = "leverage"
    interval: InferenceKind = "default"
    use_t: bool | None = None

    @property
    def allows_for_leverage(self) -> bool:
        return self.small_sample == "leverage"

    @property
    def student(self) -> bool:
        """Whether joint tests use F. Other packages use t and F with the small-sample factor."""
        usual = self.interval == "textbook" and self.small_sample == "factor"
        return usual if self.use_t is None else self.use_t

    def df(self, variance: Variance, df_resid: int) -> Array:
        """The degrees of freedom of each interval; infinite for the normal."""
        usual = np.full(len(variance.matrix), float(variance.count.df(df_resid)))
        if variance.effective_df is not None and self.use_t is not False:
            return np.minimum(variance.effective_df, usual)
        return usual if self.student else np.inf * usual


@dataclass(frozen=True)
class Covariance:
    """A kind of dependence, with a rule for the errors."""

    dependence: Dependence
    rule: ErrorRule

    @property
    def rows(self) -> Source:
        return self.dependence.rows

    @property
    def has_factor(self) -> bool:
        """Whether a variance that does not allow for leverage has the small-sample factor."""
        if self.rule.allows_for_leverage:
            return self.dependence.usually_scaled
        return self.rule.small_sample == "factor"

    def run(self, pending: Pending[T]) -> T:
        return self.dependence.run(pending)

    def on(self, source: Source) -> Covariance:
        """The same, for the same rows with other columns."""
        return replace(self, dependence=replace(self.dependence, source=source))

    def with_rule(self, **changes: object) -> Covariance:
        return replace(self, rule=replace(self.rule, **changes))  # type: ignore[arg-type]

    def with_textbook_interval(self) -> Covariance:
        """The small-sample treatment, intervals and tests of ivreg2 and fixest."""
        small_sample = "factor" if self.has_factor else "none"
        return self.with_rule(small_sample=small_sample, interval="textbook")

    def as_textbook(self) -> Covariance:
        """With their errors too."""
        return self.with_textbook_interval().with_rule(score="textbook")

    def robust(self) -> Covariance:
        """This covariance, unless it assumes homoskedasticity."""
        if not isinstance(own := self.dependence, Homoskedastic):
            return self
        return Covariance(Independent(source=own.source, cells=own.cells), ErrorRule())

    def homoskedastic(self) -> Covariance:
        if isinstance(self.dependence, Homoskedastic):
            return self
        rule = ErrorRule("textbook", "factor", "textbook")
        return Covariance(Homoskedastic(source=self.dependence.source), rule)

    def hat(self, equations: Equations, directions: Array) -> Hat:
        """The regression on the controls, the effects and `directions`, for these units."""
        controls, cells = equations.operator.controls, self.dependence.cells
        return Hat(equations.moments, controls.functions, directions, cells)

    def shock_inflation(self, duals: Array) -> Array | float:
        """λ of the manual, for a fixed effect that cuts across the clusters."""
        shocks = self.dependence.shocks if self.rule.allows_for_leverage else ()
        return np.max([way.inflation(duals) for way in shocks], axis=0) if shocks else 1.0

    def variance(self, score: Score, df_resid: int, shape: Shape = "full") -> Pending[Variance]:
        """The covariance of the mean of `score`, with the rule's small-sample factor."""
        dependence = self.dependence
        if self.has_factor:
            return dependence.meat_with_factor(score, df_resid, shape)
        if isinstance(dependence, Homoskedastic):
            return dependence.meat_with_factor(score, self.rows.nobs - dependence.absorbed, shape)
        return dependence.meat(score, shape)

    def of_moments(
        self, equations: Equations, score: Score, functions: Array, shape: Shape = "full"
    ) -> Pending[Variance]:
        """The meat of a score that is a residual times `functions`, for a specification test.

        Fixed effects may take half of the residual, whether they are absorbed or dummies. If the
        rule allows for leverage, the meat is divided by the share that they leave.
        """
        if isinstance(self.dependence, Kernel) and self.rule.allows_for_leverage:
            return self._of_moments_by_kernel(self.dependence, equations, score, functions, shape)
        no_effects = equations.dummies is None and self.dependence.cells is None
        if no_effects or not (self.rule.allows_for_leverage and self.dependence.has_units):
            return self.dependence.meat(score, shape)
        leverage = self._leverage_on_effects(equations, functions)
        squared = self.rows.nobs**2

        def finish(parts: tuple[Totals[Array], Array]) -> Variance:
            sums, taken = parts
            ways = [
                way / (1 - share) / squared for way, share in zip(sums.ways, taken, strict=True)
            ]
            return Variance(replace(sums, ways=ways).combined(), sums.count)

        return Pending.both(Pending.of(Squares(score, shape)), leverage).then(finish)

    def _of_moments_by_kernel(
        self, kernel: Kernel, equations: Equations, score: Score, functions: Array, shape: Shape
    ) -> Pending[Variance]:
        """With the correction along the first function, and at least that of independent rows."""
        alone = replace(self, dependence=Independent(source=self.rows, cells=kernel.cells))
        floor = kernel.as_independent(alone.of_moments(equations, score, functions, shape))
        correction = kernel.correction(functions[:, :1], self.hat(equations, functions[:, :0]))

        def finish(parts: list[Any]) -> Variance:
            meat, least = parts[0].matrix * parts[2].factor, parts[1].matrix
            return Variance(
                at_least(meat, least)
                if shape == "full"
                else np.array(list(map(at_least, meat, least)))
            )

        return Pending.all([kernel.meat(score, shape), floor, correction]).then(finish)

    def _leverage_on_effects(self, equations: Equations, functions: Array) -> Pending[Array]:
        """For each grouping, the units' mean leverage along some functions."""
        hat = self.hat(equations, functions[:, :0])
        if not self.dependence.independent:
            return mean_leverage(replace(hat, controls=equations.dummy_functions), functions)
        dummies = (
            0 if equations.dummies is None else len(equations.dummies) / equations.moments.nobs
        )
        return mean_on_cells(hat).then(lambda absorbed: np.array([dummies + absorbed]))
