"""What the data say about the form of a model, in plain words."""

from __future__ import annotations

import numpy as np

from ..errors import NPIVError
from ..labelled.overview import OverviewResults as Results
from ..smoothing.choice import CLEAR
from .cells import Phrase, joined, number

# With less of the instrument left than this, a refit says little.
_MOSTLY_CONTROLS = 1 / 2
# The check needs the rows that frequency weights stand for. A summary makes no more than this.
_MOST_COPIES = 250_000


def found_by_smooth(results: Results) -> str:
    if (form := results._run.problem.form) is None:
        return ""
    clear = (found for found in form.findings if found.evidence > CLEAR)
    sets = sorted({found.variables for found in clear if found.step != "instruments"})
    bends = joined((names[0] for names in sets if len(names) == 1), 8, last=" and ")
    products = joined((":".join(names) for names in sets if len(names) > 1), 8, last=" and ")
    return (
        f"In the outcome and the first stage, smooth found "
        f"{f'bends in {bends}' if bends else 'no clear bend'}, and "
        f"{f'the interactions {products}' if products else 'no clear interaction'}. "
        "See diagnostics.smooth_terms."
    )


def of_the_controls(results: Results) -> str:
    """Nothing is said unless the check fires, since it has little power with few clusters."""
    if results._run.problem.frequencies_name is not None and results.nobs > _MOST_COPIES:
        return ""
    try:
        found = results.diagnostics._functional_form
    except NPIVError:
        return ""
    if (refit := found.refit) is None or not refit.flagged.any():
        return ""
    i = int(np.argmax(refit.flagged))
    start = f"The estimate of {found.names[i]} depends on the controls' form. "
    columns, remedy = joined(found.columns, 4, last=" and "), f" Try {found.formula}"
    if refit.left[i] < _MOSTLY_CONTROLS:
        return f"{start}The instrument is largely a function of {columns}.{remedy}"
    moved = number(found.estimates[i] + refit.shifts[i]), " (", number(refit.after[i]), ")."
    return Phrase(f"{start}With {columns} among them it is ", *moved, remedy)
