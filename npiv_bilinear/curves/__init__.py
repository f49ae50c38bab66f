"""Curves, their bands, and the choice of a sieve for them."""
