import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def draw(n=400, seed=0):
    """A frame with a curve in x, a treatment t, instruments z, q and s, and some of everything."""
    rng = np.random.default_rng(seed)
    z, q, v, e, w = rng.normal(size=(5, n))
    g = rng.choice(["a", "b", "c"], n)
    x = 0.8 * z + 0.3 * q + 0.2 * w + 0.5 * v
    t = 1 * (q + 0.5 * v + 0.3 * rng.normal(size=n) > 0)
    y = np.sin(x) + 0.3 * x**2 + w + t + (g == "b") + 0.2 * q + 0.5 * v + 0.5 * e
    columns = {"y": y, "x": x, "z": z, "q": q, "w": w, "t": t, "g": g}
    return pd.DataFrame(columns).assign(
        s=rng.integers(0, 4, n),
        a=rng.integers(0, 2, n),
        firm=rng.integers(0, 60, n),
        year=rng.integers(1990, 2020, n),
        weight=rng.uniform(0.3, 3, n),
        positive=np.exp(x),
    )


@pytest.fixture
def data():
    return draw()
