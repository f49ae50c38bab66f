"""From a fit and some linear functionals to their estimates, errors and intervals.

A target, a combination, a prediction and a point of a curve all come from `infer`. The default
interval is the smallest that contains Wald's, and those that allow for what it omits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

import numpy as np

from ..blocks import Array, Mask, T, ratio
from ..covariance.rule import Covariance
from ..covariance.shift_share import ShiftShare
from ..covariance.statistics import Pending, Shape
from ..covariance.variance import Variance
from ..estimation import Estimation
from ..estimators.classical import two_stage
from ..estimators.fit import Fit
from ..linalg.vectors import Combinations, Functionals
from ..problem import Problem
from ..tolerances import CANCELLED
from .allowance import BIAS_MULTIPLES, Allowance, Treatment
from .estimates import Estimates, estimates
from .intervals import Hull, Interval, Ratio, WithMargin, critical, uniform_level
from .jive import LeaveOut, LeaveOutSums, leave_out
from .nonlinear import curvature
from .pooled import pooled
from .smoothing import SmoothAllowance, smooth_allowance

MANY = "the bias from many instruments"
UNSEEN = "the part of the curve that the instruments or the sieve do not reach"
ESTIMATED = "the bias from an estimated first stage"
DISAGREE = "instruments that are many, or that disagree"
WEAK = "the noise in a weak first stage"
OFF_SUPPORT = (
    "it needs values that the variables of smooth never take together in the data. Restrict the "
    "target with where=, or choose other values"
)
UNSETTLED = (
    "the search of the controls has not settled, and what it missed seems to bias the estimate. "
    "The controls may act through steps or through an index, so add any that you suspect"
)
SHOCKS = "few effective shocks, and for the noise in the first stage"
CLUSTERS = "a few clusters that carry the estimate, or fixed effects that tie clusters together"


@dataclass(frozen=True)
class Request:
    """Some linear functionals, and their `fit` by the estimator of a run.

    Attributes
    ----------
    on : callable
        Gives the same functionals for the problem with further columns.
    matrix : ndarray or None
        Their weights on the problem's own targets, if they are made of those.
    for_band : bool
        Whether `Inference.band` will be asked for.
    off_support : ndarray or bool
        Whether each takes h where ``smooth`` has no data.
    """

    fit: Fit
    on: Callable[[Problem], Functionals]
    matrix: Array | None = None
    for_band: bool = False
    off_support: Mask | bool = False

    @classmethod
    def of_targets(cls, run: Estimation) -> Request:
        matrix = np.eye(len(run.problem.targets))
        return cls._of_own(run, run.fit, lambda problem: problem.vectors, matrix)

    @classmethod
    def of_combinations(cls, run: Estimation, matrix: Array) -> Request:
        fit = run.fit.mixed(matrix)
        return cls._of_own(run, fit, lambda problem: Combinations(matrix, problem.vectors), matrix)

    @classmethod
    def _of_own(
        cls, run: Estimation, fit: Fit, on: Callable[[Problem], Functionals], matrix: Array
    ) -> Request:
        outside = [target.off_support for target in run.problem.targets]
        return cls(fit, on, matrix, off_support=np.any(matrix[:, outside], axis=1))

    @classmethod
    def of(cls, run: Estimation, on: Callable[[Problem], Functionals], **options: Any) -> Request:
        return cls(run.fit.of(on(run.problem)), on, **options)


@dataclass(frozen=True)
class Inference:
    """Estimates with their intervals.

    Attributes
    ----------
    bias_corrected : Estimates or None
        The leave-out estimates, where the model is overidentified.
    bend_is_assumed : bool
        Whether the allowance for curvature has no evidence from the instruments behind it.
    approximation_bias : ndarray or None
        What the fit would miss if h were the regression.
    """

    estimates: Estimates
    intervals: Hull
    bias_corrected: Estimates | None = None
    bend_is_assumed: bool = False
    approximation_bias: Array | None = None

    def within_data(self, run: Estimation, off_support: Mask | bool) -> Inference:
        """With the whole line wherever ``smooth`` has no grounds for less."""
        if (form := run.problem.form) is None or not run.has_default_interval:
            return self
        hull, lacks = self.intervals, {OFF_SUPPORT: off_support, UNSETTLED: not form.settled}
        whole = [
            replace(hull.wald, errors=np.where(lacking, np.inf, hull.wald.errors), cause=cause)
            for cause, lacking in lacks.items()
        ]
        return replace(self, intervals=replace(hull, others=[*hull.others, *whole]))

    def band(self, points: slice, alpha: float, rough: bool) -> Array:
        """The ends of intervals that cover at all of some ordered `points` at once.

        They are the pointwise intervals at a stricter level. The bends of h need not lie where
        those of the regression do, so any point may also miss by the spread of the bias over all.
        If the points are `rough`, as derivatives are, any margin grows as the critical value does.
        """
        level = uniform_level(self.estimates.variance.matrix[points, points], alpha)
        growth = critical(np.inf, level) / critical(np.inf, alpha) if rough else 1
        others = [
            replace(each, margin=growth * each.margin) if isinstance(each, WithMargin) else each
            for each in self.intervals.others
        ]
        lower, upper = np.array(replace(self.intervals, others=others).bounds(level))[:, points]
        if self.approximation_bias is None:
            return np.array([lower, upper])
        bias, errors = self.approximation_bias[points], self.estimates.errors[points]
        # The change from a point to itself is zero whatever h is.
        margin = bias.std() * (errors > CANCELLED * errors[errors < np.inf].max(initial=0))
        low, high = np.array(self.intervals.wald.bounds(level))[:, points]
        if len(bias) > 1:
            low, high = low + np.minimum(bias, 0) - margin, high + np.maximum(bias, 0) + margin
        return np.array([np.minimum(lower, low), np.maximum(upper, high)])


def infer(run: Estimation, request: Request, shape: Shape = "diagonal") -> Pending[Inference]:
    """The inference for what is requested. `shape` is that of the estimates' covariance."""
    if request.matrix is None and isinstance(run.covariance.dependence, ShiftShare):
        raise run.covariance.dependence.refusal(
            "A curve or a prediction", "errors for the controls"
        )
    allowance = Allowance.of(run, request.matrix is not None, request.for_band)
    own, measure = (
        estimates(request.fit, run.covariance, shape),
        partial(estimates, shape="diagonal"),
    )
    pending = ingredients(run, request, allowance, own, measure, for_any=False)

    def finish(parts: Ingredients[Estimates]) -> Inference:
        found = parts.inference(lambda each: each).within_data(run, request.off_support)
        if request.matrix is None or not run.has_default_interval:
            return found
        curved = curvature(run, request.fit, request.matrix, found.estimates.errors)
        return replace(found, intervals=replace(found.intervals, curvature=curved))

    return pending.then(finish)


@dataclass(frozen=True)
class Ingredients(Generic[T]):
    """What intervals are made of. Each T stands for one estimator's estimates and errors.

    Attributes
    ----------
    functionals : ndarray
        Their values on the model's columns.
    bias : ndarray or None
        Their approximation bias.
    own, debiased
        Of the fit's estimator, and of the paper's where that is another.
    left_out : LeaveOutSums or None
        None where the interval is Wald's alone.
    unseen : sequence
        Of the fits of the `Allowance`.
    shock_inflation : ndarray or float
        λ of the manual, for a fixed effect that cuts across the clusters.
    events : float
        `Problem.event_share`.
    hidden : ndarray or None
        As `Allowance.hidden_bends` gives it.
    null_imposed : Ratio or None
        In a shift-share design, the one interval beside Wald's.
    """

    functionals: Array
    bias: Array | None
    treatment: Treatment
    own: T
    debiased: T | None = None
    left_out: LeaveOutSums | None = None
    unseen: Sequence[T] = ()
    smoothing: SmoothAllowance | None = None
    shock_inflation: Array | float = 1.0
    events: float = 1.0
    hidden: Array | None = None
    null_imposed: Ratio | None = None

    def mixed(self, combinations: Array) -> Ingredients[T]:
        """For some combinations of the functionals. Each T is left as it is."""
        return replace(
            self,
            functionals=self.functionals @ combinations.T,
            bias=None if self.bias is None else combinations @ self.bias,
            hidden=None if self.hidden is None else self.hidden @ combinations.T,
            shock_inflation=float(np.max(self.shock_inflation)),
        )

    def inference(self, estimates_of: Callable[[T], Estimates]) -> Inference:
        own = estimates_of(self.own)
        if (imposed := self.null_imposed) is not None:
            hull = Hull(own.wald(), [imposed], imposed.relevance, first_stage_df=np.inf)
            return Inference(own, hull)
        if self.left_out is None:
            return Inference(own, Hull(own.wald()))
        equations, rank = self.left_out.equations, self.left_out.rank
        left_out, unseen = self.left_out.of(self.functionals), list(map(estimates_of, self.unseen))
        debiased = own if self.debiased is None else estimates_of(self.debiased)
        cause = UNSEEN if self.treatment.fills_in else ESTIMATED
        if overidentified := equations.operator.z_basis.size > rank:
            cause = MANY if self.debiased is None else DISAGREE
        corrected = _corrected(unseen[0] if self.treatment.fills_in else debiased, left_out).wald(
            cause
        )
        others, relevance = [corrected, *(each.wald(UNSEEN) for each in unseen)], left_out.relevance
        if self.hidden is not None:
            margin = np.linalg.norm(self.hidden, axis=0)
            others += [WithMargin(e.values, e.errors, e.df, UNSEEN, margin=margin) for e in unseen]
        if self.bias is not None and self.treatment.adds_bias:
            wald = debiased.wald(UNSEEN)
            others += [replace(wald, centre=wald.centre + k * self.bias) for k in BIAS_MULTIPLES]
        inflation = own.variance.inflation * self.shock_inflation
        df = np.maximum((own.df + 1) / own.variance.unevenness - 1, 1)
        robust = Interval(own.values, own.errors * inflation**0.5, df, CLUSTERS)
        line = equations.linear.x_basis.size
        if self.smoothing:
            others = [
                *self.smoothing.intervals(robust, self.functionals),
                _as_ratio(corrected, left_out),
            ]
        elif equations.operator.x_basis.size <= line:
            others.append(_as_ratio(corrected, left_out))
        elif rank > line:
            # Weak curvature is no missing first stage, and the leave-out's error grows with it.
            relevance = np.where(relevance > 0, np.inf, 0)
        others += pooled(own.wald(), equations, left_out.norms, self.events)
        others += [robust] if np.any(inflation > 1) else []
        return Inference(
            own,
            Hull(
                own.wald(), others, relevance, left_out.weakest, left_out.df, left_out.self_fitted
            ),
            _corrected(debiased, left_out) if overidentified and not self.smoothing else None,
            self.treatment.bend_is_assumed,
            self.bias,
        )


def ingredients(
    run: Estimation,
    request: Request,
    allowance: Allowance | None,
    own: Pending[T],
    measure: Callable[[Fit, Covariance], Pending[T]],
    for_any: bool,
) -> Pending[Ingredients[T]]:
    """`measure` gives the other estimators' counterpart of `own`. `for_any` is as `mixed` needs."""
    equations, covariance, targets = run.equations, run.covariance, request.fit.targets
    if not run.has_default_interval:
        return own.then(partial(Ingredients, targets.means, None, Treatment()))
    if isinstance(dependence := covariance.dependence, ShiftShare):
        imposed = _null_imposed(dependence, request.fit)
        return own.then(
            partial(Ingredients, targets.means, None, Treatment(), null_imposed=imposed)
        )
    debiased: Pending[T | None] = Pending.ready(None)
    if not run.is_papers:
        debiased = measure(run.debiased.fit(equations, targets), covariance)  # type: ignore[assignment]
    unseen: Pending[list[T]] = Pending.ready([])
    bias, treatment, hidden = None, Treatment(), None
    if allowance:
        problem = allowance.problem
        wider = covariance.on(problem.rows())
        same = targets if problem is run.problem else request.on(problem)
        unseen = Pending.all([measure(fit, wider) for fit in allowance.fits(same)])
        bias, treatment = allowance.approximation_bias(same), allowance.treatment
        hidden = allowance.hidden_bends(same)
        if problem is not run.problem:
            # With further columns the rows are another source, which takes a pass of its own.
            unseen = Pending.ready(wider.run(unseen))
    if treatment.fills_in:
        equations = equations.less(two_stage(equations.first_stage, equations.outcome))
    rank, smoothing = run.tuning.rank, Pending[SmoothAllowance | None].ready(None)
    if run.smoothed:
        # The first stage is judged for the lines, with the fitted bends taken as known.
        equations = equations.through(equations.first_stage).less(run.fit.function)
        rank, smoothing = equations.operator.rank, smooth_allowance(run, run.smoothed)
    functionals = None if for_any else targets.means
    left_out = leave_out(equations, rank, functionals, covariance, run.problem.judges)
    pending = Pending.all([own, debiased, left_out, unseen, smoothing])
    shocks, events = covariance.shock_inflation(request.fit.whole_dual), run.problem.event_share
    made = partial(
        Ingredients,
        targets.means,
        bias,
        treatment,
        shock_inflation=shocks,
        events=events,
        hidden=hidden,
    )
    return pending.then(lambda parts: made(*parts))


def _null_imposed(dependence: ShiftShare, fit: Fit) -> Ratio:
    """Adão, Kolesár and Morales' set, whose test takes its variance under the null."""
    equations, multiples = fit.equations, dependence.multiples(fit.dual)
    x = equations.operator.x_basis.functions[:, 0]
    residual, regressor = dependence.by_cluster(np.column_stack([equations.y - fit.function, x]))
    noise, spread = np.linalg.norm([residual, regressor], axis=1)
    first_stage = equations.moments.inner(dependence.instrument, x)
    correlation = np.sign(multiples * first_stage) * ratio(residual @ regressor, noise * spread)
    relevance = np.full(len(multiples), abs(first_stage) / spread)
    errors = np.abs(multiples) * noise
    return Ratio(
        fit.estimates, errors, np.inf, SHOCKS, relevance=relevance, correlation=correlation, sides=2
    )


def _corrected(fitted: Estimates, left_out: LeaveOut) -> Estimates:
    variance = np.maximum(fitted.variance.diagonal + left_out.added_variance, 0)
    return replace(fitted, values=fitted.values + left_out.shift, variance=Variance(variance))


def _as_ratio(wald: Interval, left_out: LeaveOut) -> Ratio:
    """A control's coefficient feels the first stage's noise only through its share."""
    relevance = left_out.relevance / np.maximum(left_out.share, CANCELLED)
    correlation = left_out.correlation * np.sqrt(left_out.share)
    df = np.maximum(wald.df, left_out.df)
    return Ratio(wald.centre, wald.errors, df, WEAK, relevance=relevance, correlation=correlation)
