"""A model ready to be fitted: its design, its rows, their moments and its targets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .blocks import Array
from .design.bank import Piece, places
from .design.new_rows import basis_on, matrix_on
from .design.partitions import PartitionSource, unsupported
from .design.sample import Sample
from .design.sources import MemorySource
from .design.terms import Design
from .errors import IdentificationError, UnavailableError
from .estimation.moments import gather
from .estimation.spaces import whiten
from .estimation.system import Structure, System, Targets
from .targets import Target, target_arrays


@dataclass(frozen=True)
class Problem:
    """What `fit` and the reports work from.

    Attributes
    ----------
    formula : str or None
        None for a model made from arrays.
    source : MemorySource, PartitionSource or None
        None once the data is removed.
    dropped_rows : mapping
        How many rows were left out, by cause.
    """

    design: Design
    source: MemorySource | PartitionSource | None
    system: System
    targets: Sequence[Target]
    arrays: Targets
    outcome_name: str
    formula: str | None = None
    dropped_rows: Mapping[str, int] = field(default_factory=dict)
    absorbed: Sequence[str] = ()
    weighted: bool = False

    @property
    def names(self) -> list[str]:
        return [target.name for target in self.targets]

    def column_names(self, columns: Any) -> list[str]:
        return [self.design.bank.names[column] for column in columns]

    def rows(self) -> MemorySource | PartitionSource:
        if self.source is None:
            raise UnavailableError(
                "This needs the rows, which remove_data() has dropped. Fit again."
            )
        return self.source

    def sample(self, purpose: str) -> Sample:
        """The rows, for something that needs them all in memory."""
        source = self.rows()
        if isinstance(source, PartitionSource):
            raise UnavailableError(str(unsupported(purpose)))
        return source.sample

    def require_levels(self, purpose: str) -> None:
        if self.absorbed:
            raise UnavailableError(
                f"{purpose} needs the level of h, which absorb= leaves unknown. Enter the effects "
                "as C(...) controls instead."
            )

    def basis(self, pieces: Sequence[Piece], frame: Any) -> tuple[Array, pd.Index]:
        """The columns of `pieces` on new rows, one in each row of the array."""
        if self.formula is None:
            return matrix_on([name for piece in pieces for name in piece.names], frame)
        return basis_on(pieces, frame)

    def evaluate(
        self, pieces: Sequence[Piece], functions: Array, frame: Any
    ) -> tuple[Array, pd.Index]:
        values, index = self.basis(pieces, frame)
        return values.T @ functions[places(pieces)], index

    def predictions(self, functions: Array, frame: Any) -> tuple[Array, pd.Index]:
        """Functions of X on new rows; NaN on a row that the sample does not determine.

        Such a row breaks a collinearity of the sample, as one in an empty cell does.
        """
        pieces, null = self.design.regressor_side, self.system.regressors.null
        values, index = self.basis(pieces, frame)
        rows = np.zeros((len(functions), values.shape[1] if null.size else 0))
        if null.size:
            rows[places(pieces)] = np.nan_to_num(values)
            values = np.where(self.system.undetermined(rows), np.nan, values)
        return values.T @ functions[places(pieces)], index


def prepare(
    design: Design,
    source: MemorySource | PartitionSource,
    targets: Sequence[Target],
    by_default: bool,
    absorbed: tuple[Array, int] | None = None,
    **facts: Any,
) -> Problem:
    """Take the moments, and check that the model and its targets are determined by the data.

    Default targets leave out the coefficients of collinear columns. `absorbed` has the error that
    demeaning left in each column, and the rank of the effects.
    """
    (moments,) = gather(source, design.bank.width)
    if absorbed is not None:
        moments = replace(moments, noise=absorbed[0])
    rank = 0 if absorbed is None else absorbed[1]
    structure = Structure(design.model, design.linear, design.outcome, design.residual, rank)
    system = System(structure, moments)
    _check_determined(design, system)
    if by_default:
        dropped, endogenous = set(system.regressors.dropped), set(design.model.endogenous)
        moving = [t for t in targets if t.column not in dropped]
        targets = [
            replace(t, headline=t.column in endogenous or _moves_endogenous(t, design))
            for t in moving
        ]
    arrays = target_arrays(targets, design, system)
    return Problem(design, source, system, targets, arrays, weighted=source.weighted, **facts)


def _moves_endogenous(target: Target, design: Design) -> bool:
    return any(piece.reads(target.variables) for piece in design.endogenous)


def _check_determined(design: Design, system: System) -> None:
    operator, layout = system.operator, design.model
    if system.free_rows <= max(operator.left.size, operator.right.size):
        widest = len(layout.controls) + max(len(layout.endogenous), len(layout.instruments))
        raise IdentificationError(
            f"The model has {widest + system.structure.absorbed:,} columns for "
            f"{system.moments.nobs:,} rows, and needs more rows than columns. Use fewer terms."
        )
    among = "the controls and absorbed effects" if system.structure.absorbed else "the controls"
    for term in dict.fromkeys(piece.term for piece in design.endogenous):
        columns = places(piece for piece in design.endogenous if piece.term == term)
        if np.isin(columns, operator.right.kept).any():
            continue
        if not whiten(system.moments, columns, operator.controls).size:
            raise IdentificationError(
                f"The endogenous term {':'.join(term)} is constant, or a combination of {among}, "
                "so it has no effect of its own to estimate. Remove it, or the controls behind it."
            )
    if not operator.right.size:
        raise IdentificationError("The endogenous terms are constant in the sample. Use others.")
    if not operator.rank:
        terms = ", ".join(dict.fromkeys(":".join(piece.term) for piece in design.instruments))
        raise IdentificationError(
            f"The instruments ({terms or 'all of them'}) say nothing about the endogenous terms: "
            f"they are constant, a combination of {among}, or exactly uncorrelated. Use other "
            "instruments."
        )
