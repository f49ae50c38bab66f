"""A Dask DataFrame as a source of blocks. No process ever holds all the rows."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Block, Grouping, Part, T
from ..errors import DataError, OptionError
from ..formula.columns import Names
from ..formula.expressions import Transform
from ..formula.factors import Factor, evaluating
from ..formula.sample import Reader, Sample, ways
from ..formula.transforms import Standardize
from .memory import BlockBuilder, MemorySource

# Knots are learnt from this many distinct rows, which is all of them in a small frame.
_PILOT_ROWS = 200_000
_FAN_IN = 4


def is_partitioned(data: Any) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def unsupported(what: str, remedy: str = "Call .compute() on the data first.") -> OptionError:
    return OptionError(f"{what} is not available on a Dask DataFrame. {remedy}")


def _over_partitions(frame: Any, task: Callable[[pd.DataFrame], Any], merge: Callable) -> Any:
    """Map and reduce. `task` gives None for a partition with no rows in the sample."""
    import dask

    def merged(*answers: Any) -> Any:
        found = [answer for answer in answers if answer is not None]
        return functools.reduce(merge, found) if found else None

    level = [dask.delayed(task, name=None)(partition) for partition in frame.to_delayed()]
    while len(level) > 1:
        level = [
            dask.delayed(merged)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
        ]
    return _computed(level[0])


def _computed(answer: Any) -> Any:
    """Compute, with a progress bar on a terminal."""
    from dask.diagnostics import ProgressBar

    if not sys.stderr.isatty():
        return answer.compute()
    if (distributed := sys.modules.get("distributed")) is not None:
        with contextlib.suppress(ValueError):
            answer = distributed.default_client().persist(answer)
            distributed.progress(answer, notebook=False, out=sys.stderr)
    with ProgressBar(minimum=2, out=sys.stderr):
        return answer.compute()


@dataclass(frozen=True)
class _Scan:
    """The distinct rows of least hash, with their counts, and the rows with extreme values.

    Both are the same however the rows are partitioned or ordered.
    """

    rows: pd.DataFrame
    hashes: Any
    counts: Any
    nobs: int
    weight: float
    dropped: dict[str, int]

    @classmethod
    def of(cls, sample: Sample, size: int) -> _Scan:
        rows = sample.rows()
        # A partition with a gap holds as floats what another holds as integers.
        alike = rows.astype({n: float for n, t in rows.dtypes.items() if t.kind in "biuf"})
        hashes = pd.util.hash_pandas_object(alike, index=False).to_numpy()
        weight = sample.nobs if sample.weights is None else sample.weights.sum()
        ones = np.ones(len(rows), dtype=np.int64)
        return cls(rows, hashes, ones, sample.nobs, float(weight), sample.dropped).thinned(size)

    def thinned(self, size: int) -> _Scan:
        hashes, firsts, inverse = np.unique(self.hashes, return_index=True, return_inverse=True)
        counts, keep = (
            np.bincount(inverse, self.counts).astype(np.int64),
            np.arange(len(hashes)) < size,
        )
        for name, dtype in self.rows.dtypes.items():
            if dtype.kind in "iuf" and not keep.all():
                values = self.rows[name].to_numpy(dtype=float, na_value=np.nan)[firsts]
                keep[np.nan_to_num(values, nan=np.inf).argmin()] = True
                keep[np.nan_to_num(values, nan=-np.inf).argmax()] = True
        rows = self.rows.iloc[firsts[keep]].reset_index(drop=True)
        return replace(self, rows=rows, hashes=hashes[keep], counts=counts[keep])

    def merged(self, other: _Scan, size: int) -> _Scan:
        return _Scan(
            pd.concat([self.rows, other.rows], ignore_index=True),
            np.concatenate([self.hashes, other.hashes]),
            np.concatenate([self.counts, other.counts]),
            self.nobs + other.nobs,
            self.weight + other.weight,
            {key: count + other.dropped[key] for key, count in self.dropped.items()},
        ).thinned(size)

    def frame(self) -> pd.DataFrame:
        """Each row as often as it occurs, or in proportion if that would be too many."""
        counts = np.ceil(self.counts * min(1, 5 * _PILOT_ROWS / self.counts.sum())).astype(int)
        return self.rows.iloc[np.repeat(np.arange(len(counts)), counts)].reset_index(drop=True)


class Partitions:
    """The sample of a Dask DataFrame.

    Attributes
    ----------
    pilot : Sample
        Rows from all partitions, which stand in for the sample while the design is learnt.
    """

    def __init__(self, frame: Any, reader: Reader, needs_knots: bool) -> None:
        given = {**reader.extras, "subset": reader.subset}
        for key, value in given.items():
            if value is not None and not isinstance(value, str):
                raise unsupported(
                    f"{key.strip('<>')} as an array", "Make it a column, and name it."
                )
        self.frame, self.reader = frame, replace(reader, examined=True)
        self.columns = [*reader.read_columns, *(v for v in given.values() if v is not None)]
        size = _PILOT_ROWS if needs_knots else _PILOT_ROWS // 20

        def scan(sample: Sample) -> _Scan:
            return _Scan.of(sample, size)

        found = self.reduce(scan, lambda a, b: a.merged(b, size), empty_too=True)
        if found is None or not found.nobs:
            raise DataError(
                "No rows are left to fit. Check for missing values, subset and weights."
            )
        self.nobs, self.dropped, self.mean_weight = (
            found.nobs,
            found.dropped,
            found.weight / found.nobs,
        )
        self.pilot = reader.read(found.frame())
        for node in reader.nodes:
            if node.frozen is not None or not node.rowwise:
                raise unsupported(
                    f"{node.code}, which depends on other rows,", "Store it as a column."
                )

    def reduce(
        self,
        task: Callable[[Sample], T],
        merge: Callable[[T, T], T],
        extra: Sequence[str] = (),
        empty_too: bool = False,
    ) -> T:
        names, reader = Names(self.frame._meta), self.reader
        labels = [self.frame.columns[names.place(name)] for name in (*self.columns, *extra)]

        def run(partition: pd.DataFrame) -> T | None:
            sample = reader.read(partition)
            return task(sample) if sample.nobs or (empty_too and len(partition)) else None

        return _over_partitions(self.frame[list(dict.fromkeys(labels))], run, merge)

    def complete(self, factors: Sequence[Factor]) -> None:
        """Replace the pilot's category levels, means and variances by those of all the rows."""
        categories = [factor for factor in factors if factor.levels is not None]
        nodes = dict.fromkeys(node for factor in factors for node in factor.transforms)
        scalings = [node for node in nodes if isinstance(node.state, Standardize)]
        for node in nodes:
            inner = [
                part for part in node.walk() if isinstance(part, Transform) and part is not node
            ]
            if node in scalings and inner:
                raise unsupported(f"{node.code}, which scales another transform,")
            if node not in scalings and not node.is_sieve:
                raise unsupported(f"The stateful transform {node.code}")
        for factor in factors:
            scaled = any(node in scalings for node in factor.transforms)
            if (
                scaled
                and (factor.sieves or factor.levels is not None)
                and self.pilot.nobs != self.nobs
            ):
                raise unsupported(
                    f"{factor.code}, with its inner scaling,", "Leave the scaling out."
                )
        if self.pilot.nobs == self.nobs or not (categories or scalings):
            return

        def look(sample: Sample) -> tuple[list[pd.Index], list[Standardize]]:
            states = [node.function() for node in scalings]
            for node, state in zip(scalings, states, strict=True):
                with evaluating(node.code):
                    node.apply(state.memorize_chunk, sample.data)
            return [factor.present(sample.data) for factor in categories], states

        def merge(one: Any, other: Any) -> tuple[list[pd.Index], list[Standardize]]:
            states = copy.deepcopy(one[1])
            for state, more in zip(states, other[1], strict=True):
                state.absorb(more)
            return [a.append(b).unique() for a, b in zip(one[0], other[0], strict=True)], states

        levels, states = self.reduce(look, merge)
        for factor, present in zip(categories, levels, strict=True):
            factor.set_levels(present, self.pilot.data)
        for node, state in zip(scalings, states, strict=True):
            node.state = state


@dataclass(frozen=True)
class NamedClusters:
    """Clusters known by a hash of their labels, so that partitions agree without talking."""

    columns: Sequence[str]

    def of(self, part: Any) -> list[Grouping]:
        found = []
        for name in self.columns:
            codes, labels = part.sample.labels(name, "groups")
            if labels.dtype.kind == "f" and (labels == np.floor(labels)).all():
                labels = labels.astype(np.int64)
            found.append(Grouping(codes, pd.util.hash_array(labels.to_numpy())))
        if len(found) == 2:
            pairs = pd.DataFrame({i: way.ids[way.codes] for i, way in enumerate(found)})
            hashes = pd.util.hash_pandas_object(pairs, index=False).to_numpy()
            found.append(Grouping(*pd.factorize(hashes)))
        return found


@dataclass(frozen=True)
class PartitionSource:
    """Each partition is a part."""

    builder: BlockBuilder
    partitions: Partitions

    @property
    def nobs(self) -> int:
        return self.partitions.nobs

    @property
    def weighted(self) -> bool:
        return self.partitions.pilot.weights is not None

    @property
    def whole(self) -> None:
        return None

    def clusters(self, groups: Any) -> NamedClusters:
        names = ways(groups)
        if not all(isinstance(name, str) for name in names):
            raise unsupported("groups as an array", "Make it a column, and name it.")
        return NamedClusters(names)

    def pilot(self) -> Block:
        return next(MemorySource(self.builder, self.partitions.pilot, mean_weight=1).blocks())

    def reduce(
        self, task: Callable[[Part], T], merge: Callable[[T, T], T], columns: Sequence[str] = ()
    ) -> T:
        builder, mean_weight = self.builder, self.partitions.mean_weight

        def run(sample: Sample) -> T:
            return task(MemorySource(builder, sample, mean_weight=mean_weight))

        return self.partitions.reduce(run, merge, columns)
