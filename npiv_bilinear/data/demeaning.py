"""The call to the `within` library. It is also a script, and so imports nothing of the package."""

from __future__ import annotations

import pickle
import sys
from typing import Any


def demeaned(codes: Any, columns: Any, weights: Any, tolerance: float) -> tuple[Any, bool]:
    """The columns net of the effects, and whether that reached the tolerance."""
    import within

    options = within.LsmrOptions(tol=tolerance, maxiter=10_000)
    solution = within.solve_batch(codes, columns, weights, options)
    return solution.demeaned, all(solution.converged)


if __name__ == "__main__":
    pickle.dump(demeaned(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
