"""The steps by which the data choose the columns of ``smooth``."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..blocks import Array, Indices
from ..data.absorb import effects_on
from ..formula import Term, Terms, build, stack
from ..inputs import AbsorbedTerm
from ..sample import Sample
from .neighbours import is_settled
from .search import (
    Product,
    Search,
    Variable,
    candidates,
    degree,
    net_of,
    search_rows,
    singles,
    span,
    times,
)
from .support import Support
from .terms import Smoothing, Written
from .variables import SmoothVariable

_SEARCH_ROWS = 20_000
# Products of an endogenous and an exogenous variable are in the model up to this degree.
_PAIRED_DEGREE = 4
# An instrument that predicts x by chance draws the estimate toward OLS, and passes for a first
# stage. This factor on its cost makes that happen in about one sample in a hundred.
_LINE_COST = 20
# The search lets in a few columns by chance, but hardly with this many times the evidence it needs.
CLEAR = 2
# Those that enter by chance move an estimate by less than this many standard errors.
_MOST_SHIFT = 1.5


class Finding(NamedTuple):
    """The `columns` that one step of the search chose, in one set of variables.

    `evidence` is the largest of their squared t-ratios, in multiples of what it took to enter.
    """

    step: str
    variables: tuple[str, ...]
    columns: int
    highest_degree: int
    evidence: float


@dataclass(frozen=True)
class Form:
    """What the search found. It has `settled` unless what it missed seems to bias the estimate."""

    findings: Sequence[Finding]
    support: Support
    settled: bool


def choose(
    written: Smoothing, sample: Sample, absorb: Sequence[AbsorbedTerm], groupings: Sequence[Indices]
) -> tuple[Terms, Form]:
    """The terms with the chosen columns. The plain ones must have been learnt."""
    design = build(written.plain, sample.data, True, bool(absorb))
    y = stack(design.matrix.subterms[1:2], sample.data)
    effects = effects_on(sample, absorb)
    terms = *written.controls, *written.endogenous, *written.instruments
    plain = {name: written.plain.factors[name] for term in terms for name in term.variables}
    key = _standardised(y[0])
    # Ties in y are broken by the variables, so that the order of the rows is of no account.
    for factor in plain.values() if sample.nobs > _SEARCH_ROWS else ():
        key += 1e-6 * _standardised(factor.as_number(sample.data))
    rows = search_rows(
        sample.nobs, _SEARCH_ROWS, [*(own.codes for own in effects), *groupings], key
    )
    data, search = sample.data.take(rows), Search.on(sample, rows, effects, groupings)
    variables = {name: SmoothVariable(factor, data, sample.nobs) for name, factor in plain.items()}
    sides = design.controls, design.endogenous, design.instruments
    choice = _Choice(written, variables, search, *(search.prepared(stack(s, data)) for s in sides))
    return choice.terms(search.prepared(y[:, rows]))


def _standardised(values: Array) -> Array:
    return (values - values.mean()) / (values.std() or 1)


@dataclass(frozen=True)
class _Choice:
    """The steps of the search. The arrays are the plain `controls`, `lines` and `instruments`."""

    written: Smoothing
    variables: dict[str, SmoothVariable]
    search: Search
    controls: Array
    lines: Array
    instruments: Array

    def _of(self, term: Written, side: Sequence[Term] | None = None) -> list[Variable]:
        """A term's variables, or those of them that are plain terms of one side."""
        names = sorted(name for name in term.variables if side is None or (name,) in side)
        return [self.variables[name] for name in names]

    def _candidates(
        self, terms: Iterable[tuple[Sequence[Variable], Sequence[Variable]]]
    ) -> dict[Product, float]:
        return {p: cost for term, needed in terms for p, cost in candidates(term, needed).items()}

    def _with(self, products: Sequence[Product], *plain: Array) -> Array:
        return np.vstack([self.controls, *plain, self.search.columns(products)])

    def terms(self, y: Array) -> tuple[Terms, Form]:
        written, formula, select = self.written, self.written.plain.formula, self.search.select
        sides = [
            (self._of(t, formula.endogenous), self._of(t, formula.controls))
            for t in written.endogenous
        ]
        xs = [x for own, _ in sides for x in own]
        flexible = [self._of(term) for term in written.controls]
        shared = [
            self._of(term, formula.controls) for term in (*written.endogenous, *written.instruments)
        ]

        # Controls that predict x or its first stage matter for the bias, whatever they do to y.
        basis = span(net_of(self.instruments, span(self.controls)))
        responses = np.vstack([self.lines, self.lines @ basis.T @ basis])
        exogenous = self._candidates((term, ()) for term in (*shared, *flexible))
        strictness = 1 if xs else 1 / 2
        of_x = select(exogenous, responses, self.controls, strictness=strictness)

        regressors = [*(x + w for x, w in sides), *flexible, *shared[len(sides) :]]
        of_y = select(
            self._candidates((t, ()) for t in regressors), y, self._with([*of_x], self.lines)
        )
        picked = [product for product in of_y if any(variable in xs for variable, _ in product)]
        # These are in the model whatever was picked, so that the interval can allow for them.
        pairs = [p for x, w in sides for p in _pairs(x, w, _PAIRED_DEGREE)]
        bends = _distinct([*singles(xs), *picked, *pairs])
        factors = [tuple(f for f in product if f[0] not in xs) for product in (*of_y, *pairs)]
        controls = _distinct([*of_x, *factors])

        instruments, of_bends = self._instruments(xs, picked, controls)
        steps = {"outcome": of_y, "controls": of_x, "instruments": of_bends}
        findings = [
            finding for step, chosen in steps.items() for finding in _findings(step, chosen)
        ]
        # With bends in x, linear IV has not the target's error, so its shift would say nothing.
        evidence = {} if xs else of_x | of_y
        clear = [product for product in controls if evidence.get(product, CLEAR) >= CLEAR]
        settled = self._is_settled(y[0], controls, clear, picked, instruments)
        in_h = {*formula.controls, *formula.endogenous}
        support = Support.of([v for name, v in self.variables.items() if (name,) in in_h])
        return self._as_terms(controls, bends, instruments, xs), Form(findings, support, settled)

    def _linear_iv(
        self,
        y: Array,
        controls: Sequence[Product],
        bends: Sequence[Product],
        instruments: Sequence[Product],
    ) -> tuple[Array, Array, Array]:
        """Its estimates, duals and residual, with the `bends` of least squares taken out of y."""
        basis, columns = span(self._with(controls)), self.search.columns
        x, curved, y = net_of(self.lines, basis), net_of(columns(bends), basis), net_of(y, basis)
        z = span(net_of(np.vstack([self.instruments, columns(instruments)]), basis))
        y = y - np.linalg.lstsq(np.vstack([x, curved]).T, y, rcond=None)[0][len(x) :] @ curved
        duals = np.linalg.pinv((fitted := x @ z.T @ z) @ x.T) @ fitted
        return duals @ y, duals, y - duals @ y @ x

    def _is_settled(
        self,
        y: Array,
        controls: Sequence[Product],
        clear: Sequence[Product],
        bends: Sequence[Product],
        instruments: Sequence[Product],
    ) -> bool:
        """If the controls that barely entered move the estimate far, so would the next ones."""
        exogenous = self.written.plain.formula.controls
        if not (variables := [v for n, v in sorted(self.variables.items()) if (n,) in exogenous]):
            return True
        estimates, duals, residual = self._linear_iv(y, controls, bends, instruments)
        if len(clear) < len(controls):
            shifts = estimates - self._linear_iv(y, clear, bends, instruments)[0]
            errors = np.array([self.search.error(dual * residual) for dual in duals])
            if np.any(np.abs(shifts) > _MOST_SHIFT * errors):
                return False
        points = np.array([v.values[column] for ((v, column),) in singles(variables, 1)])
        return is_settled(self.search, points, duals, residual)

    def _instruments(
        self, xs: Sequence[Variable], picked: Sequence[Product], controls: Sequence[Product]
    ) -> tuple[list[Product], dict[Product, float]]:
        """All that are added, and those of them that the search chose."""
        formula = self.written.plain.formula
        sides = [
            (self._of(t, formula.instruments), self._of(t, formula.controls))
            for t in self.written.instruments
        ]
        zs, given = [z for own, _ in sides for z in own], list[Product]()
        if xs and len(zs) <= len(xs) + 1:
            given += singles(zs, 3)
        if xs and all(max(x.degrees) == 1 for x in xs):
            given += [product for z, w in sides for product in _pairs(z, w, 1)]
        leading = _distinct([*picked, *singles(xs, 4)])
        sizes = [_LINE_COST] * len(self.lines) + [
            len(product) * degree(product) for product in leading
        ]
        chosen = self.search.select(
            self._candidates((z + w, z) for z, w in sides if z),
            np.vstack([self.lines, self.search.columns(leading)]),
            self._with([*controls, *given], self.instruments),
            extra=2 * np.log(len(self.lines) * np.array(sizes)),
        )
        return _distinct([*given, *chosen]), chosen

    def _as_terms(
        self,
        controls: Sequence[Product],
        bends: Sequence[Product],
        instruments: Sequence[Product],
        xs: Sequence[Variable],
    ) -> Terms:
        written, formula = self.written, self.written.plain.formula
        factors = dict(written.plain.factors)

        used: dict[Variable, set[int]] = {}
        for variable, column in itertools.chain(*controls, *bends, *instruments):
            used.setdefault(variable, set()).add(column)
        wholes = {v: self.variables[v.name].part(sorted(own), "smooth") for v, own in used.items()}

        def side(
            plain: tuple[Term, ...], products: Sequence[Product], origin: str
        ) -> tuple[Term, ...]:
            """Products that differ only in the column of their first variable make one term."""
            firsts: dict[tuple[Variable, Product], list[int]] = {}
            for product in products:
                firsts.setdefault((product[0][0], product[1:]), []).append(product[0][1])
            added = []
            for (variable, rest), columns in firsts.items():
                pairs = [(variable, sorted(columns)), *((v, [i]) for v, i in rest)]
                parts = [self.variables[v.name].part(own, origin, wholes[v]) for v, own in pairs]
                added.append(tuple(factors.setdefault(part.code, part).code for part in parts))
            return (*plain, *added)

        exogenous = ", ".join(name for name in self.variables if (name,) in formula.controls)
        formula = replace(
            formula,
            controls=side(formula.controls, controls, f"smooth({exogenous})"),
            endogenous=side(formula.endogenous, bends, _codes(written.endogenous)),
            instruments=side(formula.instruments, instruments, _codes(written.instruments)),
        )
        masses = {mass.code: mass for x in xs for mass in self.variables[x.name].mass_points()}
        return Terms(
            formula, factors | masses, masses=list(masses), smoothed=frozenset(self.variables)
        )


def _codes(terms: Sequence[Written]) -> str:
    return " + ".join(term.code for term in terms)


def _pairs(first: Sequence[Variable], second: Sequence[Variable], top: int) -> list[Product]:
    products = (times(a, b) for a in singles(first, top) for b in singles(second, top))
    return [product for product in products if degree(product) <= top]


def _distinct(products: Iterable[Product]) -> list[Product]:
    """Each once, and none that is the constant or a plain term."""
    kept = (p for p in dict.fromkeys(products) if len(p) > 1 or degree(p) > 1)
    return sorted(kept, key=lambda p: (len(p), [(variable.name, column) for variable, column in p]))


def _findings(step: str, chosen: Mapping[Product, float]) -> list[Finding]:
    sets: dict[tuple[str, ...], list[Product]] = {}
    for product in _distinct(chosen):
        sets.setdefault(tuple(variable.name for variable, _ in product), []).append(product)
    return [
        Finding(step, names, len(own), max(map(degree, own)), max(chosen[p] for p in own))
        for names, own in sets.items()
    ]
