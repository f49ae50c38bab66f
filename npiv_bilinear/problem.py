"""A model ready to be fitted: its design, its rows, their moments and its targets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from .blocks import Array, Effect, Indices, Source, by_rows, total
from .data.effects import Effects
from .data.memory import MemorySource
from .data.partitioned import PartitionSource
from .data.repeats import RepeatedSource
from .errors import DataError, IdentificationError, NPIVWarning, UnavailableError, listing, warn
from .formula import Design, Subterm, places, spread_rows, stack
from .identification import FixedEffects
from .judges import Judges
from .linalg.effects import net_of_effects
from .linalg.equations import Equations, ProjectedInstruments
from .linalg.moments import Moments, gather
from .linalg.spaces import RightHandSide, whiten
from .linalg.vectors import TargetVectors
from .operations import on_new_rows, table_of_rows
from .sample import Sample
from .smoothing.choice import Form
from .targets import Target, same_for_all
from .tolerances import SAME_VALUE, SINGULAR

AnySource = MemorySource | RepeatedSource | PartitionSource
# This many binary controls are taken for fixed effects that were coded by hand.
_SET_OF_DUMMIES = 15


class FormulaModel(Protocol):
    """What a problem was built from, and can be built from again."""

    def problem(self) -> Problem: ...

    def with_outcome(self, code: str) -> FormulaModel: ...

    def on(self, sample: Sample) -> FormulaModel: ...

    def auxiliary_problem(self, enriched: bool, with_targets: bool) -> Problem: ...

    def along(self, design: Design, target: Target, changes: Array) -> Array: ...


@dataclass(frozen=True)
class Problem:
    """What `fit` and the reports work from.

    Attributes
    ----------
    formula : str or None
        None for a model made from arrays.
    source : Source or None
        None once the data is removed.
    dropped_rows : mapping
        How many rows were left out, by cause.
    specification : FormulaModel or None
        None for arrays, for an auxiliary regression, and once the data is removed.
    sieve_was_chosen : bool
        Whether `select_sieve` cut the sieve down to what the instruments show.
    frequencies_name : str or None
        What the user calls the frequency weights, if there are any; empty for an array.
    form : Form or None
        What the search of any ``smooth`` terms chose.
    """

    design: Design
    source: AnySource | None
    equations: Equations
    targets: Sequence[Target]
    vectors: TargetVectors
    outcome_name: str
    formula: str | None = None
    dropped_rows: Mapping[str, int] = field(default_factory=dict)
    absorbed: Sequence[str] = ()
    weighted: bool = False
    weights_name: str = ""
    effects: Effects | None = None
    judges: Judges | None = None
    specification: FormulaModel | None = None
    sieve_was_chosen: bool = False
    frequencies_name: str | None = None
    form: Form | None = None

    def without_rows(self) -> Problem:
        return replace(self, source=None, judges=None, specification=None)

    def with_copies(self) -> Problem:
        """With the rows that frequency weights stand for, unless they are too many."""
        if not isinstance(self.source, RepeatedSource) or not (source := self.source.with_copies()):
            return self
        specification = self.specification and self.specification.on(source.sample)
        return replace(self, source=source, specification=specification)

    def with_outcome(self, code: str) -> Problem:
        """The problem of another of the formula's outcomes, on the same moments."""
        assert self.specification is not None
        specification = self.specification.with_outcome(code)
        if self.vectors.means[self.design.outcome].any():
            return specification.problem()  # Some target has the outcome among its terms.
        column = self.design.matrix.names.index(code)
        y = self.equations.moments.column(column)
        return replace(
            self,
            specification=specification,
            design=replace(self.design, outcome=column),
            equations=replace(self.equations, outcome=RightHandSide(function=y)),
            vectors=replace(self.vectors, constant=y),
            outcome_name=code,
            formula=f"{code} ~{str(self.formula).partition('~')[2]}",
        )

    def with_auxiliary_models(self, enriched: bool, with_targets: bool) -> Problem:
        """With the columns of the coarse model, and if `enriched` those of a richer regression."""
        assert self.specification is not None
        wider = self.specification.auxiliary_problem(enriched, with_targets)
        if wider.outcome_name != self.outcome_name:
            raise UnavailableError("Another outcome must come from Problem.with_outcome.")
        return wider

    @property
    def width(self) -> int:
        return self.design.matrix.width

    @property
    def names(self) -> list[str]:
        return [target.name for target in self.targets]

    @property
    def headline(self) -> Indices:
        """The positions of the headline targets."""
        return np.flatnonzero([target.headline for target in self.targets])

    @property
    def default_target(self) -> int:
        """The first headline target. In a regression, it is that of the first term typed."""
        first = [s for s in self.design.ordered if set(s.term) == set(self.design.first_term)]
        for place in self.headline:
            target = self.targets[place]
            if target.column in places(first) or any(s.reads(target.variables) for s in first):
                return int(place)
        return int(next(iter(self.headline), 0))

    def column_names(self, columns: Any) -> list[str]:
        return [self.design.matrix.names[column] for column in columns]

    def rows(self) -> AnySource:
        if self.source is None:
            raise UnavailableError(
                "This needs the rows, which remove_data() has dropped. Fit again."
            )
        return self.source

    def sample(self, purpose: str) -> Sample:
        """The rows, for something that needs them all in memory."""
        source = self.rows()
        if not isinstance(source, MemorySource):
            raise UnavailableError(f"{purpose} is not available {source.obstacle}")
        return source.sample

    def held_rows(self, purpose: str) -> Sample:
        """`sample`, for something that heeds the rows' counts."""
        source = self.rows()
        return source.sample if isinstance(source, RepeatedSource) else self.sample(purpose)

    def pilot(self, purpose: str) -> Sample:
        """`sample`, or for a Dask frame the rows that stand in for it when a grid is chosen."""
        source = self.rows()
        return (
            source.partitions.pilot if isinstance(source, PartitionSource) else self.sample(purpose)
        )

    def pilot_rows(self, purpose: str) -> Source:
        """The blocks of `pilot`."""
        self.pilot(purpose)
        source = self.rows()
        return source.of_pilot() if isinstance(source, PartitionSource) else source

    def fixed_effects(self, purpose: str) -> FixedEffects:
        source, terms = (
            self.rows(),
            [own.term for own in self.effects.levels] if self.effects else [],
        )
        partitions = source.partitions if isinstance(source, PartitionSource) else None
        return FixedEffects(self.design, self.pilot(purpose), terms, partitions)

    def absorbed_effects(self, purpose: str) -> list[Effect]:
        """On all the rows, without any intercepts that a finer effect spans."""
        self.sample(purpose)
        source = self.rows()
        if not (self.effects and isinstance(source, MemorySource) and source.absorbed):
            return []
        return [source.absorbed.effects[i].only(own) for i, own in self.effects.distinct().items()]

    def net_of(self, basis: Array, columns: Array, purpose: str) -> Array:
        """The residuals of some `columns`, on an orthonormal `basis` and any absorbed effects."""
        rows, weights = self.rows(), self.sample(purpose).weights
        sums = total(rows, lambda block: block.sums(block.weighted(columns[:, block.rows])))
        fitted = basis @ (basis.T @ sums) / rows.nobs
        if effects := self.absorbed_effects(purpose):
            columns = net_of_effects(effects, columns, weights)
        return columns - by_rows(rows, lambda block: block.values(fitted))

    def _learnt_from(self, purpose: str) -> Sample:
        return (
            self.pilot(purpose)
            if isinstance(self.rows(), PartitionSource)
            else self.held_rows(purpose)
        )

    @cached_property
    def event_share(self) -> float:
        """The share of rows whose outcome is not the usual one; 1 if most rows share no value."""
        y, counts = self.raw_outcome("a fit"), self._learnt_from("a fit").counts
        share = float(np.average(y != np.median(y[spread_rows(len(y), 1001)]), weights=counts))
        return share if share < 1 / 2 else 1.0

    def raw_outcome(self, purpose: str) -> Array:
        """y as the formula gives it, before any effects are taken out; for Dask, on the `pilot`."""
        assert self.design.outcome is not None
        return self.raw_column(self.design.outcome, purpose)

    def raw_column(self, column: int, purpose: str) -> Array:
        """A column of the model as the user gave it."""
        if self.design.from_arrays:
            function = self.equations.moments.column(column)
            return by_rows(self.rows(), lambda block: block.values(function))
        (subterm,) = (part for part in self.design.matrix.subterms if column in part.places)
        return stack([subterm], self._learnt_from(purpose).data)[subterm.places == column][0]

    def require_levels(self, purpose: str) -> None:
        if self.absorbed:
            raise UnavailableError(
                f"{purpose} needs the level of h, which absorb= leaves unknown. Enter the effects "
                "as C(...) controls instead."
            )

    def evaluate(
        self, subterms: Sequence[Subterm], functions: Array, frame: Any
    ) -> tuple[Array, pd.Index]:
        own = functions[places(subterms)]
        return on_new_rows(self.design, subterms, frame, lambda values: values.T @ own)

    def predictions(self, functions: Array, frame: Any) -> tuple[Array, pd.Index]:
        """Functions of X on new rows; NaN on a row that the sample does not determine.

        Such a row breaks a collinearity of the sample, as one in an empty cell does. Under absorbed
        effects there is one function, and the effects of y less that function are added.
        """
        subterms, null = self.design.regressor_side, self.equations.operator.regressors.null
        columns, fitted, done = places(subterms), None, 0
        if self.effects is not None:
            assert self.design.outcome is not None
            wanted = np.append(columns, self.design.outcome)
            fitted = self.effects.on_new_rows(table_of_rows(frame), wanted)

        def predicted(values: Array) -> Array:
            nonlocal done
            level: Array | float = 0.0
            if fitted is not None:
                *of_x, level = fitted(slice(done, done := done + values.shape[1]))
                values = values - of_x
            if null.size:
                rows = np.zeros((len(functions), values.shape[1]))
                rows[columns] = np.nan_to_num(values)
                values = np.where(self.equations.undetermined(rows), np.nan, values)
            return values.T @ functions[columns] + level

        return on_new_rows(self.design, subterms, frame, predicted)


def moments_of(design: Design, source: AnySource, effects: Effects | None) -> Moments:
    """With the noise that storage, or the demeaning, left in each column."""
    (moments,) = gather(source, design.matrix.width)
    sizes = np.linalg.norm(moments.root, axis=0)
    if effects is not None:
        moments = replace(moments, noise=effects.noise)
        sizes = np.sqrt(effects.means**2 + effects.variances)
    return design.precision.added_to(moments, sizes, design.model)


def prepare(
    design: Design,
    source: AnySource,
    targets: Sequence[Target],
    by_default: bool,
    effects: Effects | None = None,
    sieve_was_chosen: bool = False,
    judges: Judges | None = None,
    **facts: Any,
) -> Problem:
    """Take the moments, and check that the model and its targets are determined by the data.

    Default targets that they do not determine are left out.
    """
    moments = moments_of(design, source, effects)
    rank = 0 if effects is None else effects.rank()
    if design.outcome is None:
        outcome = RightHandSide(moments.outcome)
    else:
        outcome = RightHandSide(function=moments.column(design.outcome))
    equations = Equations.of(moments, outcome, design.model, design.linear, design.residual, rank)
    if judges:
        equations = replace(
            equations, projected=ProjectedInstruments(design.instruments[-1].term[0], judges.count)
        )
    equations = replace(
        equations, dummies=_dummies(design, equations), penalised=design.is_penalised
    )
    _check_determined(design, equations)
    if by_default:
        targets = _determined_defaults(targets, design, equations)
    vectors = _target_vectors(targets, design, equations, sieve_was_chosen)
    return Problem(
        design,
        source,
        equations,
        targets,
        vectors,
        weighted=source.weighted,
        effects=effects,
        judges=judges,
        sieve_was_chosen=sieve_was_chosen,
        **facts,
    )


def _dummies(design: Design, equations: Equations) -> Indices | None:
    """The controls from categorical terms, and any large set of columns of zeros and ones."""
    kept, root = equations.operator.controls.kept, equations.moments.root
    coded = places(part for part in design.ordered if any(f.is_categorical for f in part.factors))
    others = np.setdiff1d(kept, [0, *coded])
    means, squares = root[:, 0] @ root[:, others], np.sum(root[:, others] ** 2, axis=0)
    binary = others[np.abs(squares - means) < SAME_VALUE * squares]
    dummies = np.intersect1d(kept, [*coded, *(binary if len(binary) >= _SET_OF_DUMMIES else ())])
    return np.union1d(dummies, kept[kept == 0]).astype(int) if len(dummies) else None


def _determined_defaults(
    targets: Sequence[Target], design: Design, equations: Equations
) -> list[Target]:
    """If none that is left is about an endogenous term, the coefficients of those stand in."""
    dropped = set(equations.operator.regressors.dropped)
    is_lost = equations.undetermined(equations.moments.functionals)
    endogenous, kept = set(design.model.endogenous), []
    # The products in smooth hold exogenous variables too.
    lines = [subterm for subterm in design.endogenous if not subterm.origin]
    for target in targets:
        moves = any(subterm.reads(target.variables) for subterm in lines)
        if target.place is not None and is_lost[target.place]:
            if moves:
                message = f"{target.name} is left out. {_undetermined(target, design, equations)}"
                warn(message, NPIVWarning)
        elif target.column not in dropped:
            kept.append(replace(target, headline=moves or target.column in endogenous))
    if not equations.instrumented:
        return _headlines_of_regression(kept, design)
    if any(target.headline for target in kept):
        return kept
    names = design.matrix.names
    return kept + [Target(names[i], column=int(i)) for i in sorted(endogenous - dropped)]


def _headlines_of_regression(targets: Sequence[Target], design: Design) -> list[Target]:
    """All but the intercept and any sets of dummies; or all, if that would leave none."""
    sets = (
        p for p in design.ordered if len(p.names) >= 3 and any(f.is_categorical for f in p.factors)
    )
    minor = {0, *places(sets)}
    marked = [replace(target, headline=target.column not in minor) for target in targets]
    if any(target.headline for target in marked):
        return marked
    return [replace(target, headline=target.column != 0 or len(targets) == 1) for target in targets]


def _undetermined(target: Target, design: Design, equations: Equations) -> str:
    dropped = [design.matrix.names[column] for column in equations.operator.regressors.dropped]
    return (
        f"The data cannot determine {target.name}: it needs a combination of values that never "
        "occurs, such as an empty cell, or it separates collinear columns (see "
        f"{listing(dropped)}). Merge categories, simplify the terms, or restrict the target with "
        "where=."
    )


def _check_determined(design: Design, equations: Equations) -> None:
    operator, layout = equations.operator, design.model
    if equations.free_rows <= max(equations.instrument_count, operator.x_basis.size):
        sides = len(layout.endogenous), len(layout.instruments), equations.instrument_count
        widest = len(layout.controls) + max(sides)
        raise IdentificationError(
            f"The model has {widest + equations.absorbed:,} columns for "
            f"{equations.moments.nobs:,} rows, and needs more rows than columns. Use fewer terms."
        )
    if not equations.instrumented:
        if not operator.controls.size:
            raise IdentificationError(
                "No regressor is left to estimate. Add one that varies within any effects."
            )
        return
    among = "the controls and absorbed effects" if equations.absorbed else "the controls"
    for term in dict.fromkeys(part.term for part in design.endogenous if not part.origin):
        columns = places(subterm for subterm in design.endogenous if subterm.term == term)
        if np.isin(columns, operator.x_basis.kept).any():
            continue
        if not whiten(equations.moments, columns, operator.controls).size:
            raise IdentificationError(
                f"The endogenous term {':'.join(term)} is constant, or a combination of {among}, "
                "so it has no effect of its own to estimate. Remove it, or the controls behind it."
            )
    if not operator.x_basis.size:
        raise IdentificationError("The endogenous terms are constant in the sample. Use others.")
    if not operator.rank:
        terms = ", ".join(dict.fromkeys(":".join(subterm.term) for subterm in design.instruments))
        raise IdentificationError(
            f"The instruments ({terms or 'all of them'}) say nothing about the endogenous terms: "
            f"they are constant, a combination of {among}, or exactly uncorrelated. Use other "
            "instruments."
        )


def _target_vectors(
    targets: Sequence[Target], design: Design, equations: Equations, sieve_was_chosen: bool
) -> TargetVectors:
    """The targets as functionals of the model's columns, checked against the moments."""
    moments = equations.moments
    fixed = np.zeros((len(moments.noise), len(targets)))
    for i, target in enumerate(targets):
        if target.vector is not None:
            fixed[design.model.regressors, i] = target.vector
        elif target.column is not None:
            if target.column in equations.operator.regressors.dropped:
                raise IdentificationError(
                    f"{target.name} is collinear with the columns before it, and has no "
                    "coefficient of its own. Remove one of them from the model."
                )
            fixed[target.column, i] = 1
    _extend_coefficients(fixed, design, equations)
    by_row = {i: target.place for i, target in enumerate(targets) if target.place is not None}
    vectors = TargetVectors(fixed, by_row, constant=equations.y if equations.has_y else 0.0)
    vectors = vectors.on(moments)
    if empty := [
        t.name for t, share in zip(targets, vectors.subgroup_shares, strict=True) if share == 0
    ]:
        raise DataError(f"The subgroup of {listing(empty)} has no rows in the sample.")
    for target, share, lost in zip(
        targets, vectors.subgroup_shares, equations.undetermined(vectors.means), strict=True
    ):
        is_constant = target.place is not None and not moments.varies[target.place]
        # A line that was chosen is no assumption of the formula's, and its intervals say so.
        if share < 1 - SINGULAR and is_constant and not sieve_was_chosen:
            raise same_for_all(target.name, target.by, target.variables, design)
        if lost and target.column is None:
            raise IdentificationError(_undetermined(target, design, equations))
    return vectors


def _extend_coefficients(fixed: Array, design: Design, equations: Equations) -> None:
    """Say what a coefficient of h is for the columns beside X: that of their projection on X.

    A linear column outside the span of X is its own regressor in the completion, and gets none.
    """
    layouts = filter(None, (design.linear, design.residual))
    extra = np.setdiff1d(np.concatenate([m.endogenous for m in layouts]), design.model.regressors)
    if len(extra) and fixed.any():
        columns = equations.moments.column(extra)
        projected = equations.operator.regressors.project(RightHandSide(function=columns))
        apart = np.isin(extra, design.linear.endogenous) & ~equations.moments.vanishes(
            columns - projected
        )
        fixed[extra] = (projected * ~apart).T @ fixed
