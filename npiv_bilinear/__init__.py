"""Instrumental variables, with inference that stays valid when the equations have no solution."""

from . import datasets
from .bases import poly, rbf, spline
from .errors import (
    CovarianceWarning,
    DataError,
    FormulaError,
    IdentificationError,
    LimitError,
    NPIVError,
    NPIVWarning,
    OptionError,
    PartialReachWarning,
    ShapeWarning,
    UnavailableError,
    WeakInstrumentWarning,
)
from .estimators.filters import Cutoff, Tikhonov
from .estimators.splitting import CrossFit, FourWaySplit
from .functionals import (
    AverageDerivative,
    Coefficient,
    Contrast,
    Functional,
    Mean,
    NonlinearFunctional,
    Shift,
)
from .model import NPIV, OLS
from .proximal import proximal
from .report.fit_plots import plot_fits
from .report.side_by_side import summary_table
from .results import NPIVResults

__version__ = "0.3.0"

__all__ = [
    "NPIV",
    "OLS",
    "AverageDerivative",
    "Coefficient",
    "Contrast",
    "CovarianceWarning",
    "CrossFit",
    "Cutoff",
    "DataError",
    "FormulaError",
    "FourWaySplit",
    "Functional",
    "IdentificationError",
    "LimitError",
    "Mean",
    "NPIVError",
    "NPIVResults",
    "NPIVWarning",
    "NonlinearFunctional",
    "OptionError",
    "PartialReachWarning",
    "ShapeWarning",
    "Shift",
    "Tikhonov",
    "UnavailableError",
    "WeakInstrumentWarning",
    "datasets",
    "plot_fits",
    "poly",
    "proximal",
    "rbf",
    "spline",
    "summary_table",
]
