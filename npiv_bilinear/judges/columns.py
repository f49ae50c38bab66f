"""The columns that stand in for the dummies of judges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..blocks import Array, Effect, Indices
from ..data.effects import Effects
from ..formula.terms import Design
from ..linalg.dummies import Span
from ..linalg.moments import Moments
from ..linalg.spaces import Space, whiten
from .projection import Judges


def project_on_judges(
    design: Design,
    cells: Sequence[Indices],
    columns: Array,
    weights: Array | None,
    moments: Moments,
    effects: Effects | None,
    absorbed: Sequence[Effect],
) -> tuple[Judges, Effects | None]:
    """Overwrite the `columns` that the design reserves with the fitted values of x and y.

    `moments` are those of the columns before that. The effects come back with the new noise.
    """
    model, count = design.model, columns.shape[1]
    root = np.sqrt(np.full(count, 1 / count) if weights is None else weights / weights.sum())
    reserved = design.instruments[-1].places
    originals = np.append(model.endogenous, design.outcome or 0)

    def span(sets: Sequence[Effect], space: Space) -> Span:
        return Span.of(sets, (space.functions.T @ columns * root).T, root)

    controls = whiten(moments, model.controls)
    others = whiten(moments, np.setdiff1d(model.instruments, reserved), controls)
    judges = Judges(
        span(absorbed, controls),
        span([*absorbed, *map(Effect.of, cells)], controls.plus(others)),
        root,
    )
    fitted = judges.fitted((columns[originals] * root).T).T / root
    columns[reserved] = fitted if judges.count else 0
    if effects is None:
        return judges, None
    noise = effects.noise.copy()
    noise[reserved] = noise[originals]
    return judges, replace(effects, noise=noise)
