"""What fixed effects leave unknown about a target.

Effects stand for the level of h, and for any function of a variable that they span, whether or not
the formula has that variable's own term. A target is identified only if it is zero on all of
those. Where the formula has the term, `Equations.undetermined` finds the same from the columns.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .blocks import Effect
from .data.absorb import effects_on
from .data.levels import Levels
from .data.partitions import Partitions
from .errors import IdentificationError, OptionError
from .formula import Design
from .functionals import LinearFunctional, Mean, NonlinearFunctional
from .inputs import AbsorbedTerm, Labels
from .linalg.effects import net_of_effects
from .sample import Sample
from .tolerances import LEFT_BY_EFFECTS, VANISHING


def dummy_cells(design: Design, sample: Sample, but: Sequence[str] = ()) -> list[Effect]:
    """Every set of dummies among the controls, `but` those of some variables."""
    dummies = dict.fromkeys(
        subterm.factors
        for subterm in design.controls
        if subterm.factors
        and all(factor.is_categorical for factor in subterm.factors)
        and not subterm.reads(but)
    )
    effects = []
    for factors in dummies:
        shape = [len(factor.categories) for factor in factors]
        codes = np.ravel_multi_index([factor.codes(sample.data) for factor in factors], shape)
        effects.append(Effect.of(np.asarray(codes), math.prod(shape)))
    return effects


def fixed_cells(levels: Sequence[Levels], design: Design, sample: Sample) -> list[Effect]:
    """Those of the absorbed effects, and then those of the dummies."""
    return [own.cells(sample) for own in levels] + dummy_cells(design, sample)


@dataclass(frozen=True)
class FixedEffects:
    """Those of a model: the ones in `absorb`, and any sets of dummies among its controls.

    For a Dask frame `sample` is the pilot, and `partitions` has the rows.
    """

    design: Design
    sample: Sample
    absorb: Sequence[AbsorbedTerm]
    partitions: Partitions | None = None

    @cached_property
    def _absorbed_columns(self) -> list[list[str]]:
        return [term.columns(self.sample.table) for term in self.absorb if term.grouping]

    def span(self, variable: str) -> bool:
        """Whether the effects fit a variable exactly, as states fit a region."""
        sample = self.partitions.in_whole_cells() if self.partitions else self.sample
        effects = effects_on(sample, self.absorb) + dummy_cells(self.design, sample, but=[variable])
        if not effects:
            return False
        values = sample.data[variable]
        if isinstance(values, Labels) or values.dtype.kind not in "biuf":
            # No sum of effects gives these numbers, unless each category has effects of its own.
            values = np.cos(sample.labels(variable, "a target")[0])
        column = np.nan_to_num(np.asarray(values, dtype=float), posinf=0, neginf=0)
        column = column - column.mean()
        left = net_of_effects(effects, column[None], None)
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
