"""Name a model's targets, choose the default ones, and bind them to the design."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from .blocks import Array
from .data.memory import BlockBuilder, Subgroup
from .errors import IdentificationError, OptionError, suggestion
from .formula.columns import Labels, as_mask
from .formula.expressions import Variable
from .formula.factors import Factor
from .formula.sample import Sample
from .formula.terms import Design
from .functionals import AverageDerivative, Coefficient, Contrast, LinearFunctional


@dataclass(frozen=True)
class Target:
    """What the reports need to know about one target.

    Attributes
    ----------
    place : int
        Its place among a block's functionals, or −1 if it is the same on every row.
    column : int or None
        For a coefficient, its column of the model matrix.
    vector : ndarray or None
        For any other target that is the same on every row, its values on the columns of X.
    variables : tuple of str
        The columns that it moves.
    slope_of : str or None
        The variable, if the target is its plain average derivative or its coefficient.
    by : str or None
        The column whose group it is for.
    headline : bool
        Whether the summary compares estimators on it.
    extrapolated : float
        The share of rows that it moves past the range over which a sieve was learnt.
    """

    name: str
    place: int = -1
    column: int | None = None
    vector: Array | None = None
    variables: tuple[str, ...] = ()
    slope_of: str | None = None
    by: str | None = None
    headline: bool = True
    extrapolated: float = 0.0


def named(targets: Any) -> dict[str, Any] | None:
    """The option ``targets`` as a dict."""
    if targets is None:
        return None
    if isinstance(targets, Mapping):
        pairs = [(str(name), target) for name, target in targets.items()]
    else:
        several = isinstance(targets, list | tuple)
        # A list of numbers is one vector, for the array constructor.
        listed = (
            targets if several and not (targets and isinstance(targets[0], Real)) else [targets]
        )
        pairs = [(getattr(t, "label", f"target{i}"), t) for i, t in enumerate(listed, 1)]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise OptionError(
            "targets must hold at least one target, and no two of one name. Name them in a dict."
        )
    return dict(pairs)


def check_functional(name: str, functional: Any) -> None:
    if not isinstance(functional, LinearFunctional):
        raise TypeError(
            f"{name} must be a functional, such as nb.Coefficient('x'), nb.AverageDerivative('x') "
            f"or nb.Functional(m), not {functional!r}."
        )


def where_key(name: str) -> str:
    return f"<where= of {name}>"


def group_factor(name: str) -> Factor:
    return Factor(f"by={name!r}", Variable(name, name, exact=True), forced=True)


def sieve_variables(design: Design) -> list[str]:
    """The variables of every term of X that has a sieve in it."""
    subterms = (
        subterm for subterm in design.ordered if any(factor.sieves for factor in subterm.factors)
    )
    return list(
        dict.fromkeys(n for subterm in subterms for f in subterm.factors for n in f.columns)
    )


def default_functionals(design: Design, sample: Sample) -> dict[str, LinearFunctional]:
    """A slope or an effect for each variable of a sieve term, and a coefficient for the rest."""
    variables, found = sieve_variables(design), dict[str, LinearFunctional]()
    for subterm in design.ordered:
        own = [name for name in variables if subterm.reads([name])]
        if not own and (subterm.factors or not variables):
            found |= {name: Coefficient(name) for name in subterm.names}
        for name in own:
            if f"effect({name})" not in found and f"slope({name})" not in found:
                found |= _default_for(name, design, sample)
    if not found:
        raise OptionError("This formula has no default target. Name one with targets=.")
    return found


def _default_for(name: str, design: Design, sample: Sample) -> dict[str, LinearFunctional]:
    values = sample.data[name]
    if isinstance(values, Labels):
        present = values.present().tolist()
        levels = present if values.declared else sorted(present, key=str)
    else:
        low, high = values.min(), values.max()
        levels = [low, high] if np.all((values == low) | (values == high)) else []
    if len(levels) == 2 and levels[0] != levels[1]:
        return {f"effect({name})": Contrast({name: levels[1]}, {name: levels[0]})}
    factors = (factor for subterm in design.ordered for factor in subterm.factors)
    if all(factor.levels is not None for factor in factors if name in factor.columns):
        return {}
    return {f"slope({name})": AverageDerivative(name)}


def bind(
    name: str,
    functional: LinearFunctional,
    design: Design,
    sample: Sample,
    builder: BlockBuilder,
    groups: Mapping[str, Factor],
) -> list[Target]:
    """One target, or one for each group. What varies by row is added to `builder`."""
    if isinstance(functional, Coefficient):
        if functional.where is not None or functional.by is not None:
            raise same_for_all(name, functional.by, [functional.name], design)
        return [coefficient(name, functional.name, design)]
    operation = functional.operation(design.regressor_side, sample)
    where = None if functional.where is None else where_key(name)
    if where is not None:
        sample.data[where] = as_mask(sample.data[where], where.strip("<>"))
    subgroups = {name: Subgroup(where)}
    if functional.groups is not None:
        by = groups[functional.groups]
        assert by.levels is not None
        subgroups = {
            f"{name}[{functional.groups}={level}]": Subgroup(where, by, i)
            for i, level in enumerate(by.levels)
        }
    plain = isinstance(functional, AverageDerivative) and functional.weight is None
    target = Target(
        name,
        variables=tuple(functional.variables),
        slope_of=functional.variables[0] if plain else None,
        by=functional.groups,
        extrapolated=_extrapolated(functional, design, sample),
    )
    first = len(builder.functionals)
    builder.functionals += [(operation, subgroup) for subgroup in subgroups.values()]
    return [replace(target, name=label, place=i) for i, label in enumerate(subgroups, first)]


def coefficient(name: str, column: str, design: Design) -> Target:
    for subterm in design.ordered:
        if column in subterm.names:
            plain = len(subterm.factors) == 1 and type(subterm.factors[0].node) is Variable
            variable = (
                subterm.factors[0].columns[0] if plain and subterm.factors[0].width == 1 else None
            )
            return Target(
                name, column=subterm.start + subterm.names.index(column), slope_of=variable
            )
    known = [label for subterm in design.ordered for label in subterm.names]
    raise OptionError(f"The model has no column {column!r}. {suggestion(column, known)}")


def _extrapolated(functional: LinearFunctional, design: Design, sample: Sample) -> float:
    sieves = [sieve for subterm in design.ordered for f in subterm.factors for sieve in f.sieves]
    outside = np.zeros(sample.nobs, dtype=bool)
    for scenario in functional.scenarios:
        for name, new in scenario.changes(sample.data).items():
            if not isinstance(new, Labels) and any(name in sieve.columns for sieve in sieves):
                outside |= (new < sample.data[name].min()) | (new > sample.data[name].max())
    return float(outside.mean())


def same_for_all(name: str, by: str | None, variables: Sequence[str], design: Design) -> Exception:
    def side(subterms: Any) -> str:
        terms = dict.fromkeys(":".join(subterm.term) for subterm in subterms)
        return f"({' + '.join(terms)})"

    group = f"C({by or 'group'})"
    controls = [subterm for subterm in design.ordered if subterm not in design.endogenous]
    moved = [p for p in controls if p.reads(variables) or set(variables) & set(p.names)]
    x, z = side(design.endogenous), side(design.instruments)
    example = f"{group} + [{x} + {x}:{group} ~ {z} + {z}:{group}]"
    if moved:
        example = f"{side(moved)} * {group} + [{x} ~ {z}]"
    return IdentificationError(
        f"The formula gives {name} the same value in every subgroup, so the answer would be its "
        f"assumption and not a finding. Let it vary: y ~ ... + {example}, with a slope or a "
        "contrast as the target."
    )
