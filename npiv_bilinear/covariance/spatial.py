"""Conley's errors, for rows that depend on those within some distance."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ..blocks import Array, Effect, Indices
from ..errors import CovarianceWarning, DataError, OptionError, check_choice, check_count, warn
from ..inputs import crossed
from ..linalg.keyed import find
from ..linalg.neighbours import Neighbours
from ..problem import Problem
from ..sample import Sample
from ..tolerances import SAME_DISTANCE
from .cells import Cells
from .kernel import Kernel
from .statistics import UnitCount

# That of fixest's spherical distances, in kilometres.
EARTH_RADIUS = 6376.0


@dataclass(frozen=True, kw_only=True)
class Spatial(Kernel):
    """Rows at one place are summed first, so a panel counts all pairs of dates.

    Attributes
    ----------
    points : ndarray
        Each row's place, on the sphere or in the plane.
    dates : ndarray or None
        With these, K is Hsiang's: neighbours at one date, and each place's own `maxlags` lags.
    """

    points: Array
    cutoff: float
    on_sphere: bool
    is_bartlett: bool
    dates: Indices | None = None
    maxlags: int = 0
    name: str = "spatial"
    usually_scaled: ClassVar[bool] = True
    _layouts: dict[int, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_layouts": {}}

    def describe(self, count: UnitCount) -> str:
        parts = [f"{self.cutoff:,g} km" if self.on_sphere else f"cutoff {self.cutoff:,g}"]
        parts += ["Bartlett"] * self.is_bartlett
        parts += [] if self.dates is None else [f"{self.maxlags} lags"]
        return f"spatial ({', '.join(parts)})"

    def without_rows(self) -> Self:
        dates = None if self.dates is None else self.dates[:0].copy()
        return replace(super().without_rows(), points=self.points[:0].copy(), dates=dates)

    @property
    def reach(self) -> float:
        """The cutoff as a straight line."""
        angle = min(self.cutoff / EARTH_RADIUS, math.pi)
        chord = 2 * EARTH_RADIUS * math.sin(angle / 2) if self.on_sphere else self.cutoff
        return chord * (1 + SAME_DISTANCE)

    def _bartlett(self, chords: Array) -> Array:
        if self.on_sphere:
            chords = 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1))
        return np.maximum(1 - chords / self.cutoff, 0)

    def layout(self, within: Indices | None = None) -> tuple[Indices, Neighbours, Any]:
        """Each row's site, the sites' neighbours, and the weights of their lags."""
        if id(within) not in self._layouts:
            places = [pd.factorize(own)[0] for own in self.points.T]
            series = crossed(places if within is None else [*places, within])
            apart = [own for own in (within, self.dates) if own is not None]
            sites = series if self.dates is None else crossed([series, self.dates])
            rows = np.empty(sites.max() + 1, dtype=int)
            rows[sites] = np.arange(len(sites))
            points, lags = self.points[rows], None
            if apart:
                # A further coordinate keeps different dates and levels out of reach.
                points = np.column_stack([points, 4 * self.reach * crossed(apart)[rows]])
            if self.dates is not None:
                lags = _lag_weights(series[rows], self.dates[rows], self.maxlags)
            self._layouts[id(within)] = within, (sites, Neighbours(points, self.reach), lags)
        return self._layouts[id(within)][1]

    def times_kernel(self, values: Array, power: int = 1, within: Indices | None = None) -> Array:
        sites, neighbours, lags = self.layout(within)
        is_shared = sites[-1] < len(sites) - 1
        sums = Effect.of(sites).dummies().T @ values.T if is_shared else values.T
        weight = (lambda chords: self._bartlett(chords) ** power) if self.is_bartlett else None
        smoothed = neighbours.sums(sums, weight)
        if lags is not None:
            smoothed += lags.power(power) @ sums
        return (smoothed[sites] if is_shared else smoothed).T

    def dependent_groups(self, purpose: str) -> Sequence[Indices]:
        """Boxes that are twice the cutoff across."""
        boxes = np.floor((self.points - self.points.min(axis=0)) / (2 * self.reach))
        return [crossed([pd.factorize(own)[0] for own in boxes.T])]


def _lag_weights(series: Indices, dates: Indices, maxlags: int) -> Any:
    keys = series * (dates.max() + maxlags + 1) + dates
    order, weights = np.argsort(keys), sparse.csr_array((len(keys), len(keys)))
    for lag in range(1, min(maxlags, int(dates.max())) + 1):
        later = find(keys[order], keys + lag)
        pairs = np.flatnonzero(later >= 0), order[later[later >= 0]]
        weights += sparse.csr_array(
            (np.full(len(pairs[0]), 1 - lag / (maxlags + 1)), pairs), weights.shape
        )
    return weights + weights.T


def _on_sphere(sample: Sample, latitude: Any, longitude: Any) -> Array:
    north, east = sample.numbers(latitude, "latitude"), sample.numbers(longitude, "longitude")
    for name, values, low, high in (("latitude", north, -90, 90), ("longitude", east, -180, 360)):
        if len(outside := values[(values < low) | (values > high)]):
            raise DataError(
                f"{name} must be in degrees, from {low} to {high}, and one is {outside[0]:g}. See "
                "whether latitude and longitude are swapped. For a projection, pass coordinates."
            )
    north, east = np.radians(north), np.radians(east)
    return EARTH_RADIUS * np.column_stack(
        [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    )


def _in_plane(sample: Sample, coordinates: Any) -> Array:
    if isinstance(coordinates, pd.DataFrame):
        coordinates = [column for _, column in coordinates.items()]
    elif isinstance(coordinates, np.ndarray) and coordinates.ndim == 2:
        coordinates = list(coordinates.T)
    columns = coordinates if isinstance(coordinates, list | tuple) else [coordinates]
    if not 1 <= len(columns) <= 3:
        raise DataError(
            f"coordinates takes one to three columns, not {len(columns):,}. Try ['x', 'y']."
        )
    return np.column_stack([sample.numbers(column, "coordinates") for column in columns])


def spatial(
    problem: Problem,
    cutoff: float,
    latitude: Any = None,
    longitude: Any = None,
    coordinates: Any = None,
    kernel: str = "uniform",
    time: Any = None,
    maxlags: int | None = None,
) -> Spatial:
    problem.equations.require_columns("cov_type='spatial'")
    sample = problem.sample("cov_type='spatial'")
    check_choice("kernel", kernel, ["uniform", "bartlett"])
    if (
        isinstance(cutoff, bool)
        or not isinstance(cutoff, numbers.Real)
        or not 0 < cutoff < math.inf
    ):
        raise OptionError(
            f"cutoff must be a distance above 0, in km for latitude and longitude, not {cutoff!r}."
        )
    on_sphere = coordinates is None
    if [latitude is not None, longitude is not None] != [on_sphere] * 2:
        raise OptionError(
            "cov_type='spatial' needs either latitude and longitude, or coordinates in a plane."
        )
    if (time is None) != (maxlags is None):
        raise OptionError(
            "time and maxlags go together, and give Hsiang's errors. Without both, a panel counts "
            "every pair of dates within the cutoff."
        )
    check_count("maxlags", maxlags or 0, 0)
    dependence = Spatial(
        source=problem.rows(),
        cells=Cells(problem.effects.distinct()) if problem.effects else None,
        points=_on_sphere(sample, latitude, longitude)
        if on_sphere
        else _in_plane(sample, coordinates),
        cutoff=float(cutoff),
        on_sphere=on_sphere,
        is_bartlett=kernel == "bartlett",
        dates=None if time is None else sample.dates(time),
        maxlags=maxlags or 0,
    )
    if dependence.layout()[1].are_isolated:
        warn(
            f"No two places are within the cutoff of {cutoff:g}{' km' * on_sphere}, so the errors "
            "allow for no correlation between places. Check its units.",
            CovarianceWarning,
        )
    return dependence
