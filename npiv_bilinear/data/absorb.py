"""Fixed effects, taken out of every column before the moments."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import tolerances
from ..blocks import Array, Indices
from ..errors import DataError
from ..formula import Design
from ..sample import Sample
from . import demeaning
from .effects import Effects

_threads_are_lost = False


def _after_fork() -> None:
    """A fork copies the solver's pool of threads but not the threads, and would wait for ever."""
    global _threads_are_lost
    _threads_are_lost = "within" in sys.modules


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def absorb(design: Design, sample: Sample, names: Sequence[str]) -> tuple[Array, Effects]:
    """The model's columns net of the effects, and the effects."""
    codes = [sample.labels(name, "absorb")[0] for name in names]
    columns = np.empty((design.matrix.width, sample.nobs))
    for batch in sample.data.batches(8192):
        columns[:, batch.positions] = design.matrix.evaluate(batch)[0]
    means = columns.mean(axis=1)
    # The constant stays, orthogonal to all else, for the targets that are levels.
    columns[1:] -= means[1:, None]
    spread = np.sqrt(np.einsum("ij,ij->i", columns, columns) / sample.nobs)
    columns[1:] = net_of_effects(names, codes, columns[1:], sample.total_weights)
    noise = tolerances.LEFT_BY_EFFECTS * spread + tolerances.LEFT_BY_MEAN * np.abs(means)
    return columns, Effects(names, codes, noise, np.hypot(means, spread))


def net_of_effects(
    names: Sequence[str], codes: Sequence[Indices], columns: Array, weights: Array | None
) -> Array:
    """The residuals of each row of `columns` on the effects."""
    weights = None if weights is None else weights / weights.mean()
    solve = _in_a_new_process if _threads_are_lost else demeaning.demeaned
    residuals, converged = solve(
        np.array(codes, dtype=np.uint32).T, columns.T, weights, tolerances.DEMEANING
    )
    if not converged:
        raise DataError(
            f"The effects of {', '.join(names)} could not be taken out to full accuracy. Enter the "
            "one with the fewest levels as a C(...) control."
        )
    return residuals.T


def _in_a_new_process(*arguments: Any) -> tuple[Array, bool]:
    command = [sys.executable, "-P", demeaning.__file__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    answer = subprocess.check_output(command, input=pickle.dumps(arguments), env=environment)
    return pickle.loads(answer)
