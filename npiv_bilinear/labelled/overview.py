"""What summaries and tables show beside the estimates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..blocks import Mask
from ..diagnostics.anderson_rubin import own_anderson_rubin
from ..diagnostics.score_tests import own_score_tests
from ..errors import UnavailableError
from ..estimation import Estimation
from ..formula import Subterm
from ..inference.companions import FEW, Companions, companions
from ..inference.comparison import Rivals
from ..inference.estimates import Estimates
from ..inference.inversion import Intervals
from ..problem import Problem
from ..tolerances import CANCELLED
from .cache import Computation
from .results import Results

_MANY_ROWS = 100_000


@dataclass(frozen=True)
class TermColumns:
    """A term of the formula, and the names of its columns that are not collinear.

    Attributes
    ----------
    categorical : tuple of bool
        Whether each of its factors is.
    """

    name: str
    columns: Sequence[str]
    categorical: tuple[bool, ...] = ()
    has_sieve: bool = False

    @property
    def is_set(self) -> bool:
        """Whether it has a column for each of several categories, which few readers want to see."""
        return any(self.categorical) and len(self.columns) >= 3


@dataclass(frozen=True)
class Description:
    """The terms of a model by role, and the mean and variance of its outcome."""

    controls: Sequence[TermColumns]
    endogenous: Sequence[TermColumns]
    instruments: Sequence[TermColumns]
    mean: float
    variance: float


def _terms(problem: Problem, subterms: Sequence[Subterm], kept: np.ndarray) -> list[TermColumns]:
    inside, terms = set(kept.tolist()), dict[str, TermColumns]()
    origins = {subterm.term: subterm.origin for subterm in subterms}
    for subterm in subterms:
        name = origins.get(subterm.term) or ":".join(subterm.term) or subterm.names[0]
        columns = [n for place, n in enumerate(subterm.names, subterm.start) if place in inside]
        if problem.design.from_arrays:
            terms |= {column: TermColumns(column, [column]) for column in columns}
        elif columns:
            earlier = terms[name].columns if name in terms else ()
            kinds = tuple(
                factor.is_categorical and not subterm.origin for factor in subterm.factors
            )
            has_sieve = bool(subterm.origin) or any(factor.sieves for factor in subterm.factors)
            terms[name] = TermColumns(name, [*earlier, *columns], kinds, has_sieve)
    return list(terms.values())


def _instruments(problem: Problem) -> list[TermColumns]:
    subterms, kept = problem.design.instruments, problem.equations.operator.z_basis.kept
    if not (projected := problem.equations.projected):
        return _terms(problem, subterms, kept)
    terms = _terms(problem, subterms[:-1], kept)
    count = projected.count - sum(len(term.columns) for term in terms)
    return [
        *terms,
        TermColumns(projected.name, [f"{projected.name}[{i}]" for i in range(count)], (True,)),
    ]


def _outcome_moments(problem: Problem) -> tuple[float, float]:
    equations = problem.equations
    if not equations.has_y:
        return math.nan, math.nan
    if effects := problem.effects:
        # The moments are those of the columns net of the effects.
        return float(effects.means @ equations.y), float(effects.variances @ equations.y)
    moments, constant = equations.moments, equations.moments.column(0)
    centre = float(moments.inner(constant, equations.y))
    return centre, float(moments.norm(equations.y - centre * constant) ** 2)


def describe(problem: Problem) -> Description:
    design, operator = problem.design, problem.equations.operator
    return Description(
        _terms(problem, design.ordered, operator.controls.kept),
        _terms(problem, design.endogenous, operator.x_basis.kept),
        _instruments(problem),
        *_outcome_moments(problem),
    )


def _is_classical(run: Estimation) -> bool:
    linear = run.equations.linear_regressors and not run.equations.has_sieve
    return linear and run.method != "Debiased IV"


class OverviewResults(Results):
    """The numbers that reports need. Each is kept, and so outlives `remove_data`."""

    def _in_advance(self) -> list[Computation[Any]]:
        """Where a pass is costly, the summary's numbers do not wait for a second one."""
        run, equations = self._run, self._run.equations
        if equations.moments.nobs < _MANY_ROWS and run.covariance.rows.whole is not None:
            return []
        if not _is_classical(run):
            return [Rivals(tuple(run.problem.headline.tolist()))]
        few = equations.has_one_regressor and equations.instrument_count <= FEW
        return [companions, own_anderson_rubin] if few else [companions]

    @cached_property
    def _description(self) -> Description:
        return describe(self._run.problem)

    @property
    def _companions(self) -> Companions:
        """The headline numbers of OLS, the first stages and the reduced form, and the textbook's.

        Their pass over the rows also serves the Anderson-Rubin set, where a summary shows that.
        """
        also = [own_anderson_rubin] if self._shows_anderson_rubin else []
        return self._cache.get(self._run, companions, *also)

    @cached_property
    def _default_anderson_rubin(self) -> Intervals | str:
        """The 95% set as a list of intervals, or the reason why it is undefined."""
        test = self._cache.get(self._run, own_anderson_rubin)
        return test if isinstance(test, str) else test.accepted(0.05)

    @cached_property
    def _subvector_sets(self) -> dict[str, Intervals | str]:
        """The 95% Anderson-Rubin set of each of a few regressors, if their first stage is weak."""
        names = self.diagnostics.endogenous_columns
        if not (self._is_classical and 1 < len(names) <= FEW and self.diagnostics.weak):
            return {}
        if isinstance(tests := self._cache.get(self._run, own_score_tests), str):
            return dict.fromkeys(names, tests)
        return {name: tests.anderson_rubin_set(place, 0.05) for place, name in enumerate(names)}

    @property
    def _is_classical(self) -> bool:
        """Whether this is linear IV as the textbooks have it, with nothing regularized or split."""
        return _is_classical(self._run)

    @property
    def _shows_anderson_rubin(self) -> bool:
        """The set costs much and says little where instruments are many and strong."""
        equations = self._run.equations
        few = self._is_classical and equations.operator.z_basis.size <= FEW
        defined = equations.has_one_regressor and not equations.projected
        return defined and (few or self.diagnostics.weak)

    def _exact_zeros(self, outcome: str, columns: Sequence[str], fitted: Estimates) -> Mask:
        """Which coefficients of a first stage are rounding, and their errors too.

        That of z is so for x·a on a, z and z·a, if a is a dummy.
        """
        problem = self._run.problem
        norms = np.linalg.norm(problem.equations.moments.root, axis=0)
        sizes = dict(zip(problem.design.matrix.names, norms, strict=False))
        own = np.array([sizes.get(name, np.nan) for name in columns])
        largest = np.maximum(np.abs(fitted.values), fitted.errors)
        return largest * own <= CANCELLED * sizes.get(outcome, np.nan)

    @property
    def rsquared(self) -> float:
        """The centred R² of a regression. Absorbed effects count as regressors."""
        if self.instrumented:
            raise UnavailableError(
                "R² has no meaning for IV. Ask for it on ols() or first_stage()."
            )
        equations, variance = self._run.equations, self._description.variance
        residual = float(equations.moments.norm(equations.y - self._run.fit.function))
        return 1 - residual**2 / variance if variance > 0 else math.nan
