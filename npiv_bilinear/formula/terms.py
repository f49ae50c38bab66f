"""From a parsed formula and a sample to the learnt design of a model."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..bases.limits import check_columns
from ..bases.splines import NaturalSpline, automatic_size
from ..bases.transforms import SIEVES
from ..blocks import Indices, Roles
from ..errors import FormulaError, NPIVError
from .compiler import Compiler
from .expressions import Constant, Transform
from .factors import Factor, SmoothPart, written
from .matrix import ModelMatrix, Subterm, places
from .parsing import Formula, Term, codes_in
from .precision import Precision
from .rows import Rows
from .sources import sources


@dataclass
class Terms:
    """A formula with its factors, which are learnt in place.

    `judges` are the instruments that were taken out of the formula, with each row's category.
    `masses` are dummies that get a column and no role: those of the mass points in ``smooth``.
    `smoothed` are the variables of such terms.
    """

    formula: Formula
    factors: dict[str, Factor]
    residuals: Formula | None = None
    judges: dict[Term, Indices] = field(default_factory=dict)
    masses: Sequence[str] = ()
    smoothed: frozenset[str] = frozenset()

    @classmethod
    def compile(cls, formula: Formula, residuals: Formula | None, compiler: Compiler) -> Terms:
        factors: dict[str, Factor] = {}
        formula = formula.expanded(compiler.several_lags)
        residuals = residuals and residuals.expanded(compiler.several_lags)
        for part in filter(None, (formula, residuals)):
            for code in codes_in(
                (part.outcomes,), part.controls, part.endogenous, part.instruments
            ):
                try:
                    factors[code] = factors.get(code) or compiler.factor(code)
                except NPIVError as error:
                    raise type(error)(f"{error}{part.pointer(code)}") from error.__cause__
        return cls(formula, factors, residuals)

    def for_one_outcome(self) -> Terms:
        others, formula = self.formula.other_outcomes, replace(self.formula, other_outcomes=())
        return replace(
            self,
            formula=formula,
            factors={c: f for c, f in self.factors.items() if c not in others},
        )

    def columns(self, *sides: tuple[Term, ...]) -> list[str]:
        return list(
            dict.fromkeys(n for code in codes_in(*sides) for n in self.factors[code].columns)
        )

    def check_roles(self, data: Rows) -> None:
        formula = self.formula

        def variables(terms: Sequence[Term], in_doubt: Collection[str] = ()) -> set[str]:
            nodes = (self.factors[code].node for code in codes_in(tuple(terms)))
            return {name for node in nodes for name in sources(node, data, in_doubt)}

        def occurs_in(term: Term, others: Sequence[Term], in_others: set[str]) -> bool:
            names = variables([term])
            return names <= in_others and variables([term], names) <= variables(others, names)

        exogenous = formula.controls + formula.instruments
        in_exogenous = variables(exogenous)
        for term in formula.endogenous:
            if occurs_in(term, exogenous, in_exogenous):
                raise FormulaError(
                    f"{':'.join(term)} is listed as endogenous, but each of its variables also "
                    "occurs among the controls or the instruments, so it would instrument itself, "
                    "as in OLS. If it is exogenous, list it among the controls alone, and write "
                    "its interactions with : in place of *. If not, move every term with it to the "
                    f"left side of the brackets.{formula.pointer(term[0])}"
                )
        right = exogenous + formula.endogenous
        in_right = in_exogenous | variables(formula.endogenous)
        for outcome in formula.outcomes:
            if len(variables([(outcome,)])) == 1 and occurs_in((outcome,), right, in_right):
                raise FormulaError(f"The outcome {outcome} is also on the right. Remove it there.")
        if (extra := self.residuals) is not None:
            for terms, side in (
                (extra.endogenous, formula.endogenous),
                (extra.instruments, formula.instruments),
            ):
                if foreign := variables(terms) - variables(formula.controls + side):
                    raise FormulaError(
                        f"residuals uses {', '.join(sorted(foreign))} on a side where the formula "
                        "does not. Write it as 'terms in X ~ terms in Z'."
                    )

    def learn(self, data: Rows, nobs: int) -> None:
        """Learn every factor that has not been, those of the linear model too."""
        formula, extra = self.formula, self.residuals
        asked = sum(s.asked_size for factor in self.factors.values() for s in factor.sieves)
        check_columns(f"The sieves of {formula.text}", asked, "A few columns are usually enough.")
        for code in codes_in(formula.endogenous, formula.instruments):
            for part in self.factors[code].linear_parts():
                self.factors.setdefault(part.code, part)
        regressors = codes_in(
            formula.controls, formula.endogenous, extra.endogenous if extra else ()
        )
        for code, factor in self.factors.items():
            if factor.width or factor.is_categorical:
                continue
            try:
                if code in formula.outcomes:
                    _learn_outcome(factor, data, nobs)
                else:
                    factor.learn(data, automatic_size(nobs, code not in regressors))
            except NPIVError as error:
                raise type(error)(f"{error}{formula.pointer(code)}") from error.__cause__

    def with_shared_as_controls(self) -> Terms:
        """A variable that is in an ``rbf`` on both sides of the brackets is exogenous."""
        formula, factors = self.formula, dict(self.factors)
        first, second = (
            {
                part.code: part
                for factor in map(factors.__getitem__, codes_in(side))
                for part in factor.linear_parts()
                if any(sieve.function is SIEVES["rbf"] for sieve in factor.sieves)
            }
            for side in (formula.endogenous, formula.instruments)
        )
        shared = [
            factors.setdefault(code, part).code for code, part in first.items() if code in second
        ]
        if not 0 < len(shared) < len(first):
            return self
        controls = tuple(dict.fromkeys([*formula.controls, *((code,) for code in shared)]))
        return replace(self, formula=replace(formula, controls=controls), factors=factors)

    def linear(self, terms: tuple[Term, ...]) -> tuple[Term, ...]:
        """`terms` with each sieve replaced by its variables. Those of ``smooth`` are there."""
        linear_terms = []
        for term in (term for term in terms if not isinstance(self.factors[term[0]], SmoothPart)):
            choices = [[part.code for part in self.factors[code].linear_parts()] for code in term]
            linear_terms += [tuple(dict.fromkeys(codes)) for codes in itertools.product(*choices)]
        return tuple(linear_terms)

    def coarsened(self) -> Terms:
        """Each sieve in the brackets replaced by ``spline(v, df=2)`` of each of its variables.

        Instruments with no sieve among them get such a spline too, so they can identify curvature.
        """
        formula, factors = self.formula, dict(self.factors)
        shared = codes_in(formula.controls, formula.endogenous)
        plain = not self.has_sieve(formula.instruments)

        def as_splines(code: str) -> list[str]:
            factor = self.factors[code]
            if not (factor.sieves or (plain and code not in shared and factor.width == 1)):
                return [code]
            codes = []
            for part in factor.linear_parts():
                name = f"spline({part.code}, df=2)"
                node = Transform(name, NaturalSpline, [part.node], {"df": Constant("2", 2)})
                codes.append(factors.setdefault(name, Factor(name, node)).code)
            return codes

        def side(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            products = (
                codes for term in terms for codes in itertools.product(*map(as_splines, term))
            )
            return tuple(dict.fromkeys(tuple(dict.fromkeys(codes)) for codes in products))

        sides = {"endogenous": side(formula.endogenous), "instruments": side(formula.instruments)}
        return Terms(replace(formula, **sides), factors)  # type: ignore[arg-type]

    def has_sieve(self, *sides: tuple[Term, ...]) -> bool:
        factors = (self.factors[code] for code in codes_in(*sides))
        return any(factor.sieves or isinstance(factor, SmoothPart) for factor in factors)


def _learn_outcome(factor: Factor, data: Rows, nobs: int) -> None:
    if factor.forced:
        raise FormulaError(f"The outcome must be one number, and {factor.code} is a category.")
    factor.numeric = True
    factor.learn(data, automatic_size(nobs))
    if factor.width != 1:
        raise FormulaError(f"The outcome must be one number, and {factor.code} has several.")


@dataclass
class Design:
    """The model matrix, and the part that each of its subterms plays.

    Attributes
    ----------
    ordered : list of Subterm
        X, in patsy's order.
    regressor_side, instrument_side : list of Subterm
        Every subterm that a target, or the outcome functional, may be applied to.
    variables : dict
        The column that holds a variable itself, for the variables of sieves.
    layouts : list of Roles
        Those of further models over the same controls.
    """

    matrix: ModelMatrix
    model: Roles
    linear: Roles
    outcome: int | None
    ordered: list[Subterm]
    endogenous: list[Subterm]
    instruments: list[Subterm]
    regressor_side: list[Subterm]
    instrument_side: list[Subterm]
    residual: Roles | None = None
    variables: dict[str, int] = field(default_factory=dict)
    layouts: list[Roles] = field(default_factory=list)
    from_arrays: bool = False
    precision: Precision = field(kw_only=True)
    masses: Sequence[int] = field(default=(), kw_only=True)
    smoothed: frozenset[str] = field(default=frozenset(), kw_only=True)
    # The first term as it was typed, since patsy moves categories to the front.
    first_term: Term = field(default=(), kw_only=True)

    @property
    def controls(self) -> list[Subterm]:
        """The regressors that are not endogenous, in order."""
        return [subterm for subterm in self.ordered if subterm not in self.endogenous]

    def is_smooth(self, subterm: Subterm) -> bool:
        """Whether it is part of a ``smooth`` term, or the line of one of its variables."""
        return bool(subterm.origin) or (len(subterm.term) == 1 and subterm.term[0] in self.smoothed)

    @property
    def is_penalised(self) -> bool:
        """Whether ``smooth`` has put bends among the endogenous terms."""
        return any(subterm.origin for subterm in self.endogenous)


def build(
    terms: Terms, data: Rows, has_outcome: bool, absorbed: bool, others: Sequence[Formula] = ()
) -> Design:
    """Code X, Z and the linear model. With absorbed effects there is no intercept to estimate."""
    formula, matrix = terms.formula, ModelMatrix(terms.factors)
    intercept, constant = formula.intercept or absorbed, matrix.subterms[0]

    def coded(side: tuple[Term, ...]) -> list[Subterm]:
        subterms = matrix.add(formula.controls + side, intercept)
        return [subterm for subterm in subterms if not (absorbed and subterm is constant)]

    # It comes first, as in the copy of the data, which a model in plain columns reads in place.
    outcomes = [matrix.add([(code,)], False)[0] for code in formula.outcomes if has_outcome]
    ordered = coded(formula.endogenous)
    control_terms = {frozenset(term) for term in ((), *formula.controls)}
    controls = [subterm for subterm in ordered if frozenset(subterm.term) in control_terms]

    def beyond(side: tuple[Term, ...]) -> list[Subterm]:
        return [subterm for subterm in coded(side) if subterm not in controls]

    sides = [([p for p in ordered if p not in controls], beyond(formula.instruments))]
    if terms.judges:
        # The projections of x and y stand in for their dummies.
        name = " + ".join(":".join(term) for term in terms.judges)
        sides[0][1].append(matrix.reserve((name,), len(places(sides[0][0])) + 1))
    if terms.has_sieve(formula.endogenous, formula.instruments):
        sides.append(
            (beyond(terms.linear(formula.endogenous)), beyond(terms.linear(formula.instruments)))
        )
    first_other = len(sides)
    sides += [(beyond(other.endogenous), beyond(other.instruments)) for other in others]
    if terms.residuals is not None:
        sides.append((beyond(terms.residuals.endogenous), beyond(terms.residuals.instruments)))
    variables = {
        factor.node.code: matrix.add([(factor.code,)], False)[0] for factor in _plain(terms, data)
    }
    masses = [matrix.add([(code,)], False)[0] for code in terms.masses]
    matrix.close(sparse=not (absorbed or terms.judges))

    layouts = [Roles(places(controls), places(x), places(z)) for x, z in sides]
    if not formula.endogenous:
        # That its regressors are their own instruments is what marks a regression.
        layouts[0] = replace(layouts[0], instruments=layouts[0].endogenous)
    residual = None if terms.residuals is None else layouts.pop()
    return Design(
        matrix,
        layouts[0],
        layouts[first_other - 1],
        outcomes[0].start if outcomes else None,
        ordered,
        *sides[0],
        list(dict.fromkeys(controls + [subterm for x, _ in sides for subterm in x])),
        list(dict.fromkeys(controls + [subterm for _, z in sides for subterm in z])),
        residual,
        {name: subterm.start for name, subterm in variables.items()},
        layouts[first_other:],
        precision=Precision.of(matrix, data),
        masses=[subterm.start for subterm in masses],
        smoothed=terms.smoothed,
        first_term=() if formula.endogenous else next(iter(formula.controls), ()),
    )


def _plain(terms: Terms, data: Rows) -> list[Factor]:
    """A numeric factor for each column in an endogenous sieve, added where there is none."""
    sieves = [s for code in codes_in(terms.formula.endogenous) for s in terms.factors[code].sieves]
    factors = []
    for name in dict.fromkeys(name for sieve in sieves for name in sieve.columns):
        column = data.column(name)
        value = data.inputs[column]
        if value.kind in "if" and np.isfinite(value.floats()).all():
            plain = Factor(written(column), column, width=1)
            factors.append(terms.factors.setdefault(plain.code, plain))
    return factors
