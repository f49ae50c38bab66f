"""How far further controls move the estimates of linear IV."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Mask
from ..smoothing.search import Search, net_of, span

# A shift matters if it exceeds this many of its own errors, and this share of the estimate's.
_SIGNIFICANT, _MATERIAL = 3, 1 / 2
# With less of the instrument left than this, the further controls have simply replaced it.
_LEAST_LEFT = 0.05


@dataclass(frozen=True)
class Refit:
    """For each target.

    Attributes
    ----------
    shifts, shift_errors : ndarray
        The change in its estimate, and the error of that.
    before, after : ndarray
        The error of the estimate without and with the further controls.
    left : ndarray
        The share of its fitted instrument's sum of squares that they leave.
    """

    shifts: Array
    shift_errors: Array
    before: Array
    after: Array
    left: Array

    @property
    def flagged(self) -> Mask:
        least = np.maximum(_SIGNIFICANT * self.shift_errors, _MATERIAL * self.before)
        return (np.abs(self.shifts) > least) & (self.left >= _LEAST_LEFT)


def refit(search: Search, y: Array, x: Array, fitted: Array, more: Array, targets: Array) -> Refit:
    """`targets` are combinations of the coefficients of `x`, whose instruments are `fitted`.

    Every column is net of the controls that the model has, and `more` are the further ones.
    """

    def fit(basis: Array) -> tuple[Array, Array, Array]:
        instruments = net_of(fitted, basis)
        duals = np.linalg.pinv(instruments @ x.T) @ instruments
        coefficients = duals @ y
        return targets @ coefficients, targets @ duals, net_of(y - coefficients @ x, basis)

    basis = span(more)
    (start, duals, residual), (end, new_duals, new_residual) = fit(basis[:0]), fit(basis)
    before, after = duals * residual, new_duals * new_residual
    shift, old, new = (
        np.array(list(map(search.error, s))) for s in (after - before, before, after)
    )
    left = 1 - np.sum((duals @ basis.T) ** 2, axis=1) / np.sum(duals**2, axis=1)
    return Refit(end - start, shift, old, new, left)
