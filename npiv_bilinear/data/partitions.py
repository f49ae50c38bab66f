"""A Dask DataFrame as a source of blocks. No process ever holds all the rows."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..bases import Standardize
from ..blocks import Block, Grouping, Part, T
from ..errors import DataError, OptionError
from ..formula import Call, Factor, Kind, Node, Reads, Transform, evaluating, nodes_in
from ..inputs import DataTable, PandasTable, positions, ways
from ..sample import Reader, Sample
from .hashes import Checksum, label_hashes
from .memory import BlockBuilder, MemorySource
from .scan import Scan

# Knots are learnt from this many distinct rows, which is all of them in a small frame.
_PILOT_ROWS = 200_000
_FAN_IN = 4


def is_partitioned(data: Any) -> bool:
    return hasattr(type(data), "to_delayed") and hasattr(data, "columns")


def unsupported(what: str, remedy: str = "Call .compute() on the data first.") -> OptionError:
    return OptionError(f"{what} is not available on a Dask DataFrame. {remedy}")


def _over_partitions(frame: Any, task: Callable[[pd.DataFrame], Any], merge: Callable) -> Any:
    """Map and reduce."""
    import dask

    def merged(*answers: Any) -> Any:
        return functools.reduce(merge, answers)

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
    with ProgressBar(minimum=2, out=sys.stderr):
        return answer.compute()


def _reads_other_rows(node: Node) -> OptionError:
    return unsupported(f"{node.code}, which depends on other rows,", "Store it as a column.")


class Partitions:
    """The sample of a Dask DataFrame.

    Attributes
    ----------
    pilot : Sample
        Rows from all partitions, which stand in for the sample while the design is learnt.
    """

    def __init__(self, frame: Any, reader: Reader) -> None:
        given = {**reader.selection.by_row, "subset": reader.selection.subset}
        for what, value in given.items():
            if value is not None and not isinstance(value, str):
                raise unsupported(f"{what} as an array", "Make it a column, and name it.")
        calls = [node for node in reader.nodes if isinstance(node, Call)]
        for node in reversed(calls):
            if node.rule.reads is Reads.OTHER_ROWS:
                raise _reads_other_rows(node)
        names = [column.code for column in reader.columns]
        names = list(dict.fromkeys(names + [name for name in given.values() if name is not None]))
        self.frame, self.reader, self.columns = frame, reader, names
        self._checksums: dict[tuple[str, ...], Checksum] = {}
        needs_knots = any(isinstance(node, Transform) for node in reader.nodes)
        size = _PILOT_ROWS if needs_knots else _PILOT_ROWS // 20

        def scan(table: DataTable) -> Scan:
            return Scan.of(reader.survey(table), names, size)

        scanned = self._one_pass(scan, lambda a, b: a.merged(b, size))
        if scanned is None or not scanned.nobs:
            raise DataError(
                "No rows are left to fit. Check for missing values, subset and weights."
            )
        self.nobs, self.dropped, self.mean_weight = (
            scanned.nobs,
            scanned.dropped,
            scanned.weight / scanned.nobs,
        )
        self.pilot = reader.learn(PandasTable(scanned.frame(5 * _PILOT_ROWS)))
        for node in calls:
            if node.kind is not Kind.ROW_WISE:
                raise _reads_other_rows(node)

    def _one_pass(
        self, task: Callable[[DataTable], Any], merge: Callable, extra: Sequence[str] = ()
    ) -> Any:
        """Run `task` on every partition, and see that the data is what it was."""
        header = PandasTable(self.frame._meta)
        names = list(dict.fromkeys([*self.columns, *extra]))
        places = sorted({header.place(name) for name in names})
        labels = [header.header[place] for place in places if place < len(header.header)]
        named_sets = dict.fromkeys([tuple(self.columns), tuple(extra)])

        def run(partition: pd.DataFrame) -> tuple[Any, list[Checksum]]:
            table = PandasTable(partition)
            answer = task(table) if len(table) else None
            return answer, [Checksum.of(table, columns) for columns in named_sets]

        def merged(one: Any, other: Any) -> tuple[Any, list[Checksum]]:
            answers = [answer for answer in (one[0], other[0]) if answer is not None]
            sums = [a + b for a, b in zip(one[1], other[1], strict=True)]
            return functools.reduce(merge, answers) if answers else None, sums

        answer, sums = _over_partitions(self.frame[labels], run, merged)
        for columns, checksum in zip(named_sets, sums, strict=True):
            if self._checksums.setdefault(columns, checksum).differs_from(checksum):
                raise DataError(
                    "The data has changed since the model first read it. Build the model again, "
                    "from files that stay as they are, or .persist() the frame."
                )
        return answer

    def reduce(
        self, task: Callable[[Sample], T], merge: Callable[[T, T], T], extra: Sequence[str] = ()
    ) -> T:
        """Run `task` on the sample of each partition, with the `extra` columns at hand too."""
        reader, header = self.reader, PandasTable(self.frame._meta)

        def run(table: DataTable) -> T | None:
            sample = reader.read(table)
            return task(sample) if sample.nobs else None

        return self._one_pass(run, merge, [part for name in extra for part in header.crossed(name)])

    def complete(self, factors: Sequence[Factor]) -> None:
        """Replace the pilot's category levels, means and variances by those of all the rows."""
        categories = [factor for factor in factors if factor.is_categorical]
        nodes = dict.fromkeys(node for factor in factors for node in factor.transforms)
        scalings = [node for node in nodes if isinstance(node.state, Standardize)]
        for node in nodes:
            inner = [part for part in nodes_in(node.children) if isinstance(part, Transform)]
            if node in scalings and inner:
                raise unsupported(f"{node.code}, which scales another transform,")
            if node not in scalings and not node.is_sieve:
                raise unsupported(f"The stateful transform {node.code}")
        for factor in factors:
            scaled = any(node in scalings for node in factor.transforms)
            if scaled and (factor.sieves or factor.is_categorical) and self.pilot.nobs != self.nobs:
                raise unsupported(
                    f"{factor.code}, with its inner scaling,", "Leave the scaling out."
                )
        if self.pilot.nobs == self.nobs or not (categories or scalings):
            return

        def look(sample: Sample) -> tuple[list[pd.Index], list[Standardize]]:
            states = [node.function() for node in scalings]
            for node, state in zip(scalings, states, strict=True):
                with evaluating(node.code):
                    node.call(state.memorize_chunk, _present_operands(node, sample))
            return [factor.present(sample.data) for factor in categories], states

        def merge(one: Any, other: Any) -> tuple[list[pd.Index], list[Standardize]]:
            states = copy.deepcopy(one[1])
            for state, more in zip(states, other[1], strict=True):
                state.absorb(more)
            return [_union(a, b) for a, b in zip(one[0], other[0], strict=True)], states

        levels, states = self.reduce(look, merge)
        for factor, present in zip(categories, levels, strict=True):
            factor.set_levels(present, self.pilot.data)
        for node, state in zip(scalings, states, strict=True):
            node.state = state
        if scalings:
            self.pilot = self.reader.read(self.pilot.table)


def _union(one: pd.Index, other: pd.Index) -> pd.Index:
    new = other[positions(one, other) < 0]
    return pd.Index([*one.tolist(), *new.tolist()], tupleize_cols=False)


def _present_operands(node: Transform, sample: Sample) -> list[Any]:
    """A scaling's arguments, without the gaps that a term around it fills."""
    values = sample.data.evaluator().arguments(node)
    rows = np.flatnonzero(np.broadcast_to(~values[0].missing, sample.nobs))
    return [value.take(rows).floats() if value.by_row else value.values for value in values]


@dataclass(frozen=True)
class NamedClusters:
    """Clusters known by a hash of their labels, which is the same in every partition."""

    columns: Sequence[str]

    def of(self, part: Any) -> list[Grouping]:
        groupings = []
        for name in self.columns:
            codes, labels = part.sample.labels(name, "groups")
            groupings.append(Grouping(codes, label_hashes(labels)))
        if len(groupings) == 2:
            pairs = pd.DataFrame({i: way.ids[way.codes] for i, way in enumerate(groupings)})
            hashes = pd.util.hash_pandas_object(pairs, index=False).to_numpy()
            groupings.append(Grouping(*pd.factorize(hashes)))
        return groupings


@dataclass(frozen=True)
class PartitionSource:
    """Each partition is a part."""

    builder: BlockBuilder
    partitions: Partitions
    obstacle = "on a Dask DataFrame. Call .compute() on the data first."

    @property
    def nobs(self) -> int:
        return self.partitions.nobs

    @property
    def weighted(self) -> bool:
        return self.partitions.pilot.weights is not None

    @property
    def whole(self) -> None:
        return None

    @property
    def columns(self) -> None:
        return None

    def clusters(self, groups: Any) -> NamedClusters:
        names = ways(groups)
        if not all(isinstance(name, str) for name in names):
            raise unsupported("groups as an array", "Make it a column, and name it.")
        return NamedClusters(names)

    def pilot(self) -> Block:
        return next(
            MemorySource(self.builder, self.partitions.pilot, mean_weight=1, keep=False).blocks()
        )

    def reduce(
        self, task: Callable[[Part], T], merge: Callable[[T, T], T], columns: Sequence[str] = ()
    ) -> T:
        builder, mean_weight = self.builder, self.partitions.mean_weight

        def run(sample: Sample) -> T:
            return task(MemorySource(builder, sample, mean_weight=mean_weight, keep=False))

        return self.partitions.reduce(run, merge, columns)
