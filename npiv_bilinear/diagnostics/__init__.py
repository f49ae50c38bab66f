"""Tests and measures of a fit: solvability, reach and the strength of the instruments."""
