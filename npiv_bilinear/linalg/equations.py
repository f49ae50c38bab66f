"""The IV equations on one set of rows, as small matrices."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..blocks import Array, Indices, Mask, Roles
from ..errors import UnavailableError
from ..tolerances import CANCELLED, SAME_VALUE, UNDETERMINED
from .moments import Moments
from .operator import Operator
from .spaces import RightHandSide, Space, whiten


@dataclass(frozen=True)
class ProjectedInstruments:
    """Instruments that have no columns of their own: their terms, and the rank of all."""

    name: str
    count: int


@dataclass(frozen=True)
class Equations:
    """T h = r, for the model and for its linear version.

    Attributes
    ----------
    outcome : RightHandSide
        r, as the functional g ↦ Eₙ[m̃(W; g)].
    operator, linear : Operator
        T for the model, and for the same with each sieve in the brackets replaced by its
        variables. The linear model takes the full instruments if its own are too few.
    roles, linear_roles : Roles
        The columns of each. They are one object if the brackets hold no sieve.
    residual_roles : Roles or None
        Further columns for a⊥ (`endogenous`) and for r⊥ (`instruments`).
    absorbed : int
        The rank of the fixed effects that were taken out beforehand.
    projected : ProjectedInstruments or None
        For judges, where Z holds only the projections of x and y on the instruments.
    dummies : ndarray or None
        The controls that are fixed effects, with the intercept; None if there are none.
    penalised : bool
        Whether a penalty determines all of X but the linear model's columns, as in ``smooth``.
    """

    moments: Moments
    outcome: RightHandSide
    operator: Operator
    linear: Operator
    roles: Roles
    linear_roles: Roles
    residual_roles: Roles | None = None
    absorbed: int = 0
    projected: ProjectedInstruments | None = None
    dummies: Indices | None = None
    penalised: bool = False

    @classmethod
    def of(
        cls,
        moments: Moments,
        outcome: RightHandSide,
        roles: Roles,
        linear_roles: Roles,
        residual_roles: Roles | None = None,
        absorbed: int = 0,
    ) -> Equations:
        """Whiten the bases and take the SVDs."""
        controls = whiten(moments, roles.controls)
        operator = linear = Operator.of(moments, roles, controls)
        if linear_roles is not roles:
            linear = Operator.of(moments, linear_roles, controls)
            if not linear.identified:
                linear = Operator.between(controls, linear.x_basis, operator.z_basis)
        return cls(
            moments, outcome, operator, linear, roles, linear_roles, residual_roles, absorbed
        )

    def on(self, moments: Moments) -> Equations:
        """The same model on other rows."""
        self.require_columns("A fit to a part of the rows")
        outcome = self.outcome if self.has_y else RightHandSide(moments.outcome)
        moments = replace(moments, noise=self.moments.noise)
        roles = self.roles, self.linear_roles, self.residual_roles
        return self.of(moments, outcome, *roles, self.absorbed)

    def less(self, function: Array) -> Equations:
        """The equations for the outcome y − `function`."""
        return replace(self, outcome=self.outcome.less(function))

    def through(self, operator: Operator) -> Equations:
        """The same outcome, with other regressors or instruments."""
        return replace(self, operator=operator, residual_roles=None)

    @property
    def instrument_count(self) -> int:
        """The rank of the instruments, net of the controls."""
        return self.projected.count if self.projected else self.operator.z_basis.size

    def require_columns(self, purpose: str) -> None:
        if self.projected:
            raise UnavailableError(
                f"{purpose} needs a column for each instrument, and {self.projected.name} has too "
                "many levels to be given them. Up to 5,000 are built if you name a contrast, as "
                "in C(judge, Treatment)."
            )

    @property
    def has_sieve(self) -> bool:
        return self.linear_roles is not self.roles

    @property
    def instrumented(self) -> bool:
        """False for a regression, whose regressors are their own instruments."""
        return self.roles.instruments is not self.roles.endogenous

    @property
    def has_y(self) -> bool:
        """Whether m̃(W; g) is Y·g(Z), so that there are residuals."""
        return self.outcome.raw is None

    @property
    def y(self) -> Array:
        if not self.has_y or self.outcome.function is None:
            raise UnavailableError("This needs an outcome y, and the model has a functional.")
        return self.outcome.function

    @property
    def linear_regressors(self) -> bool:
        """Whether X is linear and identified, as the classical estimators and sets need."""
        same = self.linear.x_basis.size == self.operator.x_basis.size and self.holds_line
        return same and self.operator.identified and self.has_y and self.instrumented

    @property
    def holds_line(self) -> bool:
        """Whether the linear model's regressors are functions of X."""
        line = self.linear.x_basis
        if not self.has_sieve:
            return True
        explained = np.sum((self.operator.x_basis.images.T @ line.images) ** 2)
        return bool(explained >= (1 - SAME_VALUE) * line.size)

    @property
    def has_one_regressor(self) -> bool:
        return self.linear_regressors and self.operator.x_basis.size == 1

    @cached_property
    def first_stage(self) -> Operator:
        """The linear model's endogenous columns against all the instruments."""
        if not self.has_sieve:
            return self.operator
        return Operator.between(self.operator.controls, self.linear.x_basis, self.operator.z_basis)

    @cached_property
    def dummy_functions(self) -> Array:
        """An orthonormal basis of the `dummies`."""
        if self.dummies is None:
            return self.operator.controls.functions[:, :0]
        return whiten(self.moments, self.dummies).functions

    def levels(self, functionals: Array) -> Array:
        """How many times each functional has the mean of y, which absorbed effects take from h."""
        return functionals[0] * bool(self.absorbed)

    @property
    def free_rows(self) -> int:
        """The number of rows, less the controls."""
        return self.moments.nobs - self.operator.controls.size - self.absorbed

    @property
    def df_resid(self) -> int:
        return self.free_rows - self.operator.x_basis.size

    def residual_spaces(self) -> tuple[Space, Space]:
        """The classes in which r⊥ and a⊥ are learnt."""
        instruments, regressors = self.operator.instruments, self.operator.regressors
        if (extra := self.residual_roles) is None:
            return instruments, regressors
        return (
            instruments.plus(whiten(self.moments, extra.instruments, instruments)),
            regressors.plus(whiten(self.moments, extra.endogenous, regressors)),
        )

    def undetermined(self, functionals: Array, null: Array | None = None) -> Mask:
        """Whether each functional tells apart two fits that agree on every row."""
        regressors = (self.linear if self.penalised else self.operator).regressors
        null = regressors.null if null is None else null
        if not null.size:
            return np.zeros(functionals.shape[1], dtype=bool)
        size = np.linalg.norm(regressors.functions.T @ functionals, axis=0)
        rounding = CANCELLED * np.abs(null).T @ np.abs(functionals)
        rounding += UNDETERMINED * np.outer(self.moments.noise @ np.abs(null), size)
        return np.any(np.abs(null.T @ functionals) > rounding, axis=0)
