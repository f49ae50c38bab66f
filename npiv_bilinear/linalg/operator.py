"""The operator T = Eₙ[ψφ'] and its regularized generalized inverse."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..blocks import Array, Roles
from ..tolerances import ZERO_CORRELATION
from .moments import Moments
from .spaces import RightHandSide, Space, whiten


@dataclass(frozen=True)
class Operator:
    """T in its singular bases, where it is the identity on the controls and diagonal beyond.

    Attributes
    ----------
    controls : Space
        Shared by both sides, and never regularized.
    x_basis, z_basis : Space
        The singular functions v = V'φ of X and u = U'ψ of Z, net of the controls.
    correlations : ndarray
        σ, the canonical correlations, in decreasing order.
    """

    controls: Space
    x_basis: Space
    z_basis: Space
    correlations: Array

    @classmethod
    def between(cls, controls: Space, endogenous: Space, instruments: Space) -> Operator:
        u, values, vt = np.linalg.svd(instruments.images.T @ endogenous.images)
        values = np.where(values < ZERO_CORRELATION, 0, np.minimum(values, 1))
        return cls(controls, endogenous.rotated(vt.T), instruments.rotated(u), values)

    @classmethod
    def of(cls, moments: Moments, roles: Roles, controls: Space) -> Operator:
        return cls.between(
            controls,
            whiten(moments, roles.endogenous, controls),
            whiten(moments, roles.instruments, controls),
        )

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.correlations))

    @property
    def identified(self) -> bool:
        """Whether the instruments move every direction of X."""
        return self.rank == self.x_basis.size

    @cached_property
    def regressors(self) -> Space:
        """All functions of X, the controls included."""
        return self.controls.plus(self.x_basis)

    @cached_property
    def instruments(self) -> Space:
        """All functions of Z, the controls included."""
        return self.controls.plus(self.z_basis)

    @property
    def adjoint(self) -> Operator:
        """T*, which turns the secondary problem into a primary one."""
        return Operator(self.controls, self.z_basis, self.x_basis, self.correlations)

    def gains(self, shares: Array) -> Array:
        """f/σ for a filter f."""
        return shares / np.where(self.correlations > 0, self.correlations, np.inf)

    def solve(self, side: RightHandSide, shares: Array) -> Array:
        """T⁻ of a functional on the Z side: V diag(f/σ) U' beyond the controls."""
        count = len(shares)
        coordinates = self.z_basis.coordinates(side)[:count]
        beyond = (self.x_basis.functions[:, :count] * self.gains(shares)) @ coordinates
        return self.controls.project(side) + beyond
