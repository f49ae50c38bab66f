"""Whether powers and products of the controls move an estimate."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..blocks import Array, Indices, by_rows
from ..errors import UnavailableError
from ..estimation import Estimation
from ..formula import Column, Factor, Rows
from ..problem import Problem
from ..smoothing.choice import CLEAR
from ..smoothing.search import Product, Search, degree, net_of, search_rows, singles, span, times
from .refit import Refit, refit

_TOP_DEGREE, _MOST_CHOSEN, _TAIL = 6, 20, 0.01
# The most controls that are multiplied in twos, and in threes.
_MOST_FOR_PAIRS, _MOST_FOR_TRIPLES = 20, 6
# A bias of half an error shows on a few times √n rows, so the search takes 40√n, within limits.
_LEAST_ROWS, _MOST_ROWS = 5_000, 20_000
# A shift on those rows below this share of the whole sample's error is not worth a refit on all.
_SLIGHT = 1 / 4


@dataclass(frozen=True, eq=False)
class _Powers:
    """Chebyshev polynomials of a control between `low` and `high`, on some `rows`.

    Beyond those, the first two go on along their tangents, and the others stay level.
    """

    control: Factor
    rows: Rows
    low: float
    high: float
    degrees: tuple[int, ...]

    @classmethod
    def of(cls, control: Factor, rows: Rows) -> _Powers:
        ordered = np.sort(control.as_number(rows))
        central = ordered[(tail := int(_TAIL * len(ordered))) : len(ordered) - tail]
        top = min(int(np.count_nonzero(np.diff(central))), _TOP_DEGREE)
        return cls(control, rows, central[0], central[-1], tuple(range(1, top + 1)))

    @property
    def name(self) -> str:
        return self.control.code

    @cached_property
    def values(self) -> Array:
        line = (2 * self.control.as_number(self.rows) - self.low - self.high) / (
            self.high - self.low
        )
        clipped = np.clip(line, -1, 1)
        values = np.polynomial.chebyshev.chebvander(clipped, len(self.degrees)).T[1:]
        values[1:2] += 4 * clipped * (line - clipped)
        values[0] = line
        return values


@dataclass(frozen=True)
class FunctionalForm:
    """For each of the coefficients or targets in `names`, its estimate and its `refit`.

    Attributes
    ----------
    columns : sequence of str
        Those that the refit adds. There is none if the search finds nothing that matters.
    formula : str
        The model's, with ``smooth`` for its controls.
    """

    names: Sequence[str]
    estimates: Array
    columns: Sequence[str] = ()
    refit: Refit | None = None
    formula: str = ""


def _controls(problem: Problem) -> list[Factor]:
    """The variables of the controls, each once, but for categories with over two levels."""
    found = dict[object, Factor]()
    for factor in (factor for subterm in problem.design.controls for factor in subterm.factors):
        for part in factor.linear_parts():
            if factor.sieves or factor.width == 1 or len(factor.categories) == 2:
                # A square adds no variable, and a lag does.
                is_lag = any(node.is_stored for node in part.node.walk())
                key = part.code if is_lag else tuple(part.columns)
                if key not in found or isinstance(part.node, Column):
                    found[key] = part
    return list(found.values())


def _candidates(variables: Sequence[_Powers]) -> dict[Product, float]:
    count, lines = len(variables), singles(variables, 1)
    products = [single for single in singles(variables) if degree(single) > 1]
    if count <= _MOST_FOR_PAIRS:
        products += itertools.starmap(times, itertools.combinations(lines, 2))
    if count <= _MOST_FOR_TRIPLES:
        products += itertools.starmap(times, itertools.combinations(lines, 3))
        squares = [single for single in singles(variables) if degree(single) == 2]
        products += [times(a, b) for a in squares for b in lines if a[0][0] is not b[0][0]]
    return {product: math.comb(count, len(product)) * degree(product) for product in products}


def _targets(run: Estimation) -> tuple[list[str], Array]:
    """The endogenous coefficients; or for a sieve, the headline targets."""
    problem, equations = run.problem, run.equations
    if equations.has_sieve and not equations.linear_regressors:
        return [problem.names[i] for i in problem.headline], problem.vectors.means[
            :, problem.headline
        ]
    columns = equations.operator.x_basis.kept
    return problem.column_names(columns), equations.moments.column(columns)


def functional_form(run: Estimation) -> FunctionalForm:
    """Search the controls for what predicts a target's fitted instrument, or the residual."""
    problem, operator, rank = run.problem, run.equations.operator, run.tuning.rank
    if problem.form or problem.design.from_arrays or not run.equations.instrumented:
        raise UnavailableError("functional_form is for a formula with instruments, and no smooth.")
    names, vectors = _targets(run)
    residual, sample = run.equations.y - run.fit.function, problem.sample("functional_form")
    unmoved = FunctionalForm(names, vectors.T @ run.fit.function)
    if not (controls := _controls(problem)):
        return unmoved
    groupings = run.covariance.dependence.dependent_groups("functional_form")
    effects = problem.absorbed_effects("functional_form")
    most = int(np.clip(40 * math.sqrt(sample.nobs), _LEAST_ROWS, _MOST_ROWS))
    rows = search_rows(sample.nobs, most, [*(own.codes for own in effects), *groupings])
    search, data = Search.on(sample, rows, effects, groupings), sample.data.take(rows)
    variables = [powers for control in controls if (powers := _Powers.of(control, data)).degrees]

    x, fitted = operator.x_basis.functions[:, :rank], operator.z_basis.functions[:, :rank]
    targets = vectors.T @ x
    functions = np.column_stack([residual, x, fitted])
    values = _on_rows(problem, np.hstack([functions, operator.controls.functions]), rows)
    (u,), xs, fs, given = np.split(search.weighted(values), [1, 1 + rank, 1 + 2 * rank])
    responses = np.vstack([targets / operator.correlations[:rank] @ fs, u])
    most = min(_MOST_CHOSEN, len(rows) // _MOST_CHOSEN)
    evidence = search.select(_candidates(variables), responses, given, most=most)
    if not (chosen := list(evidence)):
        return unmoved
    moved = refit(search, u, xs, fs, net_of(search.columns(chosen), span(given)), targets)
    if len(rows) < sample.nobs:
        least = _SLIGHT * moved.before * (len(rows) / sample.nobs) ** 0.5
        if max(evidence.values()) < CLEAR:
            least = np.maximum(least, 2 * moved.shift_errors)  # They may have entered by chance.
        if np.all(np.abs(moved.shifts) < least):
            return unmoved
        search = Search.on(sample, slice(None), effects, groupings)
        whole = {own.name: replace(own, rows=sample.data) for own in variables}
        more = search.columns([tuple((whole[v.name], i) for v, i in own) for own in chosen])
        values = search.weighted(by_rows(problem.rows(), lambda block: block.values(functions)))
        (u,), xs, fs = np.split(values, [1, 1 + rank])
        moved = refit(search, u, xs, fs, _net_of_controls(run, search, more), targets)
    formula = _with_smooth(problem, variables, chosen)
    return replace(unmoved, columns=list(map(_name, chosen)), refit=moved, formula=formula)


def _on_rows(problem: Problem, functions: Array, rows: Indices) -> Array:
    part = problem.rows().whole
    assert part is not None
    blocks = part.blocks() if len(rows) == problem.rows().nobs else part.blocks(rows)
    return np.hstack([block.values(functions) for block in blocks])


def _net_of_controls(run: Estimation, search: Search, columns: Array) -> Array:
    """In place, and block by block, since the controls may be many."""
    part, controls = run.problem.rows().whole, run.equations.operator.controls.functions
    assert part is not None
    roots = search.weighted(np.ones(search.count))
    sums = sum(block.sums(columns[:, block.rows] * roots[block.rows]) for block in part.blocks())
    fitted = controls @ (controls.T @ sums) / search.count
    for block in part.blocks():
        columns[:, block.rows] -= block.values(fitted) * roots[block.rows]
    return columns


def _name(product: Product) -> str:
    return ":".join(v.name if column == 0 else f"{v.name}^{column + 1}" for v, column in product)


def _with_smooth(problem: Problem, variables: Sequence[_Powers], chosen: Sequence[Product]) -> str:
    design, used = problem.design, {variable.name for product in chosen for variable, _ in product}
    inside = [v.name for v in variables if v.name in used or len(variables) <= _MOST_FOR_PAIRS]
    others = dict.fromkeys(":".join(subterm.term) for subterm in design.controls)
    terms = [
        f"smooth({', '.join(inside)})",
        *(term for term in others if term not in ("", *inside)),
    ]
    x, z = (
        " + ".join(dict.fromkeys(":".join(subterm.term) for subterm in side))
        for side in (design.endogenous, design.instruments)
    )
    return f"{problem.outcome_name} ~ {' + '.join(terms)} + [{x} ~ {z}]"
