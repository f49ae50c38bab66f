"""How exact the model's columns are, given the floats that the data was stored in."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..blocks import Array, Mask, Roles
from ..linalg.moments import Moments
from ..linalg.spaces import whiten
from .expressions import Column
from .matrix import ModelMatrix
from .rows import Rows


def rounding_of(values: Array, stored_as: type[np.floating[Any]]) -> float:
    """The largest relative error of a stored value. Whole numbers, such as years, have none."""
    if stored_as is np.float64:
        return 0.0
    unit = float(np.finfo(stored_as).eps) / 2
    is_rounded = (np.abs(values - np.round(values)) > 0) | (np.abs(values) > 1 / unit)
    return unit if is_rounded.any() else 0.0


@dataclass(frozen=True)
class Precision:
    """The relative error of each column of the model matrix.

    x, x² and x³ share one rounding error, which cannot make them collinear. So where a variable
    enters several factors, its error is `shared`: it counts for the plain x alone, and only to
    judge whether other variables span x.
    """

    errors: Array
    shared: Mask

    @classmethod
    def of(cls, matrix: ModelMatrix, data: Rows) -> Precision:
        precision = cls(np.zeros(matrix.width), np.zeros(matrix.width, dtype=bool))
        narrow = [n for n in data.inputs if isinstance(n, Column) and n.stored_as is not np.float64]
        if not narrow:
            return precision
        rounding = {node.code: rounding_of(data.numbers(node), node.stored_as) for node in narrow}
        factors = {f for part in matrix.subterms for f in part.factors if not f.is_categorical}
        uses = Counter(name for factor in factors for name in factor.columns)
        for subterm in matrix.subterms:
            plain = [f for f in subterm.factors if f in factors and not f.sieves]
            names = [name for factor in plain for name in factor.columns]
            if len(subterm.factors) == len(plain) == 1 and isinstance(plain[0].node, Column):
                precision.shared[subterm.places] = uses[names[0]] > 1
            else:
                names = [name for name in names if uses[name] == 1]
            precision.errors[subterm.places] = sum(rounding.get(name, 0.0) for name in names)
        return precision

    def added_to(self, moments: Moments, sizes: Array, roles: Roles) -> Moments:
        """`moments` with these errors in its noise. `sizes` are the columns' root mean squares."""
        stored = self.errors * sizes
        noise = moments.noise + np.where(self.shared, 0, stored)
        if stored[self.shared].any():
            trial = replace(moments, noise=moments.noise + stored)
            controls = whiten(trial, roles.controls)
            sides = (
                whiten(trial, side, controls) for side in (roles.endogenous, roles.instruments)
            )
            for space in (controls, *sides):
                enough = trial.noise @ np.abs(space.null)
                rounded = stored[space.dropped] > 0
                noise[space.dropped[rounded]] = enough[rounded]
        return replace(moments, noise=noise)
