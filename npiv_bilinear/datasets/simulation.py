"""Draw a sample from a design."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import check_choice, check_count
from ..model import NPIV
from ..results import NPIVResults
from .designs import DESIGNS, SimulationDesign


@dataclass(frozen=True, repr=False)
class Simulation:
    """A simulated sample, with the model to fit and the two true values of its target.

    Attributes
    ----------
    data : DataFrame
    formula : str
    estimand : float
        What the estimate converges to, as the sample and the bases grow: the paper's Ψ.
    structural : float
        The causal answer: the target of the function that made the outcome, averaged over people
        where effects differ. It equals `estimand` when the instruments identify it.
    design : SimulationDesign
        Its ``description``, ``target``, and the structural ``curve`` where there is one.
    """

    data: pd.DataFrame
    formula: str
    estimand: float
    structural: float
    design: SimulationDesign

    @property
    def truth(self) -> float:
        """The `estimand`."""
        return self.estimand

    @property
    def fit_options(self) -> Mapping[str, Any]:
        return self.design.fit_options

    def model(self) -> NPIV:
        """The design's model, with its one target."""
        design = self.design
        return NPIV.from_formula(
            self.formula, self.data, targets=[design.target], weights=design.weights
        )

    def fit(self, **options: Any) -> NPIVResults:
        """Fit `model` with the design's covariance."""
        return self.model().fit(**{**self.fit_options, **options})

    def __repr__(self) -> str:
        return (
            f"<Simulation of {self.formula}; {len(self.data):,} rows; "
            f"estimand {self.estimand:.4g}, structural value {self.structural:.4g}>"
        )


def simulate(name: str, n: int = 2000, seed: Any = 0, violation: float | None = None) -> Simulation:
    """Draw `n` rows from one of `DESIGNS`.

    Parameters
    ----------
    name : str
    n : int
    seed : int or anything that ``numpy.random.default_rng`` takes
    violation : float, optional
        For a design with a violation of its own, its size; 1 by default. Any other design gains
        an instrument ``invalid``, unrelated to x, with this direct effect on the outcome; none by
        default. That breaks the primary equation and leaves both truths as they are.

    Examples
    --------
    A coverage experiment:

    >>> samples = [simulate("direct_effects", n=500, seed=seed) for seed in range(200)]
    >>> lower, upper = np.array([sample.fit().conf_int().iloc[0] for sample in samples]).T
    >>> coverage = np.mean((lower <= samples[0].estimand) & (samples[0].estimand <= upper))
    """
    check_choice("name", name, list(DESIGNS))
    check_count("n", n, 1)
    design, rng = DESIGNS[name], np.random.default_rng(seed)
    columns, (estimand, structural) = design.draw(n, rng, 1.0 if violation is None else violation)
    formula = design.formula
    if violation and not design.violates:
        outcome, columns["invalid"] = formula.partition(" ")[0], rng.standard_normal(n)
        columns[outcome] = columns[outcome] + violation * columns["invalid"]
        formula = f"{formula[:-1]} + invalid]"
    return Simulation(pd.DataFrame(columns), formula, float(estimand), float(structural), design)
