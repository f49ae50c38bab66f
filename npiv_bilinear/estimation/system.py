"""A model's operators and right-hand sides on one set of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..blocks import Array, Block, Indices, Mask, Roles
from ..linalg.moments import Moments
from ..linalg.operator import Operator
from ..linalg.spaces import RightHandSide, Space, whiten


@dataclass(frozen=True)
class Structure:
    """Which columns of the model matrix play which part.

    Attributes
    ----------
    model, linear : Roles
        The model, and the same with its sieves replaced by their variables. They are one
        object if the brackets hold no sieve.
    outcome : int or None
        The column of y; None if the outcome is a functional.
    residual : Roles or None
        Further columns for a⊥ (`endogenous`) and for r⊥ (`instruments`).
    absorbed : int
        The rank of the fixed effects that were taken out beforehand.
    """

    model: Roles
    linear: Roles
    outcome: int | None
    residual: Roles | None = None
    absorbed: int = 0

    @property
    def has_sieve(self) -> bool:
        return self.linear is not self.model


@dataclass(frozen=True)
class Targets:
    """Linear functionals of h.

    Attributes
    ----------
    means : ndarray
        Eₙ[m(W; b)] over each one's subgroup, one target in each column.
    rows : ndarray
        Each one's place among a block's functionals, or −1 if it is the same on every row.
    shares : ndarray
        The share of each one's subgroup.
    """

    means: Array
    rows: Indices
    shares: Array

    @classmethod
    def fixed(cls, means: Array) -> Targets:
        return cls(means, np.full(means.shape[1], -1), np.ones(means.shape[1]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Indices) -> Targets:
        return Targets(self.means[:, which], self.rows[which], self.shares[which])

    def on(self, moments: Moments) -> Targets:
        """The same targets, averaged over other rows."""
        varying = self.rows >= 0
        means, shares = self.means.copy(), self.shares.copy()
        shares[varying] = moments.shares[self.rows[varying]]
        divisor = np.where(shares > 0, shares, 1)[varying]
        means[:, varying] = moments.functionals[:, self.rows[varying]] / divisor
        return Targets(means, self.rows, shares)

    def add_deviations(self, scores: Array, block: Block, function: Array, centre: Array) -> None:
        """Add m(W; function) − centre, scaled up from each subgroup, to `scores`."""
        fixed = self.rows < 0
        offset = np.where(fixed, self.means.T @ function - centre, 0)
        if offset.any():
            scores += offset[:, None]
        for target in np.flatnonzero(~fixed):
            rows = block.functionals[self.rows[target]]
            inside = 1 if rows.mask is None else rows.mask
            scores[target] += rows.apply(function / self.shares[target])
            scores[target] -= centre[target] / self.shares[target] * inside


@dataclass(frozen=True)
class System:
    """Everything that the solve needs, as small matrices."""

    structure: Structure
    moments: Moments

    @cached_property
    def operator(self) -> Operator:
        return Operator.of(self.moments, self.structure.model)

    @cached_property
    def linear(self) -> Operator:
        """The linear model's operator, with the full instruments if its own are too few."""
        if not self.structure.has_sieve:
            return self.operator
        own = Operator.of(self.moments, self.structure.linear, self.operator.controls)
        if own.rank == own.right.size:
            return own
        return Operator.between(own.controls, own.right, self.operator.left)

    @cached_property
    def first_stage(self) -> Operator:
        """The linear model's endogenous columns against all the instruments."""
        if not self.structure.has_sieve:
            return self.operator
        return Operator.between(self.operator.controls, self.linear.right, self.operator.left)

    @cached_property
    def regressors(self) -> Space:
        return self.operator.controls.plus(self.operator.right)

    def fitted_space(self, completed: bool) -> Space:
        """The functions that h is among. The linear completion adds the linear model's."""
        if not completed:
            return self.regressors
        extra = whiten(self.moments, self.structure.linear.endogenous, self.regressors)
        return self.regressors.plus(extra)

    @property
    def outcome(self) -> RightHandSide:
        """g ↦ Eₙ[m̃(W; g)]."""
        if self.structure.outcome is None:
            return RightHandSide(raw=self.moments.functionals[:, -1])
        return RightHandSide(function=self.moments.column(self.structure.outcome))

    @property
    def free_rows(self) -> int:
        """The number of rows, less the controls."""
        return self.moments.nobs - self.operator.controls.size - self.structure.absorbed

    @property
    def df_resid(self) -> int:
        return self.free_rows - self.operator.right.size

    def residual_spaces(self) -> tuple[Space, Space]:
        """The classes in which r⊥ and a⊥ are learnt."""
        instruments = self.operator.controls.plus(self.operator.left)
        regressors, extra = self.regressors, self.structure.residual
        if extra is None:
            return instruments, regressors
        return (
            instruments.plus(whiten(self.moments, extra.instruments, instruments)),
            regressors.plus(whiten(self.moments, extra.endogenous, regressors)),
        )

    def undetermined(self, functionals: Array, null: Array | None = None) -> Mask:
        """Whether each functional tells apart two fits that agree on every row."""
        null = self.regressors.null if null is None else null
        if not null.size:
            return np.zeros(functionals.shape[1], dtype=bool)
        size = np.linalg.norm(self.regressors.functions.T @ functionals, axis=0)
        rounding = 1e-9 * np.abs(null).T @ np.abs(functionals)
        rounding += 1e3 * np.outer(self.moments.noise @ np.abs(null), size)
        return np.any(np.abs(null.T @ functionals) > rounding, axis=0)

    def on(self, moments: Moments) -> System:
        """The same model on other rows."""
        return System(self.structure, replace(moments, noise=self.moments.noise))
