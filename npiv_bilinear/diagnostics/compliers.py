"""Who the compliers are, for a binary treatment d and a binary instrument z.

With p the regression of z on the controls, 2SLS weights each row by p(1 − p), and so does
everything here. Of that weight, p(1 − z)d belongs in expectation to the always-takers, and
(1 − p)z(1 − d) to the never-takers. The rest is the compliers': Abadie's κ times p(1 − p).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..blocks import Array, Stored, by_rows, ratio
from ..covariance.hat import SATURATED
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending
from ..covariance.variance import Variance
from ..errors import DataError, OptionError, listing
from ..formula import written
from ..inference.intervals import critical
from ..linalg.spaces import RightHandSide
from ..problem import Problem
from ..tolerances import SAME_VALUE

GROUPS = ["compliers", "always_takers", "never_takers", "all"]


@dataclass(frozen=True)
class Population:
    """The four groups of one fit. Arrays have a row for each group.

    Attributes
    ----------
    instrument : ndarray
        z − p, as a function.
    parts, slopes : ndarray
        Each row's part in each group, and the derivative of that in p.
    arms : ndarray
        The rows in which always-takers and never-takers would show, with their weights.
    """

    problem: Problem
    covariance: Covariance
    instrument: Array
    parts: Array
    slopes: Array
    arms: Array
    treated: Array

    @classmethod
    def of(cls, problem: Problem, covariance: Covariance) -> Population:
        equations, operator = problem.equations, problem.equations.operator
        moments, constant = equations.moments, equations.moments.column(0)
        if not equations.instrumented or operator.x_basis.size * equations.instrument_count != 1:
            raise OptionError(
                "compliers needs one binary treatment and one binary instrument. Fit the model "
                "with one instrument at a time."
            )
        fitted = operator.controls.project(RightHandSide(function=constant))
        if not (problem.absorbed or moments.norm(constant - fitted) < SAME_VALUE):
            raise OptionError("compliers needs a model with an intercept. Remove the '0 +'.")
        _check_treated_level(problem, operator.x_basis.kept[0])
        d, z = (_binary(problem, side.kept[0]) for side in (operator.x_basis, operator.z_basis))
        instrument = operator.z_basis.functions[:, 0]
        values = by_rows(covariance.rows, lambda block: block.values(instrument))
        weights = problem.sample("compliers").weights
        # Compliers are those whom the instrument moves, whichever way it is coded.
        if np.average(values * d, weights=weights) * np.average(values * z, weights=weights) < 0:
            z = 1 - z
        scale = np.average(values * z, weights=weights)
        p, always, never = z - scale * values, (1 - z) * d, z * (1 - d)
        parts = np.array([p * always, (1 - p) * never, p * (1 - p)])
        slopes = np.array([always, -never, 1 - 2 * p])
        parts, slopes = (np.vstack([own[2] - own[0] - own[1], own]) for own in (parts, slopes))
        arms = np.array([p * (1 - z), (1 - p) * z])
        return cls(problem, covariance, scale * instrument, parts, slopes, arms, d)

    @cached_property
    def _weights(self) -> Array | None:
        return self.problem.sample("compliers").weights

    def _mean(self, values: Array) -> Array:
        return np.average(values, axis=-1, weights=self._weights)

    def _influence(self, values: Array, slopes: Array) -> Array:
        """Of the means of `values`, which have these `slopes` in p, with p estimated."""
        explained = slopes - self._net(slopes)
        return values - self._mean(values)[:, None] + explained * self._on_rows

    def _net(self, columns: Array) -> Array:
        controls = self.problem.equations.operator.controls.functions
        return self.problem.net_of(controls, columns, "compliers")

    @cached_property
    def _on_rows(self) -> Array:
        return by_rows(self.covariance.rows, lambda block: block.values(self.instrument))

    def _variance(self, scores: Array, parts: Array) -> tuple[Variance, Array, Array]:
        """The covariance of the mean `scores`, with their degrees of freedom.

        Last comes the number of equal units that would say as much as those behind each of `parts`.
        """
        covariance, equations = self.covariance, self.problem.equations
        if covariance.rule.allows_for_leverage:
            hat = covariance.hat(equations, equations.operator.z_basis.functions)
            duals = np.tile(self.instrument[:, None], len(scores))
            pending = covariance.dependence.leveraged_variance(Stored(scores), duals, hat, "full")
        else:
            pending = covariance.variance(Stored(scores), equations.df_resid)
        spread = covariance.dependence.meat(Stored(np.abs(parts)), "diagonal")
        variance, squares = covariance.run(Pending.all([pending, spread]))
        units = ratio(self._mean(np.abs(parts)) ** 2, squares.diagonal)
        return variance, covariance.rule.df(variance, equations.df_resid), units

    def _fewer(self, df: Array, units: Array) -> Array:
        """A rare group has no more degrees of freedom than its own units give."""
        counted = (
            self.covariance.rule.allows_for_leverage and self.covariance.rule.use_t is not False
        )
        return np.minimum(df, np.maximum(units - 1, 1)) if counted else df

    def _with_wilson(self, table: Array, parts: Array, alpha: float) -> Array:
        """Widen the intervals of proportions to Wilson's: near 0 or 1, the errors vanish."""
        if self.covariance.rule.interval == "textbook":
            return table
        weights = np.abs(parts) * (1 if self._weights is None else self._weights)
        noise = critical(np.inf, alpha) ** 2 * ratio(np.sum(weights**2, 1), weights.sum(1) ** 2)
        share = np.clip(table[:, 0], 0, 1)
        centre, radius = share + noise / 2, np.sqrt(noise * share * (1 - share) + noise**2 / 4)
        lower = np.minimum(table[:, 2], (centre - radius) / (1 + noise))
        upper = np.maximum(table[:, 3], (centre + radius) / (1 + noise))
        return np.column_stack([table[:, :2], lower, upper])

    def shares(self, alpha: float) -> Array:
        """For the first three groups: the estimate, the error and the ends of the interval."""
        means = self._mean(self.parts)
        shares = means[:3] / means[3]
        net = [own[:3] - shares[:, None] * own[3] for own in (self.parts, self.slopes)]
        variance, df, units = self._variance(self._influence(*net) / means[3], self.parts[:3])
        df[1:] = self._fewer(df, units)[1:]
        table = _table(shares, variance.errors, critical(df, alpha))
        table[1:] = self._with_wilson(table[1:], self.arms, alpha)
        return table

    def outcomes(self, alpha: float) -> Array:
        """The same for the compliers' mean of y, with the treatment and then without.

        Each is the IV coefficient of y·t on t, where t is d or 1 − d.
        """
        y, d = self.problem.raw_outcome("compliers"), self.treated
        rows = []
        for state in (d, 1 - d):
            size = self._mean(state * self._on_rows)
            mean = self._mean(y * state * self._on_rows) / size
            scores = self._net(np.array([(y - mean) * state, state])) * self._on_rows / size
            variance, df, _ = self._variance(scores - self._mean(scores)[:, None], self.parts[:1])
            (row,) = _table(np.array([mean]), variance.errors[:1], value := critical(df[0], alpha))
            if self.covariance.rule.interval != "textbook":
                low, high = mean + _fieller(variance.matrix, variance.errors[0], float(value))
                row[2:] = min(low, row[2]), max(high, row[3])
            rows.append(row)
        return np.array(rows)

    def means(self, column: Array, alpha: float) -> Array:
        """The same for each group's mean of `column`, among the rows where that is not NaN."""
        seen = ~np.isnan(column)
        parts, slopes, column = self.parts * seen, self.slopes * seen, np.where(seen, column, 0)
        sizes = self._mean(parts)
        present = sizes > 0
        means = ratio(self._mean(parts * column), sizes)
        # The last score is that of the number of compliers, by which their mean is divided.
        gaps, own = np.vstack([column - means[:, None], seen]), [0, 1, 2, 3, 0]
        scores = self._influence(parts[own] * gaps, slopes[own] * gaps)
        variance, df, units = self._variance(ratio(scores, sizes[own, None]), parts)
        errors, ratios = variance.errors[:4], critical(self._fewer(df[:4], units), alpha)
        if self.covariance.rule.allows_for_leverage:
            # A mean of few units lies close to each of them, and one alone shows no spread.
            several = units > 1 / SATURATED
            errors = np.where(several, errors * np.sqrt(ratio(units, units - 1)), np.inf)
        table = _table(means, errors, ratios)
        if np.isin(column, (0, 1)).all():
            table[1:] = self._with_wilson(table[1:], parts[1:], alpha)
        if self.covariance.rule.interval != "textbook":
            low, high = means[0] + _fieller(variance.matrix[::4, ::4], errors[0], ratios[0])
            table[0, 2:] = min(low, table[0, 2]), max(high, table[0, 3])
        return np.where(present[:, None], table, np.nan)


def _check_treated_level(problem: Problem, column: int) -> None:
    """Which label is the treatment decides who always takes it, and the alphabet cannot say."""
    (subterm,) = (part for part in problem.design.endogenous if column in part.places)
    for factor in subterm.factors:
        levels = factor.categories.tolist() if factor.is_categorical else []
        if not factor.options and any(isinstance(level, str) for level in levels):
            raise DataError(
                f"compliers must know which of {listing(levels)} is the treatment. Write the term "
                f"as I({written(factor.node)} == ...) with that label, or name the other as the "
                f"reference, as in C({written(factor.node)}, Treatment(...))."
            )


def _binary(problem: Problem, column: int) -> Array:
    """A column of the model, as 1 at the higher of its two values."""
    values = problem.raw_column(column, "compliers")
    high = values == values.max()
    if not np.all(high | (values == values.min())):
        raise DataError(
            "compliers needs a binary treatment and a binary instrument, and "
            f"{problem.column_names([column])[0]} takes more than two values. Fit a model in "
            "which it is cut at a threshold."
        )
    return high.astype(float)


def _table(values: Array, errors: Array, ratios: Array) -> Array:
    return np.column_stack([values, errors, values - ratios * errors, values + ratios * errors])


def _fieller(covariance: Array, error: float, ratio: float) -> Array:
    """The ends of {δ : δ² ≤ `ratio`²·var(a − δb)}, for the relative errors a and b of a ratio."""
    cross, curvature = ratio**2 * covariance[0, 1], 1 - ratio**2 * covariance[1, 1]
    if not curvature > 0:
        return np.array([-np.inf, np.inf])
    radius = np.sqrt(cross**2 + curvature * (ratio * error) ** 2)
    return (np.array([-radius, radius]) - cross) / curvature
