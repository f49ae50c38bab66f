"""Errors, intervals and comparisons: functions of a fit and a covariance."""
