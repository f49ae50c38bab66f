"""The sieves, as patsy stateful transforms, and the limit on their size."""

from .limits import check_columns
from .smooth import MassPoint, RoughnessBasis, SmoothTerm
from .splines import spline
from .transforms import Standardize, poly, rbf

__all__ = [
    "MassPoint",
    "RoughnessBasis",
    "SmoothTerm",
    "Standardize",
    "check_columns",
    "poly",
    "rbf",
    "spline",
]
