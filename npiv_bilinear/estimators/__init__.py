"""The estimators. Each takes equations and targets, and returns a `Fit`."""
