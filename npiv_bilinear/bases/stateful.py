"""A basis as a function that formulas of patsy can call."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable
from typing import Any

import patsy

from ..errors import FormulaError


def stateful_transform(basis: type) -> Callable[..., Any]:
    """patsy's own, but refused where a formula of patsy's would forget what it has learnt.

    patsy calls the class if the formula has the bare name, and this function otherwise.
    """
    learn_and_transform = patsy.stateful_transform(basis)

    @functools.wraps(learn_and_transform)
    def transform(*arguments: Any, **options: Any) -> Any:
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
        if options.get("knots") is None and "patsy.eval" in callers:
            raise FormulaError(
                "patsy remembers a basis only if the formula calls it by its bare name, and "
                "predict would otherwise be wrong. Write `from npiv_bilinear import spline, poly, "
                "rbf`, and then spline(x) in place of nb.spline(x)."
            )
        return learn_and_transform(*arguments, **options)

    return transform
