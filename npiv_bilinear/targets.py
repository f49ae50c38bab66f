"""Name a model's targets, and bind them to the design."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from .blocks import Array, Mask
from .data.memory import BlockBuilder, Subgroup
from .errors import IdentificationError, OptionError, suggestion
from .formula import Column, Design, Factor, spelt_as
from .functionals import (
    AverageDerivative,
    Coefficient,
    Functional,
    LinearFunctional,
    Mean,
    NonlinearFunctional,
)
from .identification import FixedEffects
from .inputs import Labels
from .operations import basis_on, evaluated
from .sample import Sample
from .smoothing.support import MOST_OUTSIDE, Support


@dataclass(frozen=True)
class Target:
    """What the reports need to know about one target.

    Attributes
    ----------
    place : int or None
        For a target that varies by row, its place among a block's functionals.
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
    note : str
        What the summary says that it is, as "treated against untreated" for a default effect.
    off_support : bool
        Whether it takes h where the sample has no data on the variables of ``smooth``.
    nonlinear : tuple or None
        If it is a tangent, the name of its functional and the rows that it averages.
    """

    name: str
    place: int | None = None
    column: int | None = None
    vector: Array | None = None
    variables: tuple[str, ...] = ()
    slope_of: str | None = None
    by: str | None = None
    headline: bool = True
    extrapolated: float = 0.0
    note: str = ""
    off_support: bool = False
    nonlinear: tuple[str, Subgroup] | None = None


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


def bind(
    name: str,
    functional: LinearFunctional,
    effects: FixedEffects,
    builder: BlockBuilder,
    groups: Mapping[str, Factor],
    support: Support | None = None,
) -> list[Target]:
    """One target, or one for each group. What varies by row is added to `builder`."""
    design, sample = effects.design, effects.sample
    if isinstance(functional, Coefficient):
        if functional.where is not None or functional.by is not None:
            raise same_for_all(name, functional.by, [functional.name], design)
        target = coefficient(name, functional.name, design)
        if any(target.column in part.places for part in design.ordered if design.is_smooth(part)):
            raise IdentificationError(
                f"{functional.name} is in smooth(...), and so has no coefficient. Use "
                "nb.AverageDerivative or nb.Contrast."
            )
        return [target]
    if isinstance(functional, NonlinearFunctional):
        operation = functional.tangent(design, sample)
    elif isinstance(functional, Mean) and effects.absorb:
        operation = functional.under_absorb(design)
    else:
        operation = functional.operation(design.regressor_side, sample)
    masks = () if functional.where is None else (name,)
    subgroups = {name: Subgroup(masks)}
    if functional.groups is not None:
        by = groups[functional.groups]
        subgroups = {
            f"{name}[{functional.groups}={level}]": Subgroup(masks, {by: i})
            for i, level in enumerate(by.categories)
        }
    plain = isinstance(functional, AverageDerivative) and functional.weight is None
    target = Target(
        name,
        variables=tuple(functional.variables),
        slope_of=functional.variables[0] if plain else None,
        by=functional.groups,
        extrapolated=_extrapolated(functional, design, sample),
        note=functional.note,
    )
    first = len(builder.functionals)
    builder.functionals += [(operation, subgroup) for subgroup in subgroups.values()]
    is_tangent = isinstance(functional, NonlinearFunctional)
    outside = _outside(functional, sample, support) if support else []
    targets = []
    for i, (label, rows) in enumerate(subgroups.items(), first):
        mask = rows.mask(sample.data, {}) if outside else None
        shares = [np.average(each, weights=mask) for each in outside if mask is None or mask.any()]
        is_off = bool(max(shares, default=0) > MOST_OUTSIDE)
        nonlinear = (name, rows) if is_tangent else None
        targets.append(
            replace(target, name=label, place=i, off_support=is_off, nonlinear=nonlinear)
        )
    return targets


def _outside(functional: LinearFunctional, sample: Sample, support: Support) -> list[Mask]:
    """For each time that the functional evaluates h, the rows on which that is off the support."""
    if not isinstance(functional, Functional):
        return [support.after(sample.data, scenario) for scenario in functional.scenarios]
    found = []

    def h(rows: Any) -> Array:
        outside = support.outside(basis_on(support.subterms, rows))
        found.append(np.resize(outside, sample.nobs))
        return np.ones(len(outside))

    with np.errstate(all="ignore"):
        evaluated(functional.m, sample.rows(), h)
    return found


def coefficient(name: str, column: str, design: Design) -> Target:
    known = [label for subterm in design.ordered for label in subterm.names]
    column = spelt_as(column, known)
    for subterm in design.ordered:
        if column in subterm.names:
            plain = len(subterm.factors) == 1 and isinstance(subterm.factors[0].node, Column)
            variable = (
                subterm.factors[0].columns[0] if plain and subterm.factors[0].width == 1 else None
            )
            return Target(
                name, column=subterm.start + subterm.names.index(column), slope_of=variable
            )
    raise OptionError(f"The model has no column {column!r}. {suggestion(column, known)}")


def _extrapolated(functional: LinearFunctional, design: Design, sample: Sample) -> float:
    sieves = [sieve for subterm in design.ordered for f in subterm.factors for sieve in f.sieves]
    outside = np.zeros(sample.nobs, dtype=bool)
    for scenario in functional.scenarios:
        changed = scenario.applied(sample.data)
        for name in scenario.names:
            old, new = sample.data[name], changed[name]
            are_numbers = not isinstance(old, Labels) and not isinstance(new, Labels)
            if are_numbers and any(name in sieve.columns for sieve in sieves):
                outside |= (new < np.nanmin(old)) | (new > np.nanmax(old))
    return float(outside.mean())


def same_for_all(name: str, by: str | None, variables: Sequence[str], design: Design) -> Exception:
    def side(subterms: Any) -> str:
        terms = dict.fromkeys(":".join(subterm.term) for subterm in subterms)
        return f"({' + '.join(terms)})"

    group = f"C({by or 'group'})"
    moved = [p for p in design.controls if p.reads(variables) or set(variables) & set(p.names)]
    x, z = side(design.endogenous), side(design.instruments)
    example = f"{group} + [{x} + {x}:{group} ~ {z} + {z}:{group}]"
    if moved:
        example = f"{side(moved)} * {group} + [{x} ~ {z}]"
    return IdentificationError(
        f"The formula gives {name} the same value in every subgroup, so the answer would be its "
        f"assumption and not a finding. Let it vary: y ~ ... + {example}, with a slope or a "
        "contrast as the target."
    )
