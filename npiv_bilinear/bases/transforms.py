"""The other stateful transforms, and the names that every formula knows."""

from __future__ import annotations

from typing import Any

import numpy as np
import patsy
from patsy import mgcv_cubic_splines
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist, pdist

from .. import tolerances
from ..blocks import Array
from ..errors import DataError, FormulaError, check_count
from .limits import check_columns
from .smooth import SmoothTerm
from .splines import Basis, BasisSpline, NaturalSpline, check_size, in_order_with_heaps, vector
from .stateful import stateful_transform


class Polynomial(Basis):
    """poly(x, degree)

    Polynomials of degree 1 to `degree`, orthogonal in the sample, of mean 0 and variance 1.
    """

    def memorize_chunk(self, x: Any, degree: int) -> None:
        check_size("degree", degree)
        self._remember(vector(x), degree)

    def _learn(self, rows: Array, *options: Any) -> None:
        (degree,) = options
        if degree >= (distinct := len(np.unique(rows))):
            raise DataError(f"Its variable has {distinct} values, so degree must be below that.")
        self._centre, self._steps = rows.mean(), []
        x, before, current, norm = rows - self._centre, np.zeros(len(rows)), np.ones(len(rows)), 0.0
        for _ in range(degree):
            shift = np.mean(x * current**2)
            raw = (x - shift) * current - norm * before
            self._steps.append((shift, norm, norm := np.sqrt(np.mean(raw**2))))
            before, current = current, raw / norm

    def transform(self, x: Any, *_: Any, **__: Any) -> Array:
        x = vector(x) - self._centre
        columns = [np.zeros(len(x)), np.ones(len(x))]
        for shift, before, norm in self._steps:
            columns.append(((x - shift) * columns[-1] - before * columns[-2]) / norm)
        return np.array(columns[2:]).T

    def derivatives(self, *variables: Any) -> list[Array]:
        x = vector(variables[0]) - self._centre
        values = [np.ones(len(x)), *self.transform(variables[0]).T]
        slopes = [np.zeros(len(x)), np.zeros(len(x))]
        for value, (shift, before, norm) in zip(values, self._steps, strict=False):
            slopes.append((value + (x - shift) * slopes[-1] - before * slopes[-2]) / norm)
        return [np.array(slopes[2:]).T]


class RadialBasis(Basis):
    """rbf(x1, x2, ..., df=None, seed=0)

    Nyström features of a Gaussian kernel, for a smooth function of several variables.

    The variables are scaled to unit variance, and the bandwidth is the median distance between
    rows, or between distinct rows where many are equal. Features that are numerically redundant
    are left out. Gaussian features flatten towards the ends, so a variable with a mass point at an
    end of its range also enters as a line.

    Parameters
    ----------
    x1, x2, ... : array_like
    df : int, optional
        The number of landmarks. By default, that of `spline` for each variable.
    seed : int
        Picks the landmarks among the distinct rows, whatever their order.
    """

    def memorize_chunk(self, *variables: Any, df: int | None = None, seed: int = 0) -> None:
        if df is not None:
            check_size("df", df)
        check_count("seed", seed, 0)
        if not variables or any(np.ndim(variable) == 0 for variable in variables):
            raise FormulaError("rbf takes columns, and then df= and seed= by name.")
        self._remember(np.column_stack(variables).astype(np.float64), df, seed)

    def _learn(self, rows: Array, *options: Any) -> None:
        df, seed = options
        rows = rows[np.lexsort(rows.T)]  # Another order rounds differently, and whitening shows it.
        self._centre, self._scale = rows.mean(axis=0), rows.std(axis=0)
        self._scale[np.ptp(rows, axis=0) == 0] = np.inf
        count = df or self._automatic() * rows.shape[1]
        picks = np.random.default_rng(seed).choice(
            len(rows), min(len(rows), 10 * count + 500), False
        )
        points = (rows[picks] - self._centre) / self._scale
        _, firsts, repeats = np.unique(points, axis=0, return_index=True, return_counts=True)
        distinct = points[np.sort(firsts)]
        self._landmarks = distinct[:count]
        # A mass point would shrink the bandwidth until the features miss the other rows.
        has_heap = repeats.max() > len(points) / (2 * count)
        distances = pdist((distinct if has_heap else points)[:500])
        self._bandwidth = np.median(distances[distances > 0]) if distances.any() else 1.0
        values, vectors = np.linalg.eigh(self._kernel(self._landmarks))
        kept = np.flatnonzero(values > tolerances.KERNEL_RANK * values[-1])[::-1]
        self._whitening = vectors[:, kept] / np.sqrt(values[kept])
        self._lines = np.flatnonzero([_is_heaped_at_an_end(x, count) for x in points.T])

    def _kernel(self, points: Array) -> Array:
        return np.exp(cdist(points, self._landmarks, "sqeuclidean") / (-2 * self._bandwidth**2))

    def transform(self, *variables: Any, **_: Any) -> Array:
        points = (np.column_stack(variables) - self._centre) / self._scale
        return np.hstack([points[:, self._lines], self._kernel(points) @ self._whitening])

    @property
    def variable_count(self) -> int:
        return len(self._centre)

    @property
    def mix(self) -> Array:
        """The basis is this matrix times the product of `factors` over all the variables."""
        return block_diag(np.eye(len(self._lines)), self._whitening.T)

    def factors(self, place: int, x: Array) -> tuple[Array, Array]:
        """One variable's factor in each line and kernel, with its derivative; values in columns."""
        x, is_own = (x - self._centre[place]) / self._scale[place], self._lines[:, None] == place
        gaps = self._landmarks[:, place, None] - x
        kernel = np.exp(gaps**2 / (-2 * self._bandwidth**2))
        slopes = np.vstack([is_own + 0 * x, kernel * gaps / self._bandwidth**2])
        return np.vstack([np.where(is_own, x, 1), kernel]), slopes / self._scale[place]

    def derivatives(self, *variables: Any) -> list[Array]:
        points = (np.column_stack(variables) - self._centre) / self._scale
        kernel = self._kernel(points) / self._bandwidth**2
        slopes = []
        for i, (landmarks, x) in enumerate(zip(self._landmarks.T, points.T, strict=True)):
            of_lines = np.tile(self._lines == i, (len(x), 1))
            of_features = kernel * (landmarks - x[:, None]) @ self._whitening
            slopes.append(np.hstack([of_lines, of_features]) / self._scale[i])
        return slopes


def _is_heaped_at_an_end(values: Array, size: int) -> bool:
    """Whether an end holds half a landmark's share of the rows, in a variable of many values."""
    counts = np.unique(in_order_with_heaps(values), return_counts=True)[1]
    return len(counts) > 2 * size and max(counts[0], counts[-1]) > max(len(values) / (2 * size), 1)


class Standardize:
    """patsy's ``standardize``, from sums that can be merged across partitions."""

    def __init__(self) -> None:
        self.count, self.mean, self.squares = 0, np.zeros(()), np.zeros(())

    def memorize_chunk(self, x: Any, *_: Any, **__: Any) -> None:
        other, x = type(self)(), np.asarray(x, dtype=np.float64)
        other.count, other.mean = len(x), x.mean(axis=0)
        other.squares = np.sum((x - other.mean) ** 2, axis=0)
        self.absorb(other)

    def absorb(self, other: Standardize) -> None:
        count, gap = self.count + other.count, other.mean - self.mean
        self.squares = self.squares + other.squares + gap**2 * (self.count * other.count / count)
        self.count, self.mean = count, self.mean + gap * (other.count / count)

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Array:
        x = x - self.mean if center else x
        return x / np.sqrt(self.squares / (self.count - ddof)) if rescale else x


class Center(Standardize):
    def transform(self, x: Any) -> Array:  # type: ignore[override]
        return x - self.mean


class _Picklable:
    """patsy's own transforms refuse to be pickled, though their state is a few arrays."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__


class _Regression(_Picklable):
    def memorize_chunk(self, x: Any, df: int | None = None, *args: Any, **kwargs: Any) -> None:
        if df is not None:
            check_size("df", df)
        ordered = in_order_with_heaps(vector(x))
        super().memorize_chunk(ordered, df, *args, **kwargs)  # type: ignore[misc]


class CubicRegression(_Regression, mgcv_cubic_splines.CR):
    pass


class CyclicCubic(_Regression, mgcv_cubic_splines.CC):
    pass


class Tensor(_Picklable, mgcv_cubic_splines.TE):
    def memorize_chunk(self, *args: Any, **kwargs: Any) -> None:
        width = np.prod([np.size(arg) // len(arg) for arg in args], dtype=object)
        check_columns("The tensor product", width, "Use smaller bases, or rbf.")
        super().memorize_chunk(*args, **kwargs)


poly = stateful_transform(Polynomial)
rbf = stateful_transform(RadialBasis)

SIEVES: dict[str, type] = {
    "spline": NaturalSpline,
    "poly": Polynomial,
    "rbf": RadialBasis,
    "bs": BasisSpline,
    "cr": CubicRegression,
    "cc": CyclicCubic,
    "te": Tensor,
    "smooth": SmoothTerm,
}
SCALINGS: dict[str, type] = {"center": Center, "standardize": Standardize, "scale": Standardize}
# A caller's own object of one of these names takes precedence.
DEFAULTS: dict[str, Any] = {
    "np": np,
    **{name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs")},
    **{name: getattr(patsy, name) for name in (*SCALINGS, "Treatment", "Sum", "Poly", "Helmert")},
    "Diff": patsy.Diff,
    "ContrastMatrix": patsy.ContrastMatrix,
}


def transform_class(function: Any) -> type | None:
    """The class that does the work of a stateful transform; ours, in place of patsy's."""
    if not hasattr(function, "__patsy_stateful_transform__"):
        return None
    for name, kind in (SIEVES | SCALINGS).items():
        if function is getattr(patsy, name, None):
            return kind
    return function.__patsy_stateful_transform__
