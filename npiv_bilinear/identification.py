"""What fixed effects leave unknown about a target.

Effects stand for the level of h, and for any function of a variable that they span, whether or not
the formula has that variable's own term. A target is identified only if it is zero on all of
those. Where the formula has the term, `Equations.undetermined` finds the same from the columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .blocks import Indices
from .data.absorb import net_of_effects
from .errors import IdentificationError, OptionError
from .formula import Design
from .functionals import LinearFunctional, Mean, NonlinearFunctional
from .inputs import Labels, crossed
from .sample import Sample
from .tolerances import LEFT_BY_EFFECTS, VANISHING


def dummy_cells(design: Design, sample: Sample, but: Sequence[str] = ()) -> list[Indices]:
    """Each row's cell in every set of dummies among the controls, `but` those of some variables."""
    dummies = dict.fromkeys(
        subterm.factors
        for subterm in design.controls
        if subterm.factors
        and all(factor.is_categorical for factor in subterm.factors)
        and not subterm.reads(but)
    )
    return [crossed([f.codes(sample.data) for f in factors]) for factors in dummies]


@dataclass(frozen=True)
class FixedEffects:
    """Those of a model: the ones in `absorb`, and any sets of dummies among its controls."""

    design: Design
    sample: Sample
    absorb: Sequence[str]

    @cached_property
    def _absorbed_columns(self) -> list[list[str]]:
        return [list(self.sample.table.crossed(name)) for name in self.absorb]

    def _cells(self, variable: str) -> list[Indices]:
        """Each row's cell in every effect, but for the dummies of `variable` itself."""
        absorbed = [self.sample.labels(name, "absorb")[0] for name in self.absorb]
        return absorbed + dummy_cells(self.design, self.sample, but=[variable])

    def span(self, variable: str) -> bool:
        """Whether the effects fit a variable exactly, as states fit a region."""
        if not (cells := self._cells(variable)):
            return False
        values = self.sample.data[variable]
        if isinstance(values, Labels) or values.dtype.kind not in "biuf":
            # No sum of effects gives these numbers, unless each category has effects of its own.
            values = np.cos(self.sample.labels(variable, "a target")[0])
        column = np.nan_to_num(np.asarray(values, dtype=float), posinf=0, neginf=0)
        column = column - column.mean()
        left = net_of_effects(["the model"], cells, column[None], None)
        return bool(np.linalg.norm(left) < VANISHING * LEFT_BY_EFFECTS * np.linalg.norm(column))

    def hide(self, variable: str) -> bool:
        """Whether they stand for a variable's own term, which the formula lacks."""
        if any(variable in columns for columns in self._absorbed_columns):
            return True
        reading = (part for part in self.design.ordered if part.reads([variable]))
        alone = any(all(set(f.columns) <= {variable} for f in part.factors) for part in reading)
        return not alone and self.span(variable)

    def check(self, name: str, functional: LinearFunctional) -> None:
        """Refuse a target that is not zero on what the effects stand for."""
        if self.absorb and self._needs_level(functional):
            raise OptionError(
                f"{name} depends on the level of h or on the absorbed effects, which absorb= "
                "leaves unknown. Use a coefficient, slope, shift or contrast in another variable, "
                "or a plain Mean; or enter the effects as C(...) controls."
            )
        known = dict.fromkeys(n for s in self.design.ordered for f in s.factors for n in f.columns)
        for variable in functional.may_move(list(known)):
            if self.hide(variable) and functional.responds_to([variable], self.sample):
                raise IdentificationError(
                    f"The data cannot determine {name}: it changes {variable!r}, whose own effect "
                    "cannot be told from the fixed effects. Report the coefficient of its "
                    "interaction, or use coarser effects."
                )

    def _needs_level(self, functional: LinearFunctional) -> bool:
        """The mean of h over all the rows is that of y, and so is known."""
        if isinstance(functional, NonlinearFunctional):
            return True
        whole = isinstance(functional, Mean) and functional.is_over_all_rows
        if not whole and functional.responds_to([], self.sample):
            return True
        return any(functional.responds_to(own, self.sample) for own in self._absorbed_columns)
