"""The strength of the instruments: every first stage, and the verdict."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..covariance.rule import Covariance
from ..covariance.statistics import Pending
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from .effective_f import homoskedastic_critical
from .first_stage import FirstStage, first_stage, net_columns
from .hypothesis import HypothesisTest
from .rank import cragg_donald, free_instruments


@dataclass(frozen=True)
class Verdict:
    """The F that decides whether the instruments are weak, and what it must reach.

    If the data cannot give that F, `fault` says why.
    """

    statistic: float
    critical: float
    fault: str = ""

    @classmethod
    def of(cls, test: HypothesisTest, fault: str = "") -> Verdict:
        critical = homoskedastic_critical(test.df) if test.df > 0 else math.nan
        return cls(math.nan if fault else test.statistic, critical, fault)

    @property
    def weak(self) -> bool:
        return bool(self.statistic < self.critical or self.fault)


@dataclass(frozen=True)
class Strength:
    """`columns` and `conditional` (Sanderson-Windmeijer) follow the linear model's columns."""

    columns: list[FirstStage]
    conditional: list[HypothesisTest]
    kleibergen_paap: HypothesisTest
    verdict: Verdict


def strength(
    equations: Equations,
    covariance: Covariance,
    regress: Callable[..., Pending[FirstStage]] = first_stage,
) -> Pending[Strength]:
    """The verdict rests on the effective F, or with several columns on the least conditional F."""
    stage, columns = equations.first_stage, net_columns(equations)
    count, instruments = stage.x_basis.size, equations.instrument_count
    own = [regress(equations, covariance, column, instruments) for column in columns.T]
    if count == 1:
        return own[0].then(_of_one_column)
    fitted = stage.z_basis.coordinates(RightHandSide(function=columns))
    fitted /= (scale := equations.moments.norm(columns))
    given, df = [], free_instruments(equations)
    for j in range(count):
        # What is left of a column after two-stage least squares on the other columns.
        mix = np.insert(
            -np.linalg.lstsq(np.delete(fitted, j, 1), fitted[:, j], rcond=None)[0], j, 1
        )
        given.append(regress(equations, covariance, columns @ (mix / scale), df))
    weakest = regress(equations, covariance, stage.x_basis.functions[:, -1], df, count - 1)

    def finish(stages: list[FirstStage]) -> Strength:
        each = stages[count:-1]
        least = min(each, key=lambda s: -1 if s.fault else np.fmin(s.test.statistic, np.inf))
        verdict = Verdict.of(least.test, least.fault)
        return Strength(stages[:count], [part.test for part in each], stages[-1].test, verdict)

    return Pending.all([*own, *given, weakest]).then(finish)


def _of_one_column(stage: FirstStage) -> Strength:
    verdict = Verdict(stage.effective.statistic, stage.effective.required, stage.fault)
    return Strength([stage], [stage.test], stage.test, verdict)


def quick_verdict(equations: Equations) -> Verdict:
    """The verdict under homoskedasticity, which takes no pass over the rows."""
    return Verdict.of(cragg_donald(equations))
