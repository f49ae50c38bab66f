"""The rules that choose a rank or a penalty from the data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..blocks import Array, Block, Mask, total
from ..covariance.rule import Covariance
from ..covariance.statistics import Products
from ..errors import IdentificationError, OptionError
from ..linalg.equations import Equations
from ..tolerances import EQUAL_CORRELATIONS
from .filters import Cutoff, Filter, Regularization, Shrinkage, Tikhonov, Truncation

_EPSILON = np.finfo(float).eps


def _every_row(block: Block) -> Mask:
    return np.ones(block.size, dtype=bool)


@dataclass(frozen=True)
class RankTest:
    """Which canonical correlations pass for noise. `inside` picks the rows behind `equations`."""

    equations: Equations
    covariance: Covariance
    inside: Callable[[Block], Mask] = _every_row

    @cached_property
    def noise(self) -> Mask:
        """For each k, whether the correlations after the first k pass for noise."""
        operator, rows = self.equations.operator, self.equations.free_rows
        squares = operator.correlations**2
        remaining = np.cumsum((squares / np.maximum(1 - squares, _EPSILON))[::-1])[::-1]
        ranks = np.arange(len(squares))
        freedom = (operator.x_basis.size - ranks) * (operator.z_basis.size - ranks)
        pvalues = special.chdtrc(freedom, rows * remaining / self._design_effects())
        # A spurious direction is rare but ruinous, so the level falls with the sample size.
        return pvalues >= min(0.01, 20 / rows)

    def rank(self, least: int) -> int:
        """The first rank from `least` up at which the remaining correlations pass for noise."""
        most = self.equations.operator.rank
        if least >= most:
            return most
        noise = self.noise[least:]
        return min(least + int(np.argmax(noise)), most) if noise.any() else most

    def default_rank(self) -> int:
        """The tested rank, raised until the linear model's coefficients are half reached."""
        least = max(self.equations.linear.x_basis.size, 1)
        return _half_reaching(self.equations, self.rank(least))

    def _design_effects(self) -> Array:
        """How much dependence and weights inflate the block of T that each rank would drop."""
        moments, operator = self.equations.moments, self.equations.operator
        u, v = operator.z_basis.functions, operator.x_basis.functions
        covariance, inside, count = (
            self.covariance.dependence,
            self.inside,
            len(operator.correlations),
        )
        if covariance.independent and not covariance.rows.weighted:
            return np.ones(count)

        def squares(block: Block) -> Array:
            weights = block.weighted(1.0 * inside(block))
            of_z, of_x = block.values(u) ** 2, block.values(v) ** 2
            return np.array([(of_x * weights) @ of_z.T, (of_x * weights**2) @ of_z.T])

        def clustered(products: Products) -> Array:
            pending = covariance.meat(lambda block: products(block) * inside(block), "diagonal")
            return covariance.run(pending).matrix.reshape(-1, u.shape[1]) * covariance.rows.nobs**2

        plain, summed = total(covariance.rows, squares)
        if not covariance.independent:
            # A few rows of T at a time, since there is a sum for each entry and cluster.
            step = max(1, 512 // u.shape[1])
            starts = range(0, len(summed), step)
            summed = np.vstack(
                [clustered(Products(moments, u, v[:, i : i + step])) for i in starts]
            )
        plain *= moments.weight / moments.nobs
        return np.array(
            [max(summed[k:, k:].sum() / (plain[k:, k:].sum() or 1), 1) for k in range(count)]
        )


@dataclass(frozen=True)
class Tuning:
    """What the rules chose for the whole sample.

    Attributes
    ----------
    choice : "auto", None, Cutoff or Tikhonov
        What the user asked for.
    rank : int
        The rank that the tests use: the cutoff's, or under Tikhonov the default rule's.
    cut_in_noise : bool
        Whether directions were cut although the last one kept is no stronger than noise.
    """

    choice: Regularization
    filter: Filter
    rank: int
    cut_in_noise: bool


def tune(equations: Equations, choice: Regularization, covariance: Covariance) -> Tuning:
    test = RankTest(equations, covariance)
    spectral = choose_filter(test, choice)
    rank = spectral.rank if isinstance(spectral, Truncation) else test.default_rank()
    in_noise = rank < equations.operator.x_basis.size and test.noise[rank - 1]
    return Tuning(choice, spectral, rank, bool(in_noise))


def choose_filter(test: RankTest, choice: Regularization) -> Filter:
    """Settle the numbers of the filter that `choice` asks for."""
    equations, operator = test.equations, test.equations.operator
    if choice is None:
        return Truncation(operator.rank)
    if isinstance(choice, Tikhonov):
        spared, penalty = 0, choice.penalty
        if penalty == "auto":
            spared = _half_reaching(equations, min(equations.linear.x_basis.size, operator.rank))
            penalty = noise_level(equations) ** 2
        riesz = penalty if choice.riesz_penalty is None else choice.riesz_penalty
        return Shrinkage(spared, float(penalty), float(riesz), choice.iterations)
    if isinstance(choice, Cutoff):
        return Truncation(
            test.rank(1) if choice.rank == "auto" else _given_rank(equations, choice.rank)
        )
    if not (isinstance(choice, str) and choice == "auto"):
        raise OptionError(
            f"regularization must be 'auto', None, nb.Cutoff(...) or nb.Tikhonov(...), "
            f"not {choice!r}."
        )
    if not (equations.has_sieve or operator.identified):
        raise IdentificationError(
            f"The model has too few instruments: beyond the controls they identify "
            f"{operator.rank} of {operator.x_basis.size} endogenous columns. Add instruments, or "
            "ask for the least-norm solution, which is not the structural one, with "
            "fit(regularization=None)."
        )
    return Truncation(test.default_rank())


def noise_level(equations: Equations) -> float:
    """(√J + √K)/√n, about the largest canonical correlation of independent noise."""
    sizes = np.array([equations.operator.x_basis.size, equations.instrument_count])
    return float(np.sqrt(sizes / equations.free_rows).sum())


def _half_reaching(equations: Equations, rank: int) -> int:
    """The first rank from `rank` up that holds half of each linear coefficient's representer."""
    operator, linear = equations.operator, equations.linear.x_basis
    if rank == operator.rank:
        return rank
    representers = operator.x_basis.images.T @ linear.images @ linear.functions[linear.kept].T
    reached = np.cumsum(representers**2, axis=0)
    while rank < operator.rank and np.any(reached[rank - 1] < reached[-1] / 2):
        rank += 1
    return rank


def _given_rank(equations: Equations, rank: int) -> int:
    operator = equations.operator
    if rank > operator.rank:
        raise OptionError(
            f"Cutoff(rank={rank}) asks for more than the {operator.rank} directions that the "
            "instruments and the endogenous terms share beyond the controls. Lower the rank."
        )
    values = np.append(operator.correlations, 0)
    if values[rank - 1] - values[rank] < EQUAL_CORRELATIONS:
        raise IdentificationError(
            f"Cutoff(rank={rank}) falls between two equal canonical correlations, so it does not "
            "say which direction to keep. Choose another rank."
        )
    return int(rank)
