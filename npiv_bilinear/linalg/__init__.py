"""Moments, whitening and the operator. Arrays only."""
