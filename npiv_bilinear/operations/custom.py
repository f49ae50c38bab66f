"""A user's own m(data, h), applied to every column of the basis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from .. import tolerances
from ..blocks import Array
from ..errors import DataError, NPIVError, OptionError
from ..formula.matrix import Subterm
from .new_rows import basis_on


def evaluated(m: Callable[..., Any], frame: pd.DataFrame, h: Callable[[Any], Array]) -> Array:
    """m(frame, h), as one number for each row."""
    name = getattr(m, "__name__", "m")
    try:
        answer = m(frame.copy(), h)
        if isinstance(answer, pd.Series) and not answer.index.equals(frame.index):
            answer = (
                answer if isinstance(answer.index, pd.RangeIndex) else answer.reindex(frame.index)
            )
        values = np.asarray(answer, dtype=np.float64)
    except NPIVError:
        raise
    except Exception as error:
        raise OptionError(f"The functional {name}(data, h) failed: {error!r}.") from error
    if values.shape != (len(frame),):
        raise OptionError(
            f"The functional {name} must give one value for each of the {len(frame):,} rows, "
            f"not shape {values.shape}. Do not average: the package does."
        )
    return values


def mixes_rows(name: str) -> OptionError:
    return OptionError(
        f"The functional {name} mixes values of h from different rows, which would hide their "
        "sampling error. Give each row's own value, and do not average."
    )


def responds_to(m: Callable[..., Any], frame: pd.DataFrame, columns: Sequence[str]) -> bool:
    """Whether m changes when an arbitrary function of `columns` is added to h."""

    def arbitrary(rows: Any) -> Array:
        rows = pd.DataFrame(rows)
        keys = rows[[name for name in columns if name in rows]].assign(_constant=0.0)
        keys = keys.astype({name: float for name in keys if keys[name].dtype.kind in "biu"})
        return 1 + pd.util.hash_pandas_object(keys, index=False).to_numpy() / 2.0**64

    def values(h: Callable[[Any], Array]) -> Array:
        return evaluated(m, frame, lambda rows: 1 + h(rows))

    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        start = values(lambda rows: 0 * arbitrary(rows))
        gain = np.abs(values(lambda rows: rng.random(len(pd.DataFrame(rows)))) - start).max()
        return bool(np.abs(values(arbitrary) - start).max() > tolerances.CANCELLED * gain)


def functional_rows(
    m: Callable[..., Any], subterms: Sequence[Subterm], frame: pd.DataFrame
) -> Array:
    """m(W; b) on the rows of `frame`, with a row of the array for each column b of `subterms`."""
    name = getattr(m, "__name__", "m")

    # A linear m asks for the same frames whatever h is, so their bases are built once.
    bases: list[Array] = []
    rng, width = np.random.default_rng(0), sum(len(subterm.names) for subterm in subterms)

    def fresh(coefficients: Array, record: list[Array]) -> Array:
        def h(rows: Any) -> Array:
            record.append(basis_on(subterms, rows))
            return coefficients @ record[-1]

        return evaluated(m, frame, h)

    def replay(answer: Callable[[Array], Array]) -> Array:
        calls = iter(bases)
        return evaluated(m, frame, lambda _: answer(next(calls)).copy())

    with np.errstate(all="ignore"):
        fresh(np.zeros(width), bases)
        rows = np.array([replay(itemgetter(j)) for j in range(width)])
        scale = np.sqrt(sum((np.nanmean(basis**2, axis=1) for basis in bases), np.zeros(width)))
        # Small steps magnify the rounding in h, and by as much as they magnify noise.
        gain = np.nanmax(np.abs(replay(lambda b: rng.standard_normal(b[0].shape))), initial=0)
        for size in (-30.0, 0.1, 3.0):
            coefficients = size * rng.normal(size=width) / np.where(scale > 0, scale, 1)
            gap = np.abs(fresh(coefficients, []) - coefficients @ rows)
            sizes = np.abs(coefficients)
            allowed = tolerances.LINEARITY * np.nanmax(sizes @ np.abs(rows), initial=0)
            height = max((np.nanmax(sizes @ np.abs(b), initial=0) for b in bases), default=0)
            allowed += tolerances.BASIS_ROUNDING * gain * height
            if not bases or np.any(~(gap <= allowed) & np.isfinite(rows).all(axis=0)):
                raise OptionError(
                    f"The functional {name} is not linear in h: it may only add values of h(...), "
                    "each times something that does not involve h. For a smooth function of h, "
                    "use nb.NonlinearFunctional."
                )
        if not np.isfinite(rows).all():
            raise DataError(
                f"The functional {name} is missing or infinite on some rows, or is not linear in "
                "h. Check the columns it reads and the values at which it calls h."
            )
        if all(basis.shape[1] == len(frame) for basis in bases):
            moved = replay(lambda _: (np.arange(len(frame)) == len(frame) // 2) * rng.normal())
            if np.count_nonzero(moved) > 1:
                raise mixes_rows(name)
    return rows
