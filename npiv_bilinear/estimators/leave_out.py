"""The jackknife estimator for many instruments, which keeps each row out of its own first stage."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..blocks import Array, Block, Source, total
from ..errors import IdentificationError
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import Functionals
from ..tolerances import FULL_LEVERAGE, SINGULAR
from .fit import Fit, Product


@dataclass(frozen=True)
class Ujive:
    """Kolesár's (2013) unbiased jackknife IV, with an error valid under heterogeneous effects.

    A row's instrument is its leave-one-out prediction from Z, less that from the controls. The
    outcome and the regressors enter net of the controls, so that adding a multiple of a control
    to y changes nothing. The fit's dual is the controls' part alone, since those instruments are
    not functions of Z.
    """

    rows: Source
    name: ClassVar[str] = "ujive"

    def fit(self, equations: Equations, targets: Functionals) -> Fit:
        operator, controls = equations.operator, equations.operator.controls
        regressors, count = operator.x_basis.functions, operator.x_basis.size
        controlled, basis = controls.project(equations.outcome), operator.instruments.functions
        both = np.column_stack([regressors, equations.y - controlled])
        errors = regressors - operator.z_basis.project(RightHandSide(function=regressors))
        jackknife = _Jackknife(basis, controls.size, regressors, errors, self.rows.nobs)

        def sums(block: Block) -> Array:
            functions = block.values(basis)
            instruments, narrow, wide = jackknife.instruments(block, functions)
            rows = [instruments, functions[: controls.size] * narrow, functions * wide]
            return np.vstack(rows) @ block.weighted(block.values(both)).T

        found = total(self.rows, sums) / self.rows.nobs
        if np.linalg.cond(found[:count, :count]) > 1 / SINGULAR:
            raise IdentificationError("UJIVE is undefined: no row's first stage has other rows.")
        inverse = np.linalg.inv(found[:count, :count])
        slopes = inverse @ found[:count, count]
        function = controlled + regressors @ slopes
        narrow, wide = np.split(found[count:] @ np.append(-slopes, 1), [controls.size])
        residual, projected = equations.y - function, basis @ wide - controls.functions @ narrow
        dual = controls.project(RightHandSide(targets.means))
        mix = operator.x_basis.coordinates(RightHandSide(targets.means)).T @ inverse
        return Fit(
            estimator=self,
            equations=equations,
            targets=targets,
            estimates=targets.means.T @ function,
            function=function,
            dual=dual,
            instruments=operator.z_basis.functions[:, :count],
            plugged=function,
            terms=[Product(dual, residual), _JackknifeTerm(jackknife, mix, residual, projected)],
        )


@dataclass(frozen=True)
class _Jackknife:
    """`basis` is orthonormal for Z, its `controls` first; `errors` are those of the first stage."""

    basis: Array
    controls: int
    regressors: Array
    errors: Array
    nobs: int

    def instruments(self, block: Block, functions: Array) -> tuple[Array, Array, Array]:
        """The instruments, and 1/(1 − leverage) on the controls and on all of Z."""
        squares = functions**2
        narrow = block.weighted(squares[: self.controls].sum(axis=0)) / self.nobs
        wide = narrow + block.weighted(squares[self.controls :].sum(axis=0)) / self.nobs
        # A row alone in its cell of Z has no prediction from the others, and gets no instrument.
        usable = wide < 1 - FULL_LEVERAGE
        narrow, wide = (usable / np.where(usable, 1 - leverage, 1) for leverage in (narrow, wide))
        return (
            block.values(self.regressors) * narrow - block.values(self.errors) * wide,
            narrow,
            wide,
        )


@dataclass(frozen=True)
class _JackknifeTerm:
    """The estimate solves x'G'e = 0, so a row counts through both Gx and G'e."""

    jackknife: _Jackknife
    mix: Array
    residual: Array
    projected: Array

    def __call__(self, block: Block) -> Array:
        jackknife, e = self.jackknife, block.values(self.residual)
        instruments, narrow, wide = jackknife.instruments(block, block.values(jackknife.basis))
        transposed = e * (narrow - wide) + block.values(self.projected)
        return self.mix @ (instruments * e + block.values(jackknife.errors) * transposed)
