"""How exact the model's columns are, given the floats that the data was stored in."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from ..blocks import Array
from .expressions import Column
from .matrix import ModelMatrix
from .rows import Rows


def rounding_of(values: Array, stored_as: type[np.floating[Any]]) -> float:
    """The largest relative error of a stored value. Whole numbers, such as years, have none."""
    if stored_as is np.float64:
        return 0.0
    unit = float(np.finfo(stored_as).eps) / 2
    return (
        unit
        if np.any((np.abs(values - np.round(values)) > 0) | (np.abs(values) > 1 / unit))
        else 0.0
    )


def stored_precision(matrix: ModelMatrix, data: Rows) -> Array:
    """The relative error in each column of the matrix.

    A column that enters several factors or a sieve counts as exact: x, x² and x³ share one
    rounding error, which cannot make them collinear.
    """
    precision = np.zeros(matrix.width)
    narrow = [n for n in data.inputs if isinstance(n, Column) and n.stored_as is not np.float64]
    if not narrow:
        return precision
    rounding = {node.code: rounding_of(data.numbers(node), node.stored_as) for node in narrow}
    factors = {f for subterm in matrix.subterms for f in subterm.factors if not f.is_categorical}
    uses = Counter(name for factor in factors for name in factor.columns)
    for subterm in matrix.subterms:
        plain = [factor for factor in subterm.factors if factor in factors and not factor.sieves]
        names = [name for factor in plain for name in factor.columns if uses[name] == 1]
        precision[subterm.places] = sum(rounding.get(name, 0.0) for name in names)
    return precision
