"""From a formula and a frame to a problem."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .blocks import Array, Indices
from .data.absorb import absorb, absorb_on_dask
from .data.effects import Effects
from .data.memory import BlockBuilder, MemorySource
from .data.partitioned import PartitionSource
from .data.partitions import Partitions, is_partitioned, unsupported
from .data.repeats import RepeatedSource
from .default_targets import default_functionals
from .errors import FormulaError, OptionError, check_choice
from .formula import (
    Compiler,
    Design,
    Factor,
    Formula,
    Terms,
    build,
    parse_residuals,
    places,
    regression,
)
from .functionals import Coefficient, Functional, LinearFunctional, NonlinearFunctional
from .identification import FixedEffects
from .inputs import AbsorbedTerm, absorbed_names, absorbed_terms, as_table, name_of
from .judges import Judges, judge_terms, project_on_judges, set_judges_apart
from .operations import Expansion, values_along
from .problem import AnySource, Problem, moments_of, prepare
from .sample import TOO_MANY_COPIES, Reader, RowChoice, Sample
from .smoothing.choice import Form, choose
from .smoothing.terms import Smoothing
from .targets import Target, bind, check_functional, named


@dataclass(frozen=True)
class Specification:
    """A formula learnt on a sample, with the options of `from_formula`.

    For a Dask frame `sample` is the pilot, and `partitions` has the rows.
    """

    terms: Terms
    sample: Sample
    targets: Mapping[str, LinearFunctional] | None
    outcome: LinearFunctional | None
    absorb: Sequence[AbsorbedTerm]
    groups: Mapping[str, Factor] = field(default_factory=dict)
    partitions: Partitions | None = None
    weights_name: str = ""
    frequencies_name: str | None = None
    absorbed_names: Sequence[str] = ()
    sieve_was_chosen: bool = False
    smoothing: Smoothing | None = None
    form: Form | None = None

    @property
    def awaits_search(self) -> bool:
        """The search of ``smooth`` needs the covariance. Until then, each variable is a line."""
        return self.smoothing is not None and self.form is None

    def searched(self, sample: Sample, groupings: Sequence[Indices]) -> Specification:
        """With the columns of ``smooth`` chosen on some rows that are dependent in these ways."""
        assert self.smoothing is not None
        terms, form = choose(self.smoothing, sample, self.absorb, groupings)
        return replace(self.with_terms(terms), form=form)

    def problem(self, others: Sequence[Formula] = ()) -> Problem:
        """Code the terms, bind the targets and take the moments. `others` share the columns."""
        sample, formula = self.sample, self.terms.formula
        design = build(self.terms, sample.data, self.outcome is None, bool(self.absorb), others)
        fixed_effects = FixedEffects(design, sample, self.absorb, self.partitions)
        builder = BlockBuilder(design.matrix)
        functionals = {} if self.awaits_search else self.targets
        if functionals is None:
            functionals = default_functionals(design, sample, fixed_effects)
        targets, support = [], self.form.support if self.form else None
        for name, functional in functionals.items():
            fixed_effects.check(name, functional)
            targets += bind(name, functional, fixed_effects, builder, self.groups, support)
        if self.outcome is not None:
            builder.outcome = self.outcome.operation(design.instrument_side, sample)

        source, effects, judges = self._source(design, builder)
        name = str(formula.outcome) if self.outcome is None else self.outcome.label
        problem = prepare(
            design,
            source,
            targets,
            self.targets is None and not self.awaits_search,
            effects,
            self.sieve_was_chosen,
            judges,
            outcome_name=name,
            weights_name=self.weights_name,
            frequencies_name=self.frequencies_name,
        )
        dropped = (self.partitions or sample).dropped
        facts = {
            "form": self.form,
            "formula": formula.text,
            "dropped_rows": dropped,
            "absorbed": self.absorbed_names,
        }
        return replace(problem, specification=self, **facts)  # type: ignore[arg-type]

    def _source(
        self, design: Design, builder: BlockBuilder
    ) -> tuple[AnySource, Effects | None, Judges | None]:
        """The rows, with any effects taken out and any judges projected on."""
        sample, effects, absorbed = self.sample, None, None
        if self.partitions is not None:
            effects = absorb_on_dask(design.matrix, self.partitions) if self.absorb else None
            return PartitionSource(builder, self.partitions, effects), effects, None
        if self.absorb:
            effects, absorbed = absorb(design.matrix, sample, self.absorb)
        if sample.counts is not None:
            return RepeatedSource(builder, sample, sample.counts, absorbed), effects, None
        if not (cells := list(self.terms.judges.values())):
            return MemorySource(builder, sample, absorbed), effects, None
        columns = absorbed.columns if absorbed else design.matrix.evaluate(sample.data)[0]
        before = moments_of(design, MemorySource(builder, sample, columns), effects)
        judges, effects = project_on_judges(
            design,
            cells,
            columns,
            sample.weights,
            before,
            effects,
            absorbed.effects if absorbed else [],
        )
        return MemorySource(builder, sample, absorbed or columns), effects, judges

    def with_outcome(self, code: str) -> Specification:
        """For another of the formula's outcomes."""
        check_choice("The outcome", code, self.terms.formula.outcomes)
        others = (other for other in self.terms.formula.outcomes if other != code)
        formula = self.terms.formula.with_outcomes([code, *others])
        return replace(self, terms=replace(self.terms, formula=formula))

    def on(self, sample: Sample) -> Specification:
        return replace(self, sample=sample)

    def auxiliary_problem(self, enriched: bool, with_targets: bool) -> Problem:
        """As `Problem.with_auxiliary_models`."""
        richer = [regression(self.terms, self.sample.nobs)] if enriched else []
        own = self if with_targets else replace(self, targets={})
        return own.with_layouts(self.terms.coarsened(), *richer)

    @property
    def nonlinear(self) -> bool:
        """Whether some target has to be linearised at an estimate."""
        return any(isinstance(t, NonlinearFunctional) for t in (self.targets or {}).values())

    @property
    def all_linear(self) -> bool:
        """Whether every target is linear, or has been linearised."""
        targets = (self.targets or {}).values()
        return all(t._around for t in targets if isinstance(t, NonlinearFunctional))

    def linearised(self, problem: Problem, function: Array) -> Specification:
        """The same model, with each nonlinear target's tangent at a `function` of `problem`."""
        used = function.nonzero()[0]
        coefficients = dict(zip(problem.column_names(used), function[used], strict=True))
        around = Expansion(coefficients, float(problem.raw_outcome("a target").std()) or 1.0)
        targets = {
            name: replace(t, _around=around) if isinstance(t, NonlinearFunctional) else t
            for name, t in (self.targets or {}).items()
        }
        return replace(self, targets=targets)

    def along(self, design: Design, target: Target, changes: Array) -> Array:
        """A nonlinear target's value after each of the `changes` in the estimate of h."""
        assert self.targets and target.nonlinear
        (name, subgroup), subterms = target.nonlinear, design.regressor_side
        functional, sample = self.targets[name], self.sample
        assert isinstance(functional, NonlinearFunctional) and functional._around
        inside = slice(None) if (mask := subgroup.mask(sample.data, {})) is None else mask
        weights = None if sample.weights is None else sample.weights[inside]
        changes = changes[:, places(subterms)]
        rows = values_along(functional.m, subterms, sample.rows(), functional._around, changes)
        return np.array([np.average(values[inside], weights=weights) for values in rows])

    def with_layouts(self, *others: Terms) -> Problem:
        """The problem with the columns of other models too, which become its `layouts`."""
        factors = dict(self.terms.factors)
        for other in others:
            factors = other.factors | factors
        terms = replace(self.terms, factors=factors)
        return self.with_terms(terms).problem([other.formula for other in others])

    def with_terms(self, terms: Terms) -> Specification:
        """Another formula on the same sample. Its new factors are learnt."""
        terms.learn(self.sample.data, (self.partitions or self.sample).nobs)
        return replace(self, terms=terms)


def specify(
    parsed: Formula,
    data: Any,
    namespace: Mapping[str, Any],
    *,
    targets: Any,
    weights: Any,
    freq_weights: Any,
    subset: Any,
    missing: str,
    absorb: str | Sequence[str] | None,
    outcome: LinearFunctional | None = None,
    residuals: str | None = None,
) -> Specification:
    """Fix the sample, and then learn the terms on it.

    Any other outcomes of the formula must be missing on the same rows. They are left out if some
    columns depend on the outcome, as those of ``smooth`` and of judges do.
    """
    check_choice("missing", missing, ["drop", "raise"])
    functionals = named(targets)
    absorbed = absorbed_names(absorb)
    everything = _checked_functionals(parsed, functionals or {}, outcome, absorbed)
    partitioned = is_partitioned(data)
    table = as_table(data._meta if partitioned else data)
    compiler = Compiler(table, namespace)
    if outcome is not None:
        parsed = replace(parsed, outcome=None)
    terms = Terms.compile(
        parsed, None if residuals is None else parse_residuals(residuals), compiler
    )
    terms = terms.with_shared_as_controls()
    if smoothing := Smoothing.of(terms):
        smoothing = replace(smoothing, plain=smoothing.plain.for_one_outcome())
        terms = smoothing.plain
        if outcome is not None:
            raise OptionError(
                "smooth chooses its columns for one outcome y, and takes no outcome=."
            )

    by = dict.fromkeys(f.groups for f in everything if f.groups is not None)
    groups = {name: Factor(f"by={name!r}", compiler.column(name), forced=True) for name in by}
    further = [f.multiplier for f in everything if f.multiplier is not None]
    effects = absorbed_terms(absorbed, table, parsed.intercept)
    further += [column for term in effects for column in term.columns(table)]
    factors = [*terms.factors.values(), *groups.values()]
    selection = RowChoice(
        subset=subset,
        weights=weights,
        freq_weights=freq_weights,
        masks={name: f.where for name, f in (functionals or {}).items() if f.where is not None},
        absorbed=effects,
        missing=missing,
    )
    reader = Reader(
        [*(factor.node for factor in factors), *map(compiler.column, further)],
        [option for factor in factors for option in factor.options.values()],
        selection,
    )
    custom = any(isinstance(functional, Functional) for functional in everything)
    partitions = None
    if partitioned:
        if freq_weights is not None:
            raise unsupported("freq_weights")
        if custom:
            raise unsupported("nb.Functional")
        partitions = Partitions(data, reader, smoothing is not None)
    sample = reader.learn(table) if partitions is None else partitions.pilot
    if sample.counts is not None and (custom or smoothing or judge_terms(terms, sample.data)):
        sample = sample.with_copies()
    if (custom or smoothing) and sample.counts is not None:
        raise OptionError(
            f"{'smooth' if smoothing else 'nb.Functional'} is not available {TOO_MANY_COPIES}"
        )
    terms.check_roles(sample.data)
    if partitions is None and sample.counts is None and outcome is None and not smoothing:
        terms = set_judges_apart(terms, sample.data)
        terms = terms.for_one_outcome() if terms.judges else terms
    terms.learn(sample.data, (partitions or sample).nobs)
    for factor in groups.values():
        factor.learn(sample.data, 0)
    if partitions is not None:
        partitions.complete([*terms.factors.values(), *groups.values()])
    names = name_of(weights, table), None if freq_weights is None else name_of(freq_weights, table)
    given = Specification(terms, sample, functionals, outcome, effects, groups, partitions, *names)
    return replace(given, smoothing=smoothing, absorbed_names=absorbed)


def sharing_rows(
    formula: Formula, data: Any, namespace: Mapping[str, Any], subset: Any
) -> list[list[str]]:
    """The formula's outcomes, in groups that are missing on the same rows."""
    if is_partitioned(data):
        return [[code] for code in formula.outcomes]
    table, groups = as_table(data), dict[bytes, list[str]]()
    for code in formula.outcomes:
        terms = Terms.compile(
            Formula(formula.text, code, True, (), (), (), formula.spans),
            None,
            Compiler(table, namespace),
        )
        rows = (
            Reader([terms.factors[code].node], selection=RowChoice(subset=subset))
            .learn(table)
            .positions
        )
        groups.setdefault(b"" if isinstance(rows, slice) else rows.tobytes(), []).append(code)
    return list(groups.values())


def _checked_functionals(
    formula: Formula, targets: Mapping[str, Any], outcome: Any, absorbed: Sequence[str]
) -> list[LinearFunctional]:
    """The targets and the outcome functional."""
    for name, functional in targets.items():
        check_functional(f"The target {name}", functional)
    if outcome is None:
        if formula.outcome is None:
            raise FormulaError(f"The formula has no outcome before its ~: {formula.text!r}.")
        return list(targets.values())
    check_functional("outcome", outcome)
    if any(isinstance(f, NonlinearFunctional) for f in [*targets.values(), outcome]):
        raise OptionError(
            "A NonlinearFunctional is a target for a model with an outcome y. With outcome=, "
            "both it and the targets must be linear."
        )
    if isinstance(outcome, Coefficient) or outcome.where is not None or outcome.by or absorbed:
        raise OptionError(
            "An outcome functional cannot be a Coefficient, take where= or by=, or go with "
            "absorb=. Write it as nb.Functional(m), with any effects as C(...) controls."
        )
    return [*targets.values(), outcome]
