"""The speed of the methods for applied designs, in processor seconds on one thread."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from . import fixest
from .families import clustered
from .methods import fit, timed
from .report import machine, markdown, publish
from .speed import CONTROLS, LINEAR, linear_data


def seconds(work: Callable[[], Any]) -> float:
    work()
    return timed(lambda: work)


def spatial() -> list[Any]:
    """Places are spread over a box of the size of the United States."""
    rng, n = np.random.default_rng(1), 100_000
    data = linear_data(n).assign(lat=rng.uniform(25, 49, n), lon=rng.uniform(-125, -67, n))
    given = {"latitude": "lat", "longitude": "lon", "cutoff": 100}
    ours = seconds(lambda: str(fit(LINEAR, data, cov_type="spatial", cov_kwds=given).summary()))
    theirs = np.nan
    if fixest.is_installed():
        vcov = "vcov_conley(lat='lat', lon='lon', cutoff=100, distance='spherical')"
        theirs, _ = fixest.seconds(data, f"y ~ {CONTROLS} | x ~ z0 + z1 + z2", vcov, 1)
    return ["a spatial fit and its summary, 100,000 rows, 100 km", ours, "R's fixest", theirs]


def bootstrap() -> list[Any]:
    n = 1_000_000
    data = linear_data(n).assign(state=np.random.default_rng(1).integers(50, size=n))
    clustered_fit = partial(fit, LINEAR, data, **clustered("state"))
    ours = timed(lambda: partial(lambda res: res.wild_bootstrap("x").conf_int(), clustered_fit()))
    label = "9,999 bootstrap draws and the set, a million rows, 50 clusters"
    return [label, ours, "one fit", seconds(clustered_fit)]


def outcomes(n: int) -> list[Any]:
    data, rng = linear_data(n), np.random.default_rng(1)
    names, right = [f"y{i}" for i in range(20)], LINEAR.split("~", 1)[1]
    data = data.assign(**{name: data.y + rng.normal(size=n) for name in names})
    ours = seconds(lambda: fit(f"{' + '.join(names)} ~ {right}", data))
    apart = seconds(lambda: [fit(f"{name} ~ {right}", data) for name in names])
    return [f"20 outcomes, {n:,} rows", ours, "20 fits", apart]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = [
        [work, f"{ours:.2f}", other, f"{theirs:.2f}", f"{ours / theirs:.2f}"]
        for work, ours, other, theirs in (spatial(), bootstrap(), *map(outcomes, (5_000, 500_000)))
    ]
    table = pd.DataFrame(rows, columns=["work", "seconds", "beside", "its seconds", "ratio"])
    publish("speed.md", "applied", f"{markdown(table)}\n\n{machine(['scipy'])}", args.write)


if __name__ == "__main__":
    main()
