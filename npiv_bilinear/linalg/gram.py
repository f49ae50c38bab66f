"""A square root of the model matrix's Gram matrix, as accurate as a QR factor of the rows.

Summing products is fast, but squares the condition number. So a column that the others nearly
explain is replaced by its residual on them, formed row by row, and the sums are taken again.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..blocks import Array, Indices
from ..tolerances import LEAST_PIVOT, SAFE_PIVOT, SETTLED, SETTLED_SCALE


@dataclass(frozen=True)
class Preconditioner:
    """Which columns are replaced by residuals, and by which.

    Attributes
    ----------
    replaced : ndarray
        The columns that are replaced, in increasing order.
    functions : ndarray
        Their replacements, as functions of the model matrix.
    steps : tuple
        The regressions that led there, in order: (regressors, columns, coefficients).
    """

    replaced: Indices
    functions: Array
    steps: tuple[tuple[Indices, Indices, Array], ...] = ()

    @classmethod
    def identity(cls, width: int) -> Preconditioner:
        return cls(np.zeros(0, dtype=int), np.zeros((width, 0)))

    def factor(self, gram: Array, limit: int | None = None) -> tuple[Array, Preconditioner | None]:
        """The root of `gram`, and a better preconditioner if that root is not accurate.

        `gram` covers the model's columns and then `functions`. Only the first `limit` columns
        may be replaced.
        """
        width = len(self.functions)
        active = np.arange(width)
        active[self.replaced] = width + np.arange(len(self.replaced))
        all_norms = np.sqrt(np.diag(gram))
        norms, gross = all_norms[active], all_norms[:width].copy()
        gross[self.replaced] = np.abs(self.functions).T @ all_norms[:width]
        settled = norms <= SETTLED * gross
        # Shrunk like this, what may be rounding noise comes last in the pivoting.
        scale = np.where(settled, SETTLED_SCALE * gross, norms)
        scale[scale == 0] = 1
        scaled = gram[np.ix_(active, active)] / scale / scale[:, None]
        upper, pivots, rank, _ = lapack.dpstrf(scaled, tol=LEAST_PIVOT)
        upper, pivots = np.triu(upper[:rank]), pivots - 1

        root = np.empty_like(upper)
        root[:, pivots] = upper * scale[pivots]
        for regressors, columns, coefficients in reversed(self.steps):
            root[:, columns] += root[:, regressors] @ coefficients

        safe = int(np.sum(np.diag(upper) > SAFE_PIVOT))
        rest = pivots[safe:]
        unsafe = safe + np.flatnonzero(~settled[rest] & (rest < (limit or width)))
        if not len(unsafe):
            return root, None
        regressors, columns = pivots[:safe], pivots[unsafe]
        # SciPy's triangular solve would wake a second pool of BLAS threads, which slows NumPy's.
        coefficients = np.linalg.solve(upper[:safe, :safe], upper[:safe, unsafe])
        coefficients *= scale[columns] / scale[regressors, None]
        return root, self._then(regressors, columns, coefficients)

    def _then(self, regressors: Indices, columns: Indices, coefficients: Array) -> Preconditioner:
        transform = np.eye(len(self.functions))
        transform[:, self.replaced] = self.functions
        transform[:, columns] -= transform[:, regressors] @ coefficients
        replaced = np.union1d(self.replaced, columns)
        steps = (*self.steps, (regressors, columns, coefficients))
        return Preconditioner(replaced, transform[:, replaced], steps)
