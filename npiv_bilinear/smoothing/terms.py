"""A formula's ``smooth`` terms, and the role of each of their variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..bases import SmoothTerm
from ..errors import FormulaError, LimitError
from ..formula import (
    Category,
    Factor,
    Node,
    Terms,
    Transform,
    codes_in,
    written,
)

MOST_VARIABLES = 30


class Written(NamedTuple):
    """One ``smooth`` term, and the codes of its variables."""

    code: str
    variables: Sequence[str]


@dataclass(frozen=True)
class Smoothing:
    """A formula's ``smooth`` terms by role. `plain` has their variables in their place."""

    plain: Terms
    controls: Sequence[Written]
    endogenous: Sequence[Written]
    instruments: Sequence[Written]

    @classmethod
    def of(cls, terms: Terms) -> Smoothing | None:
        """None for a formula that has no such term."""
        factors, formula = dict(terms.factors), terms.formula
        if not (codes := [code for code, factor in factors.items() if _has_smooth(factor)]):
            return None
        if not formula.endogenous:
            raise FormulaError(
                "smooth chooses its columns for an IV model. In OLS, write spline(...)."
            )
        written = {code: _written(factors.pop(code), factors) for code in codes}
        sides = formula.controls, formula.endogenous, formula.instruments
        lone = {term[0] for side in sides for term in side if len(term) == 1}
        products = [term for side in sides for term in side if len(term) > 1]
        if set(codes) - lone or set(codes) & set(codes_in(tuple(products))) or terms.residuals:
            raise FormulaError(
                "smooth(...) is a whole term on the right of a formula, and takes no residuals=. "
                "It finds its own interactions, so list all their variables in it."
            )
        roles = [[written[term[0]] for term in side if term[0] in written] for side in sides]
        plain = [tuple(term for term in side if term[0] not in written) for side in sides]
        inside = [list(dict.fromkeys(v for term in role for v in term.variables)) for role in roles]
        if len(names := set().union(*inside)) > MOST_VARIABLES:
            raise LimitError(
                f"smooth takes at most {MOST_VARIABLES} variables in all, not {len(names)}. Enter "
                "the others as plain terms."
            )
        exogenous = {*inside[0], *codes_in(plain[0]), *(set(inside[1]) & set(inside[2]))}
        inside[0] = [v for v in dict.fromkeys(sum(inside, list[str]())) if v in exogenous]
        inside[1:] = ([v for v in side if v not in exogenous] for side in inside[1:])
        controls, endogenous, instruments = (
            tuple(dict.fromkeys([*side, *((code,) for code in variables)]))
            for side, variables in zip(plain, inside, strict=True)
        )
        if not (endogenous and instruments):
            raise FormulaError(
                "Every variable on one side of the brackets is on the other side too, or is a "
                "control, and so is exogenous. Write [smooth(x, w) ~ smooth(z, w)]."
            )
        formula = replace(
            formula, controls=controls, endogenous=endogenous, instruments=instruments
        )
        if roles[1] and Terms(formula, factors).has_sieve(endogenous):
            raise FormulaError("smooth cannot stand beside another endogenous sieve. Use one kind.")
        return cls(Terms(formula, factors), *roles)


def _has_smooth(factor: Factor) -> bool:
    return any(node.function is SmoothTerm for node in factor.transforms)


def _written(factor: Factor, factors: dict[str, Factor]) -> Written:
    """Its variables are added to `factors`."""
    node = factor.node
    inner = [part for part in node.walk() if isinstance(part, Transform) and part.is_sieve]
    if inner != [node] or factor.forced or not isinstance(node, Transform):
        raise FormulaError(
            f"smooth(...) is a whole term, with no sieve in it, unlike {factor.code}."
        )
    if node.keywords or len(node.variables) < len(node.arguments):
        raise FormulaError(f"smooth takes only variables, and has nothing to tune: {factor.code}.")
    plain = [_plain_factor(variable) for variable in node.variables]
    return Written(
        factor.code, list(dict.fromkeys(factors.setdefault(f.code, f).code for f in plain))
    )


def _plain_factor(node: Node) -> Factor:
    if isinstance(node, Category):
        return Factor(node.code, node.variable, forced=True)
    return Factor(written(node), node)
