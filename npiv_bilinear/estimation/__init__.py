"""From blocks of rows to estimates and their per-row scores. Arrays only."""
