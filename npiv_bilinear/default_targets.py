"""The targets of a model that names none. They never stop a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import NPIVError
from .formula import Call, Column, Design, Node, Subterm, in_order
from .functionals import AverageDerivative, Coefficient, Contrast, LinearFunctional, derivative_of
from .identification import FixedEffects
from .inputs import Labels, text_of
from .operations import Operation
from .sample import Sample

_BATCH_ROWS = 8192


@dataclass(frozen=True, eq=False)
class _Effect(Contrast):
    """The higher of a variable's two values against the lower."""

    @property
    def label(self) -> str:
        return f"effect({self.variables[0]})"

    @property
    def note(self) -> str:
        return " against ".join(
            text_of(side[self.variables[0]]) for side in (self.first, self.second)
        )


@dataclass(frozen=True, eq=False)
class _SlopeInArgument(LinearFunctional):
    """The slope in a sieve's argument, such as ``x.rank()``, as if it were a column of its own."""

    argument: Node

    @property
    def label(self) -> str:
        return f"slope({self.argument.code})"

    @property
    def variables(self) -> list[str]:
        return self.argument.columns

    def moves(self, subterm: Subterm) -> bool:
        return any(_passes_on(factor.node, self.argument) for factor in subterm.factors)

    def _operation(self, subterms: Sequence[Subterm], sample: Sample) -> Operation:
        return derivative_of(list(filter(self.moves, subterms)), sample, self.argument)


def _passes_on(node: Node, argument: Node) -> bool:
    """A lag or a group mean of the argument counts as another variable."""
    return node is argument or (
        not node.is_stored and any(_passes_on(child, argument) for child in node.children)
    )


def default_functionals(
    design: Design, sample: Sample, effects: FixedEffects
) -> dict[str, LinearFunctional]:
    """A slope or an effect for each variable of a sieve term, and a coefficient for the rest."""
    sieves = [s for s in design.ordered if any(f.sieves for f in s.factors) and not s.origin]
    with_sieve = [s for s in design.ordered if s in sieves or design.is_smooth(s)]
    names = dict.fromkeys(n for subterm in with_sieve for f in subterm.factors for n in f.columns)
    # The exogenous variables of smooth are there for the sake of the others.
    own_terms = [*sieves, *(s for s in design.endogenous if not s.origin)]
    hidden = {n for n in names if effects.hide(n) or not any(s.reads([n]) for s in own_terms)}
    summaries = {n: [] if n in hidden else _summaries(n, design, sample) for n in names}
    defaults: dict[str, LinearFunctional] = {}
    for subterm in design.ordered:
        own = [name for name in names if subterm.reads([name])]
        functionals = [f for name in own for f in summaries[name] if _speaks_for(f, subterm)]
        defaults |= {functional.label: functional for functional in functionals}
        # These coefficients would depend on how a sieve is centred.
        is_tied = subterm in with_sieve or any(
            set(subterm.factors) < set(other.factors) for other in with_sieve
        )
        if not functionals and not is_tied:
            defaults |= {name: Coefficient(name) for name in subterm.names}
    return defaults


def _speaks_for(functional: LinearFunctional, subterm: Subterm) -> bool:
    return functional.moves(subterm) if isinstance(functional, _SlopeInArgument) else True


def _summaries(name: str, design: Design, sample: Sample) -> list[LinearFunctional]:
    """The column's effect or slope; or, where it has neither, those in its sieves' arguments."""
    levels = few_levels(sample.data[name])
    if len(levels) == 1:
        return []
    for factor in (f for s in design.endogenous if design.is_smooth(s) for f in s.factors):
        if (
            isinstance(factor.node, Column)
            and factor.columns == [name]
            and len(factor.categories) > 2
        ):
            first, *others = factor.categories.tolist()
            return [Contrast({name: level}, {name: first}) for level in others]
    own = _Effect({name: levels[1]}, {name: levels[0]}) if levels else AverageDerivative(name)
    if _exists(own, design, sample):
        return [own]
    sieves = (sieve for subterm in design.ordered for f in subterm.factors for sieve in f.sieves)
    arguments = dict.fromkeys(n for sieve in sieves for n in sieve.variables if name in n.columns)
    slopes = (_SlopeInArgument(argument) for argument in arguments)
    return [slope for slope in slopes if _exists(slope, design, sample)]


def few_levels(values: Any) -> list[Any]:
    """The values in their order, if there are at most two."""
    if isinstance(values, Labels):
        levels = (values.present() if values.declared else in_order(values.present())).tolist()
        return levels if len(levels) <= 2 else []
    low, high = values.min().item(), values.max().item()
    return sorted({low, high}) if np.all((values == low) | (values == high)) else []


def _exists(functional: LinearFunctional, design: Design, sample: Sample) -> bool:
    """Whether the functional is defined on every row. Only an expression can fail on a few."""
    subterms = [s for s in design.regressor_side if s.reads(functional.variables)]
    nodes = [node for s in subterms for factor in s.factors for node in factor.node.walk()]
    try:
        operation = functional.operation(design.regressor_side, sample)
        if any(isinstance(node, Call) for node in nodes):
            for batch in sample.data.batches(_BATCH_ROWS):
                operation(batch)
    except NPIVError:
        return False
    return True
