"""Fixed effects, taken out of every column before the moments."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import within

from ..blocks import Array
from ..errors import DataError
from ..formula.factors import rows_of
from ..formula.matrix import ModelMatrix
from ..formula.sample import Sample
from .effects import Effects

_TOLERANCE = 1e-11
# A column of which less than this share is left was spanned by the effects.
_LEFT = 1e-7


def absorb(matrix: ModelMatrix, sample: Sample, names: Sequence[str]) -> tuple[Array, Effects]:
    """The model's columns net of the effects, and the effects."""
    codes = [sample.labels(name, "absorb")[0] for name in names]
    columns = np.empty((matrix.width, sample.nobs))
    for start in range(0, sample.nobs, 8192):
        rows = slice(start, start + 8192)
        columns[:, rows] = matrix.evaluate(rows_of(sample.data, rows))[0]
    means = columns.mean(axis=1)
    columns -= means[:, None]
    spread = np.sqrt(np.einsum("ij,ij->i", columns, columns) / sample.nobs)
    weights = None if sample.weights is None else sample.weights / sample.weights.mean()
    found = within.solve_batch(
        np.array(codes, dtype=np.uint32).T,
        columns[1:].T,
        weights,
        within.LsmrOptions(tol=_TOLERANCE, maxiter=10_000),
    )
    if not all(found.converged):
        raise DataError(
            f"The effects of {', '.join(names)} could not be taken out to full accuracy. Enter the "
            "one with the fewest levels as a C(...) control."
        )
    columns[1:] = found.demeaned.T
    return columns, Effects(names, codes, _LEFT * spread + 1e-13 * np.abs(means))
