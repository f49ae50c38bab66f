"""The sieves, as patsy stateful transforms, and the limit on their size."""

from .limits import check_columns
from .smooth import MassPoint, RoughnessBasis, SmoothTerm
from .splines import spline
from .transforms import RadialBasis, Standardize, poly, rbf

__all__ = [
    "MassPoint",
    "RadialBasis",
    "RoughnessBasis",
    "SmoothTerm",
    "Standardize",
    "check_columns",
    "poly",
    "rbf",
    "spline",
]
