"""Long simulations and timings. Run each module with ``python -m benchmarks.<name>``."""
