"""P-values that control the familywise error rate over several outcomes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse, special

from ..blocks import Array, Indices, by_rows, ratio
from ..covariance.by_cluster import CLUSTER_SIGNS
from ..covariance.kinds import Clustered
from ..estimation import Estimation
from ..inputs import label_ids


def holm(pvalues: Array) -> Array:
    """Valid under any dependence between the tests."""
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1)


def romano_wolf(pvalues: Array, correlation: Array, draws: int, seed: int) -> Array:
    """The step-down on normal draws. Each t is the normal quantile of its own p-value.

    That keeps each fit's allowance for few clusters and weak instruments. The answer lies between
    the p-value itself and Holm's, as it would with infinitely many draws.
    """
    order, (values, vectors) = np.argsort(pvalues), np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    root = ratio(root, np.linalg.norm(root, axis=0))
    normals = np.abs(np.random.default_rng(seed).standard_normal((draws, len(order))) @ root)
    largest = np.maximum.accumulate(normals[:, order[::-1]], axis=1)[:, ::-1]
    reached = (1 + np.sum(largest >= -special.ndtri(pvalues[order] / 2), axis=0)) / (draws + 1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.maximum(reached, pvalues[order]))
    return np.minimum(adjusted, holm(pvalues))


def correlation(runs: Sequence[Estimation], targets: Sequence[int]) -> Array | None:
    """That of one target's estimates, from the sums of its scores by unit, zero where missing.

    It is None unless the rows are in memory, and independent or clustered.
    """
    dependences = [run.covariance.dependence for run in runs]
    for own in dependences:
        if (
            own.source is None
            or own.rows.whole is None
            or not (own.independent or isinstance(own, Clustered))
        ):
            return None
    scores = [_scores(run, target) for run, target in zip(runs, targets, strict=True)]
    rows = np.repeat(np.arange(len(runs)), list(map(len, scores)))
    covariance = np.zeros((len(runs), len(runs)))
    for sign, ids in zip(CLUSTER_SIGNS, zip(*map(_unit_ids, runs), strict=True), strict=False):
        sums = sparse.csr_array(
            (np.concatenate(scores), (rows, pd.factorize(np.concatenate(ids))[0]))
        )
        covariance += sign * (sums @ sums.T).toarray()
    if not np.all((variances := np.diag(covariance)) > 0):
        return None
    return covariance / np.sqrt(np.outer(variances, variances))


def _scores(run: Estimation, target: int) -> Array:
    fit = run.fit.of(run.problem.vectors[np.array([target])])
    score = fit.textbook_score() if run.covariance.rule.score == "textbook" else fit.influence
    return by_rows(run.problem.rows(), lambda block: block.weighted(score(block))).ravel()


def _unit_ids(run: Estimation) -> list[Indices]:
    """For each way, what names each row's unit in every fit."""
    if not (groupings := run.covariance.dependence.groupings("adjusted_pvalues")):
        sample = run.problem.sample("adjusted_pvalues")
        rows = np.arange(len(sample.table))[sample.positions]
        # The copies of a row under frequency weights are adjacent, and each is a unit.
        return [rows + len(sample.table) * (np.arange(len(rows)) - np.searchsorted(rows, rows))]
    ids = [label_ids(way.labels)[way.codes] for way in groupings[:2]]
    if len(ids) == 2:
        ids.append(
            pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(ids))), index=False).to_numpy()
        )
    return ids
