"""The rules that choose a rank or a penalty from the data."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from ..blocks import Array, Mask
from ..errors import IdentificationError, OptionError
from .filters import Cutoff, Filter, Regularization, Tikhonov
from .system import System

# Gives the design effect of the block that each rank would drop.
DesignEffects = Callable[[System], Array]


def choose_filter(system: System, choice: Regularization, effects: DesignEffects) -> Filter:
    """Settle the numbers of the filter that `choice` asks for."""
    operator = system.operator
    if choice is None:
        return Filter(operator.rank)
    if isinstance(choice, Tikhonov):
        whole, penalty = 0, choice.penalty
        if penalty == "auto":
            whole = _half_reaching(system, min(system.linear.right.size, operator.rank))
            root = np.sqrt(operator.right.size) + np.sqrt(operator.left.size)
            penalty = float(root**2 / system.free_rows)
        riesz = penalty if choice.riesz_penalty is None else choice.riesz_penalty
        return Filter(whole, float(penalty), float(riesz), choice.iterations)
    if isinstance(choice, Cutoff):
        if choice.rank == "auto":
            return Filter(_tested_rank(system, 1, effects))
        return Filter(_given_rank(system, choice.rank))
    if not (isinstance(choice, str) and choice == "auto"):
        raise OptionError(
            f"regularization must be 'auto', None, nb.Cutoff(...) or nb.Tikhonov(...), "
            f"not {choice!r}."
        )
    if not system.structure.has_sieve and operator.rank < operator.right.size:
        raise IdentificationError(
            f"The model has too few instruments: beyond the controls they identify "
            f"{operator.rank} of {operator.right.size} endogenous columns. Add instruments, or ask "
            "for the least-norm solution, which is not the structural one, with "
            "fit(regularization=None)."
        )
    return Filter(default_rank(system, effects))


def default_rank(system: System, effects: DesignEffects) -> int:
    """The rank test, raised until the linear model's coefficients are half reached."""
    return _half_reaching(system, _tested_rank(system, max(system.linear.right.size, 1), effects))


def _half_reaching(system: System, rank: int) -> int:
    """The first rank from `rank` up that holds half of each linear coefficient's representer."""
    operator, linear = system.operator, system.linear.right
    if rank == operator.rank:
        return rank
    representers = operator.right.images.T @ linear.images @ linear.functions[linear.kept].T
    reached = np.cumsum(representers**2, axis=0)
    while rank < operator.rank and np.any(reached[rank - 1] < reached[-1] / 2):
        rank += 1
    return rank


def _tested_rank(system: System, least: int, effects: DesignEffects) -> int:
    """The first rank from `least` up at which the remaining correlations look like noise."""
    most = system.operator.rank
    if least >= most:
        return most
    noise = looks_like_noise(system, effects)[least:]
    return min(least + int(np.argmax(noise)), most) if noise.any() else most


def looks_like_noise(system: System, effects: DesignEffects) -> Mask:
    """For each k, whether the correlations after the first k pass for noise in the rank test."""
    operator, rows = system.operator, system.free_rows
    squares = operator.singular_values**2
    remaining = np.cumsum((squares / np.maximum(1 - squares, 1e-16))[::-1])[::-1]
    ranks = np.arange(len(squares))
    freedom = (operator.right.size - ranks) * (operator.left.size - ranks)
    pvalues = special.chdtrc(freedom, rows * remaining / effects(system))
    # A spurious direction is rare but ruinous, so the level falls with the sample size.
    return pvalues >= min(0.01, 20 / rows)


def _given_rank(system: System, rank: int) -> int:
    operator = system.operator
    if rank > operator.rank:
        raise OptionError(
            f"Cutoff(rank={rank}) asks for more than the {operator.rank} directions that the "
            "instruments and the endogenous terms share beyond the controls. Lower the rank."
        )
    values = np.append(operator.singular_values, 0)
    if values[rank - 1] - values[rank] < 1e-10:
        raise IdentificationError(
            f"Cutoff(rank={rank}) falls between two equal canonical correlations, so it does not "
            "say which direction to keep. Choose another rank."
        )
    return int(rank)
