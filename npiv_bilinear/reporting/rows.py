"""Join a problem's rows with the user's choice of covariance."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..data.memory import MemorySource
from ..data.partitions import PartitionSource, unsupported
from ..inference.covariance import Covariance
from ..problem import Problem


def summed_rows(
    problem: Problem, cov_type: str, cov_kwds: Mapping[str, Any] | None, split: bool = False
) -> tuple[MemorySource | PartitionSource, Covariance]:
    """The rows with their clusters, and how scores are summed over them."""
    if not isinstance(options := {} if cov_kwds is None else cov_kwds, Mapping):
        raise TypeError(f"cov_kwds must be a dict, not {type(cov_kwds).__name__}.")
    source, covariance = problem.rows(), Covariance.parse(cov_type, options)
    if isinstance(source, PartitionSource) and (split or covariance.kind == "HAC"):
        raise unsupported("crossfit" if split else "cov_type='HAC'")
    if "groups" in options:
        covariance = replace(covariance, clusters=source.clusters(options["groups"]))
    return source, covariance
