"""The leave-out estimate: equations (L1) to (L6) of the manual's page on intervals.

Each target is the coefficient of one regressor x, a mix of the kept directions. The bias from many
instruments is in the i = j terms of x'Px and x'Pe, which JIVE deletes; under clusters, in each
cluster's own block. What remains of x'Px, D, shows whether there is a first stage at all.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ..blocks import Array, Block, Grouping, Mask, Score, Source, Stored, by_rows, dots, ratio
from ..covariance.by_cluster import CLUSTER_SIGNS, by_cluster
from ..covariance.dependence import in_memory
from ..covariance.hat import Hat, Leverage, LeverageParts, UnitLeverage
from ..covariance.kernel import Correction, Kernel
from ..covariance.leverage import degrees_of_freedom
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending, Statistic, Summand, Totals, Units, by_field
from ..data.memory import KnownClusters
from ..estimators.filters import Truncation
from ..judges import Judges
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..tolerances import CANCELLED

# Beyond this mean leverage in the first stage, the units predict only themselves.
_SELF_FITTED = 0.9


@dataclass(frozen=True)
class LeaveOut:
    """For each target.

    Attributes
    ----------
    shift : ndarray
        δ of (L2): the leave-out estimate, less the fit's.
    added_variance : ndarray
        Its variance (L5), less the fit's.
    relevance : ndarray
        τ of (L6): zero where the data cannot show a first stage, and infinite for a target that
        needs none.
    correlation : ndarray
        ρ of (L6).
    share : ndarray
        How much of the target's variance comes through the instruments, and not the controls.
    weakest : ndarray or float
        τ of the weakest mix of several linear regressors; infinite where there is no such test.
    df : ndarray or float
        The degrees of freedom of τ, from the units' shares of f.
    self_fitted : ndarray or bool
        Whether each unit predicts only itself, so that no other can show its first stage.
    norms : ndarray
        The root mean square of the target's dual.
    """

    shift: Array
    added_variance: Array
    relevance: Array
    correlation: Array
    share: Array
    norms: Array
    weakest: Array | float = np.inf
    df: Array | float = 0.0
    self_fitted: Mask | bool = False


class _LeaveOutTotals(NamedTuple):
    """Totals over the units. n of (L4) is its numerator less δ times its slope, and d is (L3).

    `own_xx` and `own_xe` add up (L1). `leverage` is the mean leverage in the first stage, and
    `var_2sls` is (L5) with no own terms. `concentration` is Σγ² along f.
    """

    own_xx: Array
    own_xe: Array
    leverage: Array
    concentration: Array
    var_2sls: Array
    var_d: Array
    var_numerator: Array
    cov_numerator_slope: Array
    var_slope: Array
    cov_numerator_d: Array
    cov_slope_d: Array


class _Regressors(NamedTuple):
    """The x of each target that is `moved` by the instruments is its `mix` of the kept directions.

    Its fitted value has norm 1, and the target is `scale` times its coefficient. With one
    direction, all share one x. With several linear regressors, a last column of `mix` and `scale`
    is the weakest direction, which shows whether the first stage has full rank.
    """

    moved: Mask
    mix: Array
    scale: Array
    share: Array
    norms: Array

    @classmethod
    def of(cls, equations: Equations, rank: int, functionals: Array) -> _Regressors:
        operator, side = equations.operator, RightHandSide(functionals)
        duals = operator.x_basis.coordinates(side)[:rank] / operator.correlations[:rank, None]
        sizes = np.linalg.norm(duals, axis=0)
        controlled = np.linalg.norm(operator.controls.coordinates(side), axis=0)
        controlled = np.hypot(controlled, equations.levels(functionals))
        moved, share = sizes > CANCELLED * controlled, ratio(sizes**2, sizes**2 + controlled**2)
        norms = np.hypot(sizes, controlled)
        if rank == 1:
            return cls(moved, np.ones((1, 1)), duals[0, moved], share, norms)
        mix, scale = duals[:, moved] / sizes[moved], sizes[moved]
        if equations.linear_regressors:
            mix, scale = np.hstack([mix, np.eye(rank)[:, -1:]]), np.append(scale, 1)
        return cls(moved, mix, scale, share, norms)


@dataclass(frozen=True)
class LeaveOutSums:
    """What the pass gives: `totals` for some targets, or if `by_pairs` for any.

    `refined_df` are degrees of freedom of τ that the dependence allows beyond the units' count.
    """

    equations: Equations
    rank: int
    totals: Totals[_LeaveOutTotals] | None = None
    by_pairs: bool = False
    refined_df: Array | float = 0.0

    def of(self, functionals: Array) -> LeaveOut:
        moved, mix, scale, share, norms = _Regressors.of(self.equations, self.rank, functionals)
        shift, added, correlation, df = np.zeros((4, len(moved)))
        relevance = np.full(len(moved), np.inf)
        if (totals := self.totals) is None or not moved.any():
            return LeaveOut(shift, added, relevance, correlation, share, norms)
        if self.by_pairs:
            totals = totals.map(lambda sums: _for_targets(sums, mix))
        sums, squares = totals.combined(), totals.at_least_one_way()
        largest = totals.largest()
        usable = (sums.own_xx < 1) & (largest.leverage < _SELF_FITTED)
        denominator = np.where(usable, 1 - sums.own_xx, 1)
        delta = np.where(usable, -sums.own_xe / denominator, 0)
        variance = totals.map(
            lambda way: (
                way.var_numerator - delta * (2 * way.cov_numerator_slope - delta * way.var_slope)
            )
        ).at_least_one_way()
        errors = np.sqrt(np.maximum(variance * squares.var_d, 0))
        rho = ratio(sums.cov_numerator_d - delta * sums.cov_slope_d, errors)
        # Overidentifying instruments enter D as a square, which up to doubles its variance.
        doubling: Array | float = 2 - np.minimum(denominator, 1)
        if not self.equations.linear_regressors:
            doubling = 2 - 1 / (self.equations.instrument_count - self.rank + 1)
        noise = np.sqrt(doubling * np.maximum(squares.var_d, np.finfo(float).tiny))
        tau, own = usable * denominator / noise, slice(moved.sum())
        shift[moved], relevance[moved] = (scale * delta)[own], tau[own]
        added[moved] = (scale**2 * usable * (variance / denominator**2 - squares.var_2sls))[own]
        correlation[moved] = (np.sign(scale) * np.clip(rho, -1, 1))[own]
        weakest = np.where(moved, tau[-1] if len(scale) > moved.sum() else np.inf, np.inf)
        if self.equations.linear_regressors:
            counted = np.maximum(_df(largest, self.equations), self.refined_df)
            df[moved] = np.minimum(counted, totals.count.df(self.equations.df_resid))[own]
        self_fitted = moved.copy()
        self_fitted[moved] = (largest.leverage >= _SELF_FITTED)[own]
        return LeaveOut(
            shift, added, relevance, correlation, share, norms, weakest, df, self_fitted
        )


def leave_out(
    equations: Equations,
    rank: int,
    functionals: Array | None,
    covariance: Covariance,
    judges: Judges | None = None,
) -> Pending[LeaveOutSums]:
    """The leave-out version of the cutoff at `rank`, with its directions taken as given.

    Without `functionals` it serves any. A cluster then has its greatest leverage along a direction.
    """
    operator = equations.operator
    mix: Array | None = np.ones((1, 1)) if rank == 1 else None
    if functionals is not None:
        regressors = _Regressors.of(equations, rank, functionals)
        if not regressors.moved.any():
            return Pending.ready(LeaveOutSums(equations, rank))
        mix = regressors.mix
    h = operator.solve(equations.outcome, Truncation(rank).shares(operator.correlations))
    hat = covariance.hat(equations, operator.z_basis.functions)
    terms = _OwnTerms(equations, rank, equations.y - h, mix, hat, judges)
    pending = Pending.of(terms)
    if isinstance(covariance.dependence, Kernel):
        pending = terms.by_kernel(covariance.dependence)
    elif judges and (ways := covariance.dependence.groupings("judges")):
        each = [terms.over_clusters(covariance.rows, judges, way) for way in ways]
        pending = Pending.ready(Totals(each, CLUSTER_SIGNS[: len(each)]))

    def finish(totals: Totals[_LeaveOutTotals]) -> LeaveOutSums:
        if mix is None:
            return LeaveOutSums(equations, rank, totals, by_pairs=True)
        fitted = operator.z_basis.functions[:, :rank] @ mix
        df = covariance.dependence.refined_df(_df(totals.largest(), equations), fitted)
        return LeaveOutSums(equations, rank, totals, refined_df=df)

    return pending.then(finish)


def _df(largest: _LeaveOutTotals, equations: Equations) -> Array:
    return degrees_of_freedom(largest.concentration, equations.moments.nobs)


def _pair_products(first: Array, second: Array) -> Array:
    """Symmetrised, for each pair of rows. A product of two mixes is a mix of these."""
    i, j = np.triu_indices(len(first))
    return (first[i] * second[j] + first[j] * second[i]) / 2


def _weights(mix: Array, count: int) -> Array:
    """Each target's weights on `count` terms: one for each direction, or for each pair."""
    if count == len(mix):
        return mix
    i, j = np.triu_indices(len(mix))
    return mix[i] * mix[j] * np.where(i == j, 1, 2)[:, None]


def _for_targets(sums: _LeaveOutTotals, mix: Array) -> _LeaveOutTotals:
    """From totals by direction and by pair."""

    def mixed(total: Array) -> Array:
        values = total @ _weights(mix, total.shape[-1])
        return values if total.ndim == 1 else np.sum(_weights(mix, len(total)) * values, axis=0)

    return by_field(mixed, sums)


class _Terms(NamedTuple):
    """Each unit's sums of products. f is the fitted x, v its residual, and p the fitted e.

    The first four are those of (L1), such as x_c' P_cc e_c, before they are multiplied.
    """

    xx: Array
    xe: Array
    vx: Array
    ve: Array
    ff: Array
    fv: Array
    fe: Array
    pv: Array


@dataclass(frozen=True)
class _OwnTerms(Statistic[_LeaveOutTotals]):
    """`mix` gives each target's f from the kept instruments; None stands for every mix.

    With `judges`, a cluster's sums on the instruments that `hat` lacks are in `on_judges`.
    """

    equations: Equations
    rank: int
    residual: Array
    mix: Array | None
    hat: Hat
    judges: Judges | None
    on_judges: Array | None = None

    def over_clusters(self, rows: Source, judges: Judges, way: Grouping) -> _LeaveOutTotals:
        """The total for judges, whose stand-ins hold for one way of clustering."""
        vectors = np.column_stack([judges.scaled(rows, self._by_direction[:, :-1]), judges.root])
        sums = judges.coordinates(way.codes, vectors, judges.scaled(rows, self.hat.directions))
        terms = replace(self, on_judges=sums.transpose(1, 2, 0))
        return by_cluster(rows, [terms], KnownClusters([way]))[0].combined()

    def by_kernel(self, kernel: Kernel) -> Pending[Totals[_LeaveOutTotals]]:
        """A row's own terms are those with all its neighbours.

        The totals are those of the kernel, and of independent rows as a second way that the
        intersection cancels. So the variances are at least those of independent rows.
        """
        own = None
        if self.equations.instrument_count > self.rank:
            own = Stored(kernel.own_projections(self.hat, self._functions[:, :-2]))

        def on_rows(block: Block) -> Array:
            terms, kept, first_stage = self._row_terms(block, own)
            return np.vstack([*terms, kept.values, first_stage.values])

        sizes = list(
            map(len, self._row_terms(next(in_memory(kernel.rows, "").blocks(np.arange(1))))[0])
        )
        *arrays, (kept, first_stage) = np.split(by_rows(kernel.rows, on_rows), np.cumsum(sizes))
        terms, scores = _Terms(*arrays), _Scores.of(_Terms(*arrays))
        ends = np.cumsum(list(map(len, scores)))[:-1]
        alone = _total(terms, Leverage(kept), Leverage(first_stage), first_stage, self._by_pairs)

        def with_kernel(_: Array, smoothed: Array) -> _LeaveOutTotals:
            return _with_products(alone, scores, _Scores(*np.split(smoothed, ends)), self._by_pairs)

        def finish(parts: tuple[_LeaveOutTotals, Correction]) -> Totals[_LeaveOutTotals]:
            (total, correction), names = (
                parts,
                [n for n in alone._fields if n.startswith(("var", "cov"))],
            )
            scaled = {name: getattr(total, name) * correction.factor.max() for name in names}
            rows = self.finish_rows(alone)
            spread = 1 / (correction.df.min() + 1) / np.max(alone.concentration)
            total = total._replace(concentration=alone.concentration * max(spread, 1), **scaled)
            return Totals([self.finish_rows(total), rows, rows], CLUSTER_SIGNS)

        correction = kernel.correction(self._by_direction[:, : self.rank], self.hat)
        return Pending.both(
            kernel.product(lambda: np.vstack(scores), with_kernel), correction
        ).then(finish)

    @cached_property
    def _by_direction(self) -> Array:
        """f and then v for each kept direction, and last e and p."""
        operator, rank = self.equations.operator, self.rank
        fitted = operator.z_basis.functions[:, :rank]
        errors = operator.x_basis.functions[:, :rank] / operator.correlations[:rank] - fitted
        explained = operator.z_basis.project(RightHandSide(function=self.residual))
        return np.column_stack([fitted, errors, self.residual, explained])

    @property
    def _by_pairs(self) -> bool:
        """Many targets are mixed last, from the products of pairs of directions."""
        return self.mix is None or self.rank * (self.rank + 1) < self.mix.shape[1]

    def _mixed(self, values: Array) -> Array:
        if self.mix is None or self._by_pairs or (self.mix.size == 1 and self.mix.item() == 1):
            return values
        return self.mix.T @ values

    def _product(self, first: Array, second: Array) -> Array:
        return _pair_products(first, second) if self._by_pairs else first * second

    @cached_property
    def _functions(self) -> Array:
        fitted, errors, rest = np.split(self._by_direction.T, [self.rank, -2])
        return np.vstack([self._mixed(fitted), self._mixed(errors), rest]).T

    def _variables(self, block: Block) -> tuple[Array, Array, Array, Array]:
        values = block.shared(self._functions)
        count = len(values) // 2 - 1
        return values[:count], values[count:-2], values[-2], values[-1]

    def _plain(self, block: Block) -> tuple[Array, Array, Array, Array]:
        (f, v, e, p), masses = self._variables(block), self.hat.masses(block)
        weighted = f * masses
        return (
            self._product(weighted, f),
            self._product(weighted, v),
            weighted * e,
            v * (masses * p),
        )

    @cached_property
    def _kept(self) -> Hat:
        return replace(self.hat, directions=self._by_direction[:, : self.rank])

    def _multiplier(self, controls: Leverage) -> Array:
        """That of (L1). The controls have taken their share of each own term already."""
        instruments = self.equations.instrument_count
        among = instruments if self.equations.linear_regressors else instruments - 1
        return (instruments - self.rank) / max(among, 1) * controls.capped

    def of_rows(self, block: Block) -> _LeaveOutTotals:
        terms, kept, first_stage = self._row_terms(block)
        return _total(terms, kept, first_stage, first_stage.values, self._by_pairs)

    def _row_terms(
        self, block: Block, projected: Score | None = None
    ) -> tuple[_Terms, Leverage, Leverage]:
        """With the leverages on the kept instruments and on all.

        `projected` gives each row's own part of Pf and Pv, if that is more than its diagonal term.
        """
        (f, v, e, _), hat = self._variables(block), self.hat
        controls = hat.on_controls(block)
        if self.judges:
            leverage = self.judges.leverage[block.rows]
            first_stage = Leverage(controls.values + leverage)
        else:
            leverage, first_stage = hat.on_directions(block), hat.on_all(block)
        x, counted = f + v, hat.masses(block) * self._multiplier(controls)
        if projected is None:
            counted *= leverage
            own_x, own_v = x * counted, v * counted
        else:
            own_f, own_v = np.split(projected(block) * counted, 2)
            own_x = own_f + own_v
        own = self._product(own_x, x), own_x * e, self._product(own_v, x), own_v * e
        return _Terms(*own, *self._plain(block)), self._kept.on_all(block), first_stage

    def finish_rows(self, total: _LeaveOutTotals) -> _LeaveOutTotals:
        return _for_targets(total, self.mix) if self.mix is not None and self._by_pairs else total

    def _stacked_plain(self, block: Block) -> Array:
        return np.vstack(self._plain(block))

    @cached_property
    def _on_instruments(self) -> list[Summand]:
        return [self.hat.times_directions(each) for each in self._by_direction.T[:-1]]

    @cached_property
    def _leverages(self) -> list[UnitLeverage]:
        """Along each f, on the kept instruments and on all; and of the constant on all."""
        fitted = self._by_direction[:, : self.rank]
        fitted = fitted if self.mix is None else fitted @ self.mix
        constant = self.equations.moments.column(0)[:, None]
        pairs = (self._kept, fitted), (self.hat, fitted), (self.hat, constant)
        return [UnitLeverage(*pair) for pair in pairs]

    @property
    def summands(self) -> Sequence[Hashable]:
        leverages = (summand for each in self._leverages for summand in each.summands)
        return [self._stacked_plain, *self._on_instruments, *leverages]

    def of_units(self, units: Units) -> _LeaveOutTotals:
        rank, sums = self.rank, np.array([units[each] for each in self._on_instruments])
        kept, whole, constant = (each.of(units) for each in self._leverages)
        if self.on_judges is not None:
            more = self.on_judges[..., units.ids]
            sums = np.hstack([sums, more[:-1]])
            of_f = more[:rank] if self.mix is None else np.tensordot(self.mix.T, more[:rank], 1)
            whole = _with_more(whole, of_f)
            constant = _with_more(constant, more[-1:])
        f, v, e = sums[:rank], sums[rank:-1], sums[-1]
        xe, ve = (self._mixed(np.einsum("jku,ku->ju", each, e)) for each in (f + v, v))
        xx, vx = (self._own_products(each, f + v) for each in (f + v, v))
        plain = np.split(units[self._stacked_plain], np.cumsum([len(xx), len(xx), len(xe)]))
        terms, leverages = (
            _Terms(xx, xe, vx, ve, *plain),
            [whole.exogenous, kept.total, whole.total],
        )
        if (mix := self.mix) is None:
            leverages = [each.max(axis=0) for each in leverages]
        elif self._by_pairs:
            terms = by_field(lambda term: _weights(mix, len(term)).T @ term, terms)
        controls, of_kept, first_stage = map(Leverage, leverages)
        multiplier = self._multiplier(controls)
        terms = _Terms._make([*(term * multiplier for term in terms[:4]), *terms[4:]])
        largest = np.maximum(first_stage.values, constant.as_instrument)
        return _total(terms, of_kept, first_stage, largest, mix is None)

    def _own_products(self, first: Array, second: Array) -> Array:
        """Summed over the instruments, which are on the middle axis."""
        pairs = zip(first.swapaxes(0, 1), second.swapaxes(0, 1), strict=True)
        return reduce(np.add, (self._product(self._mixed(a), self._mixed(b)) for a, b in pairs))


def _with_more(parts: LeverageParts, sums: Array) -> LeverageParts:
    """With further instruments, from the `sums` of each function times each of them."""
    more = ratio(np.einsum("fku,fku->fu", sums, sums), parts.shares)
    return parts._replace(directions=parts.directions + more)


class _Scores(NamedTuple):
    """Each unit's influence on 2SLS, its d of (L3), and the two parts of its n of (L4)."""

    influence: Array
    d: Array
    numerator: Array
    slope: Array

    @classmethod
    def of(cls, terms: _Terms) -> _Scores:
        influence, d = terms.fe + terms.pv, terms.fv - terms.vx
        return cls(
            influence, d, influence - terms.xe - terms.ve, terms.ff + terms.fv - terms.xx + d
        )


def _cross(first: Array, second: Array, by_pairs: bool) -> Array:
    return first @ second.T if by_pairs else dots(first, second)


def _with_products(
    totals: _LeaveOutTotals, scores: _Scores, scaled: _Scores, by_pairs: bool
) -> _LeaveOutTotals:
    """With the variances from the products of the scores, and of the same `scaled`."""
    return totals._replace(
        var_2sls=_cross(scaled.influence, scores.influence, by_pairs),
        var_d=_cross(scaled.d, scores.d, by_pairs),
        var_numerator=_cross(scaled.numerator, scores.numerator, by_pairs),
        cov_numerator_slope=_cross(scaled.numerator, scores.slope, by_pairs),
        var_slope=_cross(scaled.slope, scores.slope, by_pairs),
        cov_numerator_d=_cross(scaled.numerator, scores.d, by_pairs),
        cov_slope_d=_cross(scaled.slope, scores.d, by_pairs),
    )


def _total(
    terms: _Terms, kept: Leverage, first_stage: Leverage, largest: Array, by_pairs: bool
) -> _LeaveOutTotals:
    scores, factor = _Scores.of(terms), kept.hc3_factor
    scaled = _Scores(
        factor * scores.influence,
        first_stage.capped * scores.d,
        factor * scores.numerator,
        factor * scores.slope,
    )
    sums = (
        terms.xx.sum(axis=1),
        terms.xe.sum(axis=1),
        dots(largest, terms.ff),
        _cross(terms.ff, terms.ff, by_pairs),
    )
    return _with_products(_LeaveOutTotals(*sums, *[np.zeros(0)] * 7), scores, scaled, by_pairs)
