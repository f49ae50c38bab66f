"""The operator T = Eₙ[ψφ'] and its regularized generalized inverse."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Roles
from .moments import Moments
from .spaces import RightHandSide, Space, whiten

# Canonical correlations below this are zeros that rounding has moved.
_ZERO = 1e-9


@dataclass(frozen=True)
class Operator:
    """T in its singular bases, where it is the identity on the controls and diagonal beyond.

    Attributes
    ----------
    controls : Space
        Shared by both sides, and never regularized.
    right, left : Space
        The singular functions v = V'φ of X and u = U'ψ of Z, net of the controls.
    singular_values : ndarray
        σ, the canonical correlations, in decreasing order.
    """

    controls: Space
    right: Space
    left: Space
    singular_values: Array

    @classmethod
    def between(cls, controls: Space, endogenous: Space, instruments: Space) -> Operator:
        u, values, vt = np.linalg.svd(instruments.images.T @ endogenous.images)
        values = np.where(values < _ZERO, 0, np.minimum(values, 1))
        return cls(controls, endogenous.rotated(vt.T), instruments.rotated(u), values)

    @classmethod
    def of(cls, moments: Moments, layout: Roles, controls: Space | None = None) -> Operator:
        controls = controls or whiten(moments, layout.controls)
        return cls.between(
            controls,
            whiten(moments, layout.endogenous, controls),
            whiten(moments, layout.instruments, controls),
        )

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.singular_values))

    @property
    def adjoint(self) -> Operator:
        """T*, which turns the secondary problem into a primary one."""
        return Operator(self.controls, self.left, self.right, self.singular_values)

    def gains(self, shares: Array) -> Array:
        """f/σ for a filter f."""
        return shares / np.where(self.singular_values > 0, self.singular_values, np.inf)

    def solve(self, load: RightHandSide, gains: Array) -> Array:
        """T⁻ of a functional on the Z side: V diag(gains) U' beyond the controls."""
        count = len(gains)
        beyond = (self.right.functions[:, :count] * gains) @ self.left.coordinates(load)[:count]
        return self.controls.project(load) + beyond
