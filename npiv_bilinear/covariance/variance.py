"""An estimated covariance, with what intervals need to know about it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..blocks import Array, Mask, ratio
from .statistics import UnitCount


@dataclass(frozen=True)
class Variance:
    """The covariance of some means, or only its diagonal.

    Attributes
    ----------
    factor : float
        The small-sample factor in it.
    effective_df : ndarray or None
        The degrees of freedom of each variance, where leverage is allowed for.
    inflation : ndarray or float
        By what factor each variance grows, if it allows for each cluster's own share.
    unevenness : ndarray or float
        By what factor that cuts the effective number of clusters.
    floored : ndarray or bool
        Whether each is that of independent rows, since a kernel gave less.
    """

    matrix: Array
    count: UnitCount = field(default_factory=UnitCount)
    factor: float = 1.0
    effective_df: Array | None = None
    inflation: Array | float = 1.0
    unevenness: Array | float = 1.0
    floored: Mask | bool = False

    @property
    def diagonal(self) -> Array:
        return self.matrix if self.matrix.ndim == 1 else np.diag(self.matrix)

    @property
    def errors(self) -> Array:
        return np.sqrt(np.where(self.diagonal >= 0, self.diagonal, np.nan))


def with_diagonal(matrix: Array, diagonal: Array) -> Array:
    """With the same correlations. An infinite variance leaves its row and column as they are."""
    scales = np.sqrt(ratio(np.where(diagonal < np.inf, diagonal, np.diag(matrix)), np.diag(matrix)))
    matrix = matrix * np.outer(scales, scales)
    np.fill_diagonal(matrix, diagonal)
    return matrix
