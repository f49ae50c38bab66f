"""A Dask DataFrame as a sample. No process ever holds all the rows."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..bases import Standardize
from ..blocks import Indices, Mask, T
from ..errors import DataError, OptionError
from ..formula import Call, Factor, Kind, Node, Reads, Transform, evaluating, nodes_in
from ..inputs import (
    AbsorbedTerm,
    DataTable,
    PandasTable,
    check_discrete,
    label_ids,
    labelled_rows,
    positions,
)
from ..linalg.keyed import Keyed
from ..sample import Reader, Sample, warn_of_singletons
from .hashes import Checksum
from .levels import tally
from .scan import Scan
from .scheduling import over_partitions

# Knots are learnt from this many distinct rows, which is all of them in a small frame.
_PILOT_ROWS = 200_000
# With fewer whole cells or clusters than this in a pilot, it takes single rows from them all.
_LEAST_CELLS = 50
_DESTINATION = "__npiv_bilinear_partition__"


def is_partitioned(data: Any) -> bool:
    return hasattr(type(data), "to_delayed") and hasattr(data, "columns")


def unsupported(what: str, remedy: str = "Call .compute() on the data first.") -> OptionError:
    return OptionError(f"{what} is not available on a Dask DataFrame. {remedy}")


def _reads_other_rows(node: Node) -> OptionError:
    return unsupported(f"{node.code}, which depends on other rows,", "Store it as a column.")


@dataclass(frozen=True)
class Chosen:
    """Some cells of a grouping, by their `ids`."""

    term: AbsorbedTerm
    ids: Indices

    def _ids(self, table: DataTable, rows: Indices) -> Indices:
        codes, labels = self.term.cells(table, rows)
        return label_ids(labels)[codes]

    def holds(self, table: DataTable, rows: Indices) -> Mask:
        return pd.Series(self._ids(table, rows)).isin(self.ids).to_numpy()

    def together(self, frame: Any) -> Any:
        """The frame with each cell's rows in one partition. Other rows stay where they are."""
        import dask.dataframe as dd

        def marked(partition: pd.DataFrame) -> pd.DataFrame:
            table, keys = PandasTable(partition), np.zeros(len(partition), dtype=np.uint64)
            if len(rows := labelled_rows(table, self.term.grouping)):
                rows = rows[self.holds(table, rows)]
                keys[rows] = pd.util.hash_array(self._ids(table, rows)) | np.uint64(1)
            return partition.assign(**{_DESTINATION: keys})

        meta = frame._meta.assign(**{_DESTINATION: np.uint64(0)})
        frame = frame.map_partitions(marked, meta=meta, enforce_metadata=False)
        keys = frame[_DESTINATION]
        return dd.concat(
            [frame[keys == 0], frame[keys != 0].shuffle(_DESTINATION)],
            ignore_unknown_divisions=True,
        )


class Partitions:
    """The sample of a Dask DataFrame.

    Attributes
    ----------
    pilot : Sample
        Rows from all partitions, which stand in for the sample while the design is learnt.
    tallies : dict
        For each absorbed term, the `tally` of its levels.
    """

    def __init__(self, frame: Any, reader: Reader, has_smooth: bool = False) -> None:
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
        self.frame, self.columns = frame, names
        self.reader = replace(reader, selection=replace(reader.selection, lone_levels={}))
        self._checksums: dict[tuple[str, ...], Checksum] = {}
        self._in_cells: dict[tuple[str, ...], Sample] = {}
        needs_knots = has_smooth or any(isinstance(node, Transform) for node in reader.nodes)
        scanned = self._without_singletons(_PILOT_ROWS if needs_knots else _PILOT_ROWS // 20)
        self.nobs, self.dropped = scanned.nobs, scanned.dropped
        self.mean_weight = scanned.weight / scanned.nobs
        self.pilot = self.reader.learn(PandasTable(scanned.frame(5 * _PILOT_ROWS)))
        for node in calls:
            if node.kind is not Kind.ROW_WISE:
                raise _reads_other_rows(node)

    def _scan(
        self,
        size: int,
        terms: Sequence[AbsorbedTerm],
        extra: Sequence[str] = (),
        only: Chosen | None = None,
    ) -> tuple[Scan, dict[AbsorbedTerm, Keyed]]:
        """The scan, with any `extra` columns and of `only` some cells; and the terms' tallies."""
        reader, names = self.reader, list(dict.fromkeys([*self.columns, *extra]))

        def scan(table: DataTable) -> tuple[Scan, list[Keyed]]:
            sample = reader.survey(table)
            tallies = [tally(term, sample, by_id=True) for term in terms]
            if only is not None:
                positions = np.arange(len(table))[sample.positions]
                sample = replace(sample, positions=positions[only.holds(table, positions)])
            return Scan.of(sample, names, size), tallies

        def merge(one: Any, other: Any) -> tuple[Scan, list[Keyed]]:
            return one[0].merged(other[0], size), list(map(Keyed.merged, one[1], other[1]))

        answer = self._one_pass(scan, merge, extra)
        if answer is None or not answer[0].nobs:
            raise DataError(
                "No rows are left to fit. Check for missing values, subset and weights, and "
                "whether each row is alone in a cell of the absorbed effects."
            )
        return answer[0], dict(zip(terms, answer[1], strict=True))

    def _without_singletons(self, size: int) -> Scan:
        """Scan until no row is alone in a cell. To drop one may leave another alone."""
        terms, header = self.reader.selection.absorbed, PandasTable(self.frame._meta)
        scanned, self.tallies = self._scan(size, terms)
        for term, own in self.tallies.items():
            if term.grouping:
                check_discrete(header, term.grouping, own.labels, own.values[:, 0])
        lone: dict[AbsorbedTerm, Indices] = {}
        while found := {
            term: np.append(own.ids[alone], lone.get(term, own.ids[:0]))
            for term, own in self.tallies.items()
            if term.intercept and (alone := own.values[:, 0] == 1).any()
        }:
            lone = lone | found
            self.reader = replace(
                self.reader, selection=replace(self.reader.selection, lone_levels=lone)
            )
            scanned, self.tallies = self._scan(size, terms)
        dropped = scanned.dropped["singleton"]
        warn_of_singletons(terms, dropped, scanned.nobs + dropped)
        return scanned

    def in_whole_cells(self, clusters: Sequence[str] = ()) -> Sample:
        """A pilot in whole cells of the finest absorbed effect or way of clustering.

        Single rows from a large panel would each be fitted exactly by an effect of their own.
        """
        if not clusters and (self.pilot.nobs == self.nobs or not self.tallies):
            return self.pilot
        if (key := tuple(clusters)) not in self._in_cells:
            header, terms = PandasTable(self.frame._meta), list(map(AbsorbedTerm, clusters))
            extra = [column for term in terms for column in term.columns(header)]
            tallies, only = dict(self.tallies), None
            if self.nobs > _PILOT_ROWS:
                tallies |= self._scan(1, terms, extra)[1] if set(terms) - set(tallies) else {}
                term, finest = max(tallies.items(), key=lambda pair: len(pair[1].ids))
                order = np.argsort(pd.util.hash_array(finest.ids))
                taken = order[np.cumsum(finest.values[order, 0]) <= _PILOT_ROWS]
                only = Chosen(term, finest.ids[taken]) if len(taken) >= _LEAST_CELLS else None
            rows = self._scan(_PILOT_ROWS, (), extra, only)[0].frame(5 * _PILOT_ROWS)
            self._in_cells[key] = self.reader.read(PandasTable(rows))
        return self._in_cells[key]

    def _one_pass(
        self,
        task: Callable[[DataTable], Any],
        merge: Callable,
        extra: Sequence[str] = (),
        moved: Chosen | None = None,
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

        frame = self.frame[labels] if moved is None else moved.together(self.frame[labels])
        answer, sums = over_partitions(frame, run, merged)
        for columns, checksum in zip(named_sets, sums, strict=True):
            if self._checksums.setdefault(columns, checksum).differs_from(checksum):
                raise DataError(
                    "The data has changed since the model first read it. Build the model again, "
                    "from files that stay as they are, or .persist() the frame."
                )
        return answer

    def reduce(
        self,
        task: Callable[[Sample], T],
        merge: Callable[[T, T], T],
        extra: Sequence[str] = (),
        moved: Chosen | None = None,
    ) -> T:
        """Run `task` on the sample of each partition, with the `extra` columns at hand too.

        The rows of each cell that is `moved` are first brought into one partition.
        """
        reader, header = self.reader, PandasTable(self.frame._meta)

        def run(table: DataTable) -> T | None:
            sample = reader.read(table)
            return task(sample) if sample.nobs else None

        return self._one_pass(
            run, merge, [part for name in extra for part in header.crossed(name)], moved
        )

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
