"""From per-row scores to covariances, tests and bands. Arrays only."""
