"""Real data sets, and simulated designs with known targets."""

from .designs import DESIGNS
from .real import describe, load
from .simulation import Simulation, simulate

__all__ = ["DESIGNS", "Simulation", "describe", "load", "simulate"]
