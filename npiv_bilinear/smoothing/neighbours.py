"""Whether a function of the controls that the search has missed still biases the estimate."""

from __future__ import annotations

import numpy as np
from scipy import sparse, special
from scipy.spatial import KDTree

from ..blocks import Array
from .search import Search

_NEIGHBOURS, _LEVEL = 30, 0.01


def is_settled(search: Search, controls: Array, duals: Array, residual: Array) -> bool:
    """Such a function is in the `duals` and in the `residual`, and is alike on nearby rows.

    So one row's dual covaries with its neighbours' residuals, whatever that function's form.
    """
    count = min(_NEIGHBOURS, search.count // 4) + 1
    # Neighbours that are up to thrice as far as the nearest serve as well, and are found quickly.
    nearest = KDTree(controls.T).query(controls.T, range(1, count + 1), eps=2)[1].ravel()
    rows = np.arange(search.count).repeat(count)
    links = sparse.coo_array((1.0 * (rows != nearest), (rows, nearest)), (search.count,) * 2)
    scores = duals * (links @ residual + links.T @ residual)
    critical = -special.ndtri(_LEVEL / 2 / len(scores))
    return all(abs(score.sum()) <= critical * search.error(score) for score in scores)
