"""What is left of an estimate once no unit helps to fit its own first stage.

Each target is the coefficient of one regressor x, a mix of the kept directions. With S a unit's
sums of the instruments times x, and the like for the residual e, 2SLS divides by |ΣS|². The terms
of that square in which a unit meets itself are the bias from many instruments, and are deleted.
What remains of it, D, shows whether there is a first stage at all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..blocks import Array, Block, Grouping, Score, Source, dots, ratio
from ..covariance.hat import Hat, Leverage, mixed_products
from ..covariance.kinds import Covariance
from ..covariance.statistics import Pending, Statistic, Totals
from ..covariance.units import by_cluster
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
        The leave-out estimate, less the fit's.
    added_variance : ndarray
        Its variance, less the fit's.
    relevance : ndarray
        The t-ratio of D: zero where the data cannot show a first stage, and infinite for a target
        that needs none.
    correlation : ndarray
        That of the errors of the leave-out coefficient and of D.
    share : ndarray
        How much of the target's variance comes through the instruments, and not the controls.
    """

    shift: Array
    added_variance: Array
    relevance: Array
    correlation: Array
    share: Array


def leave_out(
    equations: Equations,
    rank: int,
    functionals: Array,
    covariance: Covariance,
    judges: Judges | None = None,
) -> Pending[LeaveOut]:
    """The leave-out version of the cutoff at `rank`, with its directions taken as given."""
    operator, count = equations.operator, functionals.shape[1]
    side, sigma = RightHandSide(functionals), operator.correlations[:rank, None]
    duals = operator.x_basis.coordinates(side)[:rank] / sigma
    sizes = np.linalg.norm(duals, axis=0)
    controlled = np.linalg.norm(operator.controls.coordinates(side), axis=0)
    moved, share = sizes > CANCELLED * controlled, ratio(sizes**2, sizes**2 + controlled**2)
    found = LeaveOut(
        np.zeros(count), np.zeros(count), np.full(count, np.inf), np.zeros(count), share
    )
    if not moved.any():
        return Pending.ready(found)
    # Each x is scaled so that its fitted value has norm 1. With one direction all share one x.
    mix = np.ones((1, 1)) if rank == 1 else duals[:, moved] / sizes[moved]
    scale = duals[0, moved] if rank == 1 else sizes[moved]
    h = operator.solve(equations.outcome, Truncation(rank).shares(operator.correlations))
    hat = covariance.hat(equations, operator.z_basis.functions)
    spare = equations.instrument_count - rank

    def finish(totals: Totals) -> LeaveOut:
        signed, squares = totals.combined(), totals.at_least_one_way()
        denominator = 1 - signed[0]
        usable = (denominator > 0) & (totals.ways[:2, 2].max(axis=0) < _SELF_FITTED)
        denominator = np.where(usable, denominator, 1)
        shift = np.where(usable, -signed[1] / denominator, 0)
        ways = totals.ways[:, 5] - shift * (2 * totals.ways[:, 6] - shift * totals.ways[:, 7])
        own = Totals(ways).at_least_one_way()
        added = own / denominator**2 - squares[4]
        spreads = np.sqrt(np.maximum(own * squares[3], 0))
        correlation = np.clip(ratio(signed[8] - shift * signed[9], spreads), -1, 1)
        found.correlation[moved] = np.sign(scale) * correlation
        # Spare instruments enter D as a square, which doubles its variance.
        noise = np.sqrt((2 - 1 / (spare + 1)) * np.maximum(squares[3], np.finfo(float).tiny))
        found.shift[moved], found.added_variance[moved] = scale * shift, scale**2 * usable * added
        found.relevance[moved] = usable * denominator / noise
        return found

    terms = _OwnTerms(equations, equations.y - h, mix, hat, judges)
    if judges and (ways := covariance.groupings("judges")):
        each = [terms.over_clusters(covariance.rows, judges, way) for way in ways]
        return Pending.ready(finish(Totals(np.array(each))))
    return Pending.of(terms).then(finish)


class _Units(NamedTuple):
    """Arrays of targets by units. f is the fitted x, v its residual, and p the fitted e.

    `xx`, `xe`, `vx` and `ve` are the own terms, such as Sₓ'Sₑ, as far as they count. `ff`, `fv`,
    `fe` and `pv` are plain sums of products. The leverages are of the unit's part of f, on the
    controls with the `kept` instruments and with all the `instruments`. `largest` is the greater
    of the last and that of a constant on the unit.
    """

    xx: Array
    xe: Array
    vx: Array
    ve: Array
    ff: Array
    fv: Array
    fe: Array
    pv: Array
    kept: Leverage
    instruments: Leverage
    largest: Array


@dataclass(frozen=True)
class _OwnTerms(Statistic):
    """`mix` gives each target's f from the kept instruments.

    With `judges`, a cluster's sums on the instruments that `hat` lacks come from `unlisted`.
    """

    equations: Equations
    residual: Array
    mix: Array
    hat: Hat
    judges: Judges | None
    unlisted: Score | None = None

    def over_clusters(self, rows: Source, judges: Judges, way: Grouping) -> Array:
        """The total for judges, whose stand-ins hold for one way of clustering."""
        vectors = judges.scaled(rows, self._directions[:, :-1])
        vectors = np.insert(vectors, len(self.mix), judges.root, axis=1)
        sums = judges.coordinates(way.codes, vectors, judges.scaled(rows, self.hat.directions))
        shares = sums.T / np.bincount(way.codes)
        hat = replace(self.hat, cells=self.hat.cells and replace(self.hat.cells, ways=[way.codes]))
        terms = replace(self, hat=hat, unlisted=lambda block: shares[..., way.codes[block.rows]])
        return by_cluster(rows, [terms], KnownClusters([way]))[0].combined()

    @cached_property
    def _directions(self) -> Array:
        """f and then v for each kept direction, and last e and p."""
        operator, rank = self.equations.operator, len(self.mix)
        fitted = operator.z_basis.functions[:, :rank]
        errors = operator.x_basis.functions[:, :rank] / operator.correlations[:rank] - fitted
        explained = operator.z_basis.project(RightHandSide(function=self.residual))
        return np.column_stack([fitted, errors, self.residual, explained])

    @cached_property
    def _by_target(self) -> Array:
        """f and then v for each target, and last e and p."""
        fitted, errors, rest = np.split(self._directions, [len(self.mix), -2], axis=1)
        return np.hstack([fitted @ self.mix, errors @ self.mix, rest])

    @cached_property
    def _kept(self) -> Hat:
        return replace(self.hat, directions=self._directions[:, : len(self.mix)])

    def _variables(self, block: Block) -> tuple[Array, Array, Array, Array]:
        values, count = block.shared(self._by_target), self.mix.shape[1]
        return values[:count], values[count:-2], values[-2], values[-1]

    def _counted(self, controls: Leverage) -> Array:
        """How much of an own term counts.

        An exactly identified fit has next to no bias, so only the spare instruments count. The
        controls have taken their share of each own term already.
        """
        instruments = self.equations.instrument_count
        return (instruments - len(self.mix)) / max(instruments - 1, 1) * controls.capped

    def of_rows(self, block: Block) -> Array:
        (f, v, e, p), hat = self._variables(block), self.hat
        masses, controls = hat.masses(block), hat.on_controls(block)
        if self.judges:
            leverage = self.judges.leverage[block.rows]
            first_stage = Leverage(controls.values + leverage)
        else:
            leverage, first_stage = hat.on_directions(block), hat.on_all(block)
        x, weighted, counted = f + v, f * masses, masses * leverage * self._counted(controls)
        own_x, own_v = x * counted, v * counted
        own = own_x * x, own_x * e, own_v * x, own_v * e
        plain = weighted * f, weighted * v, weighted * e, v * (masses * p)
        kept = self._kept.on_all(block)
        return _total(_Units(*own, *plain, kept, first_stage, first_stage.values))

    def _plain(self, block: Block) -> Array:
        f, v, e, p = self._variables(block)
        return np.array([f * f, f * v, f * e, p * v]) * self.hat.masses(block)

    @property
    def summands(self) -> Sequence[Sequence[Score]]:
        hat, rank = self.hat, len(self.mix)
        return [
            [self._plain],
            [hat.sizes],
            hat.on_cells(self._by_target[:, : self.mix.shape[1]]),
            hat.on_cells(None),
            hat.along([*self._directions.T[:rank], None]),
            hat.along(self._directions.T[rank:-1], controls=False),
            [self.unlisted] if self.unlisted else [],
        ]

    def of_units(self, sums: Sequence[Array], way: int) -> Array:
        (ff, fv, fe, pv), (rows, mass), cells, constant_cells, of_f, of_v, unlisted = sums
        mix, rank, split = self.mix, len(self.mix), self.hat.controls.size
        of_f, of_v = of_f.reshape(rank + 1, -1, len(rows)), of_v.reshape(rank + 1, -1, len(rows))
        if self.unlisted:
            more_f, more_v = np.split(unlisted.swapaxes(0, 1), 2)
            of_f, of_v = np.hstack([of_f, more_f]), np.hstack([of_v, more_v])
        controls, instruments, v, e = (
            of_f[:rank, :split],
            of_f[:rank, split:],
            of_v[:rank],
            of_v[rank],
        )
        x, cells = instruments + v, self.hat.cell_leverage(cells, way)
        xe, ve = (mix.T @ np.einsum("jku,ku->ju", one, e) for one in (x, v))
        own = mixed_products(mix, x, x), xe, mixed_products(mix, v, x), ve
        on = [
            ratio(mixed_products(mix, b, b), ff)
            for b in (controls, instruments[:, :rank], instruments)
        ]
        of_controls, of_instruments = (
            ratio(np.einsum("ku,ku->u", part, part), mass) for part in np.split(of_f[rank], [split])
        )
        # A unit's dummy among the controls is no instrument.
        constant = of_controls + of_instruments + self.hat.cell_leverage(constant_cells, way)
        constant = np.where(of_instruments > CANCELLED, constant, 0)
        controlled = on[0] + cells
        counted, first_stage = self._counted(Leverage(controlled)), Leverage(controlled + on[2])
        xx, xe, vx, ve = (term * counted for term in own)
        kept, largest = Leverage(controlled + on[1]), np.maximum(first_stage.values, constant)
        return _total(_Units(xx, xe, vx, ve, ff, fv, fe, pv, kept, first_stage, largest))


def _total(units: _Units) -> Array:
    """The own terms of D and its numerator, the mean leverage, and the variances of D and 2SLS.

    Then come the coefficients of the leave-out's variance, which is quadratic in the shift, and
    those of its covariance with D, which is linear.
    """
    influence, noise = units.fe + units.pv, units.fv - units.vx
    level, slope = influence - units.xe - units.ve, units.ff + units.fv - units.xx + noise
    weights = units.kept.inflation
    of_level, of_slope = weights * level, weights * slope
    pairs = [
        (units.largest, units.ff),
        (units.instruments.capped * noise, noise),
        (weights * influence, influence),
        (of_level, level),
        (of_level, slope),
        (of_slope, slope),
        (of_level, noise),
        (of_slope, noise),
    ]
    return np.array([units.xx.sum(axis=1), units.xe.sum(axis=1), *(dots(*pair) for pair in pairs)])
